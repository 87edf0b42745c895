package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"testing"
	"time"
)

// Certificate is self-signed, for loopback and the given names, and good for servers and clients.
type Certificate struct {
	CertFile, KeyFile string
	Pair              tls.Certificate
	Pool              *x509.CertPool
}

// NewCertificate writes name.crt and name.key to dir.
func NewCertificate(t testing.TB, dir, name string, hosts ...string) Certificate {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name + rand.Text()},
		DNSNames:              hosts,
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	Must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	c := Certificate{
		CertFile: Write(t, dir, name+".crt", string(certPEM)),
		KeyFile:  Write(t, dir, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}))),
		Pair:     tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key},
		Pool:     x509.NewCertPool(),
	}
	c.Pool.AppendCertsFromPEM(certPEM)
	return c
}

// Client trusts the certificate, shows its own if it is given one, and keeps no connection open.
func (c Certificate) Client(own ...tls.Certificate) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{RootCAs: c.Pool, Certificates: own, MinVersion: tls.VersionTLS12},
	}}
}
