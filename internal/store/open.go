package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
)

// Options says which store to open.
type Options struct {
	// DataDir holds the embedded store and, by default, the key.
	DataDir string
	// PostgresURL selects PostgreSQL instead of the embedded store.
	PostgresURL string
	// KeyFile or Key, its content, gives the fingerprint key. One of them is required with PostgreSQL.
	KeyFile, Key string
}

// IsNew reports whether opening would create the store, and so bind it to a key. If that cannot be
// told, it reports false, and opening says why.
func (o Options) IsNew(ctx context.Context) bool {
	if o.PostgresURL != "" {
		return postgresIsNew(ctx, o.PostgresURL)
	}
	_, err := os.Stat(filepath.Join(o.DataDir, boltFileName))
	return errors.Is(err, fs.ErrNotExist)
}

// Where names the store for a message, without credentials.
func (o Options) Where() string {
	if o.PostgresURL != "" {
		return "that PostgreSQL database"
	}
	return o.DataDir
}

// Open opens a store, and creates it and its key on first use. Each error says what to do.
func Open(ctx context.Context, o Options) (*Store, error) {
	secret, err := o.givenKey()
	if err != nil {
		return nil, err
	}
	s := &Store{shared: o.PostgresURL != ""}
	if s.shared {
		s.backend, err = openPostgres(ctx, o.PostgresURL)
	} else {
		s.backend, err = openBolt(o.DataDir)
	}
	if err != nil {
		return nil, err
	}
	err = s.prepare(ctx, o, secret)
	if err != nil {
		return nil, errors.Join(err, s.backend.close())
	}
	return s, nil
}

// prepare checks the format and the key, and only then raises an older format's version: that keeps
// an older build from misreading the records that this one writes.
func (s *Store) prepare(ctx context.Context, o Options, secret []byte) error {
	ours := strconv.Itoa(FormatVersion)
	stored, err := s.backend.setting(ctx, settingFormat, ours)
	if err != nil {
		return err
	}
	if version, _ := strconv.Atoi(stored); version < 1 || version > FormatVersion {
		return fmt.Errorf("the store has format version %q and this build reads up to version %s: run the newer osb-proxy that wrote it", stored, ours)
	}
	s.key, err = s.checkKey(ctx, o, secret)
	if err != nil || stored == ours {
		return err
	}
	return s.backend.set(ctx, settingFormat, ours)
}
