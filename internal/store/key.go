package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"osb-proxy/internal/record"
	"osb-proxy/internal/textfile"
)

// KeyFileName is the fingerprint key's name in the data folder.
const KeyFileName = "fingerprint.key"

const (
	minKeyBytes = 16
	makeKeyHint = "make one with: openssl rand -hex 32"
)

func (o Options) keyPath() string {
	if o.KeyFile != "" {
		return o.KeyFile
	}
	return filepath.Join(o.DataDir, KeyFileName)
}

// givenKey returns the key's secret, or nil if the embedded store may make its own.
func (o Options) givenKey() ([]byte, error) {
	secret, err := o.readKey()
	if err != nil || secret == nil {
		return nil, err
	}
	secret = bytes.TrimSpace(secret)
	if len(secret) < minKeyBytes {
		return nil, fmt.Errorf("the fingerprint key is shorter than %d bytes: restore it, or for a new store %s", minKeyBytes, makeKeyHint)
	}
	return secret, nil
}

func (o Options) readKey() ([]byte, error) {
	if o.Key != "" {
		return []byte(o.Key), nil
	}
	source := "--key-file"
	if o.KeyFile == "" {
		source = o.keyPath()
		found := exists(source)
		if !found && o.PostgresURL != "" {
			return nil, errors.New("PostgreSQL needs a fingerprint key in --key-file or OSB_PROXY_KEY, the same on every replica; " + makeKeyHint)
		}
		if !found {
			return nil, nil
		}
	}
	secret, err := textfile.Read(o.keyPath())
	if err != nil {
		return nil, fmt.Errorf("cannot read the fingerprint key: %s: %w; check the path and its permissions, or for a new store %s", source, err, makeKeyHint)
	}
	return secret, nil
}

// exists counts a broken link too, so that no new key takes its place.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// ExportKey returns the fingerprint key as a key file holds it.
func (o Options) ExportKey() (string, error) {
	secret, err := o.givenKey()
	if err != nil {
		return "", err
	}
	if secret == nil {
		return "", fmt.Errorf("there is no fingerprint key in %s: pass the --data-dir or --key-file that the proxy runs with", o.DataDir)
	}
	return string(secret) + "\n", nil
}

// KeyID returns the id of the key that o gives, or "" if opening the store would make a new key.
func (o Options) KeyID() (string, error) {
	secret, err := o.givenKey()
	if secret == nil {
		return "", err
	}
	return record.NewKey(secret).ID(), nil
}

// checkKey binds a new store to its key, and refuses any other key: under it every value would look changed.
func (s *Store) checkKey(ctx context.Context, o Options, secret []byte) (*record.Key, error) {
	if secret == nil {
		bound, err := s.backend.setting(ctx, settingKeyID, "")
		if err != nil {
			return nil, err
		}
		if bound != "" {
			return nil, fmt.Errorf("the fingerprint key %s is missing, and the store's records need it: "+
				"restore it, pass --key-file, or move %s away to start without records", o.keyPath(), boltFileName)
		}
		secret = []byte(rand.Text() + rand.Text())
		if err := writeDurably(o.keyPath(), append(secret, '\n')); err != nil {
			return nil, unwritable(o.DataDir, err)
		}
	}
	key := record.NewKey(secret)
	bound, err := s.backend.setting(ctx, settingKeyID, key.ID())
	if err == nil && bound != key.ID() {
		afresh := "move " + boltFileName + " away"
		if s.shared {
			afresh = "drop the osb_proxy_* tables"
		}
		err = fmt.Errorf("wrong fingerprint key: the store was made with another, and under this one every value would look changed; "+
			"pass the original with --key-file, or %s to start without records", afresh)
	}
	return key, err
}

func writeDurably(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, privateFile, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	dir, err := os.Open(path) //nolint:gosec // The operator names the folder.
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

const (
	privateFile fs.FileMode = 0o600
	privateDir  fs.FileMode = 0o700
)

func unwritable(dir string, err error) error {
	return fmt.Errorf("cannot write to the data folder %s: %w; fix its permissions or choose another with --data-dir", dir, err)
}
