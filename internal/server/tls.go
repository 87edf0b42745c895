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

// TLSFiles names the PEM files of a listener. The zero value is plain HTTP.
type TLSFiles struct {
	Cert, Key string
	// ClientCA, if set, makes callers show a certificate that it has signed.
	ClientCA string
}

// load names the flags in its errors by their common prefix.
func (f TLSFiles) load(inputs *config.Inputs, prefix string) (*tls.Config, error) {
	if f == (TLSFiles{}) {
		return nil, nil //nolint:nilnil // Plain HTTP.
	}
	flags := prefix + "-cert-file and " + prefix + "-key-file"
	if f.Cert == "" || f.Key == "" {
		return nil, errors.New("TLS needs both " + flags)
	}
	certPEM, err := inputs.Read(f.Cert)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s-cert-file: %w", prefix, err)
	}
	keyPEM, err := inputs.Read(f.Key)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s-key-file: %w", prefix, err)
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", flags, err)
	}
	c := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if f.ClientCA == "" {
		return c, nil
	}
	authorities, err := inputs.Read(f.ClientCA)
	c.ClientAuth = tls.RequireAndVerifyClientCert
	c.ClientCAs = x509.NewCertPool()
	if !c.ClientCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("cannot use %s-client-ca-file: %w", prefix, cmp.Or(err, errors.New("it holds no PEM certificate")))
	}
	return c, nil
}

// secure gives each new connection the certificates that current returns then.
func secure(listener net.Listener, current func() *tls.Config) net.Listener {
	return tls.NewListener(listener, &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current(), nil },
	})
}
