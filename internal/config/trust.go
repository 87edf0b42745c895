package config

import (
	"crypto/sha256"
	"crypto/x509"
	"slices"
)

// WithExtraCAs returns a broker that also trusts these PEM authorities, unless its file says whom to trust.
func (b *Broker) WithExtraCAs(pem []byte) *Broker {
	if len(pem) == 0 || len(b.CAs) > 0 || len(b.Pin) > 0 || b.InsecureSkipVerify {
		return b
	}
	trusting := *b
	trusting.CAs = pem
	trusting.SystemCAs = true
	trusting.Digest = sha256.Sum256(slices.Concat(b.Digest[:], pem))
	return &trusting
}

// baseRoots returns the pool that CAs are added to.
func (b *Broker) baseRoots() *x509.CertPool {
	if b.SystemCAs {
		if system, err := x509.SystemCertPool(); err == nil {
			return system
		}
	}
	return x509.NewCertPool()
}
