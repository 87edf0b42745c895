// Package faulty has a real embedded store that a test can take down.
package faulty

import (
	"context"
	"errors"
	"testing"

	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
	"osb-proxy/test/rig"
)

var errDown = errors.New("the store is down")

// Store fails as its fields say. They may change only while it is not in use.
type Store struct {
	*store.Store
	// Down fails every read and write of a record.
	Down bool
	// LosesReplies commits each write, and then reports that it failed.
	LosesReplies bool
}

// NewStore returns an empty store that lasts as long as the test.
func NewStore(t testing.TB) *Store {
	t.Helper()
	s, err := store.Open(t.Context(), store.Options{DataDir: t.TempDir()})
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, s.Close()) })
	return &Store{Store: s}
}

// Get reads a record.
func (s *Store) Get(ctx context.Context, key store.Key) (*record.Record, error) {
	if s.Down {
		return nil, errDown
	}
	return s.Store.Get(ctx, key)
}

// Apply changes records.
func (s *Store) Apply(ctx context.Context, changes ...store.Change) error {
	if s.Down {
		return errDown
	}
	err := s.Store.Apply(ctx, changes...)
	if s.LosesReplies {
		return errDown
	}
	return err
}
