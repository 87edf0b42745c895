// Package record owns what the proxy remembers about an instance: its plan, keyed fingerprints of
// its parameters, and the operations that may have changed them. It does no I/O.
package record

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"hash"
	"sync"
)

// Fingerprint is a truncated HMAC-SHA256. Without the key it says nothing about the value.
type Fingerprint [16]byte

// MarshalText writes the fingerprint as hex.
func (p Fingerprint) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, p[:]), nil }

// UnmarshalText reads hex.
func (p *Fingerprint) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(p)) {
		return errors.New("a fingerprint has 32 hex digits")
	}
	_, err := hex.Decode(p[:], text)
	return err
}

// Key makes fingerprints. It is safe for concurrent use.
type Key struct{ macs sync.Pool }

type mac struct {
	hash.Hash
	scratch []byte
}

// NewKey returns the key with this secret.
func NewKey(secret []byte) *Key {
	secret = bytes.Clone(secret)
	return &Key{macs: sync.Pool{New: func() any { return &mac{Hash: hmac.New(sha256.New, secret)} }}}
}

// ID tells keys apart without giving them away.
func (k *Key) ID() string {
	id := k.For("").sum(domainKeyID, nil)
	return hex.EncodeToString(id[:])
}

// Credential fingerprints an Authorization header, as it is used under one path prefix.
func (k *Key) Credential(prefix, authorization string) Fingerprint {
	return k.For(prefix).sum(domainCaller, []byte(authorization))
}

// For returns the fingerprinter of one instance. Equal values of two instances get unrelated fingerprints.
func (k *Key) For(instance string) Fingerprinter { return Fingerprinter{k, instance} }

// Fingerprinter makes the fingerprints of one instance.
type Fingerprinter struct {
	key      *Key
	instance string
}

// Domains keep the fingerprints of different kinds of thing apart. They are part of the store format.
const (
	domainKeyID    = 'k'
	domainValue    = 'v'
	domainSpelling = 's'
	domainName     = 'n'
	domainToken    = 't'
	domainCaller   = 'c'
)

func (f Fingerprinter) sum(domain byte, data []byte) Fingerprint {
	const maxScratch = 64 << 10
	m, _ := f.key.macs.Get().(*mac)
	input := m.scratch[:0]
	input = append(input, domain)
	input = binary.AppendUvarint(input, uint64(len(f.instance)))
	input = append(input, f.instance...)
	m.Reset()
	if domain == domainValue {
		input = appendCanonical(input, data)
		m.Write(input)
	} else {
		m.Write(input)
		m.Write(data)
	}
	output := m.Sum(input[:0])
	sum := Fingerprint(output[:len(Fingerprint{})])
	if cap(output) <= maxScratch {
		m.scratch = output
	}
	f.key.macs.Put(m)
	return sum
}

// Token fingerprints a broker's operation token, which may be long or sensitive. No token has the zero fingerprint.
func (f Fingerprinter) Token(token string) Fingerprint {
	if token == "" {
		return Fingerprint{}
	}
	return f.sum(domainToken, []byte(token))
}

// label is the name under which a nested member is recorded. Inner names can be user data,
// such as the keys of a tags map, so only top-level names are stored as they are.
func (f Fingerprinter) label(name string) string {
	sum := f.sum(domainName, []byte(name))
	return base64.RawURLEncoding.EncodeToString(sum[:9])
}
