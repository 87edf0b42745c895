package store

import (
	"context"
	"strings"

	"osb-proxy/internal/record"
)

const settingCredentials = "trusted/"

// Credentials returns the fingerprints of the credentials with which a broker has accepted a write.
func (s *Store) Credentials(ctx context.Context, broker string) ([]record.Fingerprint, error) {
	text, err := s.backend.setting(ctx, settingCredentials+broker, "")
	var credentials []record.Fingerprint
	for word := range strings.FieldsSeq(text) {
		var credential record.Fingerprint
		if credential.UnmarshalText([]byte(word)) == nil { // A damaged one is earned again.
			credentials = append(credentials, credential)
		}
	}
	return credentials, err
}

// SetCredentials replaces what Credentials returns.
func (s *Store) SetCredentials(ctx context.Context, broker string, credentials []record.Fingerprint) error {
	words := make([]string, len(credentials))
	for i, credential := range credentials {
		text, _ := credential.MarshalText() // Hex always encodes.
		words[i] = string(text)
	}
	return s.backend.set(ctx, settingCredentials+broker, strings.Join(words, " "))
}
