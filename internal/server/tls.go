package server

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"osb-proxy/internal/config"
)

// TLSFiles names the PEM files of the OSB listener. The zero value is plain HTTP.
type TLSFiles struct {
	Cert, Key string
	// ClientCA, if set, makes callers show a certificate that it has signed.
	ClientCA string
}

func (f TLSFiles) load(inputs *config.Inputs) (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil //nolint:nilnil // Plain HTTP.
	}
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("TLS needs both --tls-cert-file and --tls-key-file")
	}
	certPEM, certErr := inputs.Read(f.Cert)
	keyPEM, keyErr := inputs.Read(f.Key)
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err = cmp.Or(certErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("cannot use --tls-cert-file and --tls-key-file: %w", err)
	}
	c := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if f.ClientCA != "" {
		authorities, err := inputs.Read(f.ClientCA)
		c.ClientAuth, c.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !c.ClientCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("cannot use --tls-client-ca-file: %w", cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
	}
	return c, nil
}

// secure gives each new connection the certificates that were loaded last.
func (s *server) secure(listener net.Listener) net.Listener {
	if s.loaded.Load().tls == nil {
		return listener
	}
	return tls.NewListener(listener, &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.loaded.Load().tls, nil },
	})
}
