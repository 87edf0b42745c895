package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const boltFileName = "records.db"

func openBolt(dir string) (backend, error) {
	path := filepath.Join(dir, boltFileName)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createBolt(path); err != nil {
			return nil, unwritable(dir, err)
		}
		info, err = os.Stat(path)
	}
	if err != nil {
		return nil, unwritable(dir, err)
	}
	b := &boltBackend{}
	err = guard(func() (err error) {
		if info.Size() == 0 { // bbolt would start afresh, and the records would be gone without a word.
			return errors.New("the file is empty")
		}
		b.db, err = bolt.Open(path, privateFile, boltOptions)
		if err != nil {
			return err
		}
		return b.view(func(tx *bolt.Tx) error { return verify(tx, path) })
	})
	if err != nil && b.db != nil {
		_ = b.close()
	}
	_, isFileError := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return b, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("the data folder %s is locked by another osb-proxy: stop that one or choose another --data-dir; replicas need --postgres-url", dir)
	case isFileError:
		return nil, unwritable(dir, err)
	}
	return nil, fmt.Errorf("the store %s is damaged (%w): move it away, then restore a backup with osb-proxy instances import, "+
		"or start without records", path, err)
}

var boltOptions = &bolt.Options{Timeout: 500 * time.Millisecond, FreelistType: bolt.FreelistMapType}

// createBolt builds the file under another name, so that a crash cannot leave half a store.
func createBolt(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), privateDir); err != nil {
		return err
	}
	draft := path + "." + rand.Text()
	defer func() { _ = os.Remove(draft) }()
	db, err := bolt.Open(draft, privateFile, boltOptions)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range topBuckets {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return nil
	})
	err = errors.Join(err, db.Close())
	if err != nil {
		return err
	}
	// Unlike a rename, a link fails if another process got there first.
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		err = os.Rename(draft, path)
		if err != nil { // Some volumes have no hard links.
			return err
		}
	}
	return syncDir(filepath.Dir(path))
}

// verify looks for damage to the file as a whole. It walks only so many records, to keep start-up
// quick. Damage within a record fails its checksum when it is used, and affects no other.
func verify(tx *bolt.Tx, path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() < tx.Size() {
		return errors.New("the file is cut short")
	}
	for _, name := range topBuckets {
		if tx.Bucket(name) == nil {
			return errors.New("it is not an osb-proxy store")
		}
	}
	left := 2000
	records := tx.Bucket(recordsBucket)
	return records.ForEachBucket(func(broker []byte) error {
		cursor := records.Bucket(broker).Cursor()
		for id, _ := cursor.First(); id != nil && left > 0; id, _ = cursor.Next() {
			left--
		}
		return nil
	})
}

// guard turns the panics and memory faults with which bbolt meets a damaged file or a failing disk into errors.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errors.New("a page of the store cannot be read")
		}
	}()
	return use()
}
