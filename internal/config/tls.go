package config

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// ErrPinMismatch is inside the *tls.CertificateVerificationError of a certificate other than the pinned one.
var ErrPinMismatch = errors.New("the certificate is not the pinned one")

// TLSConfig returns a new client configuration for the broker, from the fields as they are now.
// A pin and InsecureSkipVerify each take the place of CAs. They speak of the broker alone, so the
// result is not for its OAuth2 token endpoint.
func (b *Broker) TLSConfig() *tls.Config {
	c := &tls.Config{Certificates: b.Certificates, MinVersion: tls.VersionTLS12}
	switch {
	case len(b.Pin) > 0:
		c.InsecureSkipVerify = true // VerifyConnection still runs, on resumed sessions too.
		c.VerifyConnection = verifyPin(b.Pin)
	case b.InsecureSkipVerify:
		c.InsecureSkipVerify = true
	case len(b.CAs) > 0:
		// A bundle with no certificate in it trusts nobody, rather than the system's authorities.
		c.RootCAs = b.baseRoots()
		c.RootCAs.AppendCertsFromPEM(b.CAs)
	}
	return c
}

// verifyPin looks at the leaf alone: it is the only certificate whose key the server has proved to hold.
func verifyPin(pin []byte) func(tls.ConnectionState) error {
	return func(state tls.ConnectionState) error {
		shown := sha256.Sum256(state.PeerCertificates[0].Raw)
		if bytes.Equal(shown[:], pin) {
			return nil
		}
		return &tls.CertificateVerificationError{
			UnverifiedCertificates: state.PeerCertificates,
			Err:                    fmt.Errorf("%w; its SHA-256 is %x", ErrPinMismatch, shown),
		}
	}
}

func (r *resolver) tls(b *Broker, t TLS) {
	r.checkTLSHasEffect(b, t)
	b.InsecureSkipVerify = t.InsecureSkipVerify
	if t.PinSHA256 != "" {
		b.Pin = r.pin(t.PinSHA256)
	}
	if t.CAFile != "" {
		b.CAs = r.read("tls.ca_file", t.CAFile)
		if !x509.NewCertPool().AppendCertsFromPEM(b.CAs) {
			r.problem("tls.ca_file", "holds no PEM certificate")
		}
	}
	switch {
	case (t.CertFile == "") != (t.KeyFile == ""):
		r.problem("tls.cert_file", "cert_file and key_file go together")
	case t.CertFile != "":
		certificate, err := tls.X509KeyPair(r.read("tls.cert_file", t.CertFile), r.read("tls.key_file", t.KeyFile))
		if err != nil && !r.broken["tls.key_file"] {
			r.problem("tls.cert_file", "%v", err)
		}
		b.Certificates = []tls.Certificate{certificate}
	}
}

// checkTLSHasEffect reports each setting that would be ignored. The files also serve an OAuth2 token endpoint.
func (r *resolver) checkTLSHasEffect(b *Broker, t TLS) {
	const notHTTPS = "has no effect, because the broker's URL is not https"
	plain := b.URL != nil && b.URL.Scheme != "https"
	pinned := t.PinSHA256 != ""
	filesForBrokerOnly := b.OAuth2 == nil

	if pinned && plain {
		r.problem("tls.pin_sha256", notHTTPS)
	}
	if t.InsecureSkipVerify && plain {
		r.problem("tls.insecure_skip_verify", notHTTPS)
	}
	if t.InsecureSkipVerify && pinned {
		r.problem("tls.insecure_skip_verify", "cannot be combined with a pin; the pin alone is enough")
	}
	if t.CAFile != "" && filesForBrokerOnly && plain {
		r.problem("tls.ca_file", notHTTPS)
	}
	if t.CAFile != "" && filesForBrokerOnly && (pinned || t.InsecureSkipVerify) {
		r.problem("tls.ca_file", "has no effect with a pin, or with verification off")
	}
	if t.CertFile != "" && filesForBrokerOnly && plain {
		r.problem("tls.cert_file", notHTTPS)
	}
}

// pin reads a fingerprint as sha256sum or openssl prints it.
func (r *resolver) pin(text string) []byte {
	pin, err := hex.DecodeString(strings.ReplaceAll(text, ":", ""))
	if err != nil || len(pin) != sha256.Size {
		r.problem("tls.pin_sha256", "give the 64 hex digits that openssl x509 -noout -fingerprint -sha256 prints")
	}
	return pin
}
