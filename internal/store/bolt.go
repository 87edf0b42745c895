package store

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"

	bolt "go.etcd.io/bbolt"
)

// The records and history buckets each hold one bucket per broker, keyed by instance id.
// A broker's records bucket counts its keys in its sequence. A history is JSON lines.
var (
	settingsBucket = []byte("settings")
	recordsBucket  = []byte("records")
	historyBucket  = []byte("history")
	topBuckets     = [][]byte{settingsBucket, recordsBucket, historyBucket}
)

type boltBackend struct {
	db *bolt.DB
	// wedged is true once bbolt has panicked with its locks held; any further call would hang.
	wedged atomic.Bool
}

var errWedged = errors.New("the store file has become unreadable; restart the proxy")

// transact does without bbolt's View and Update: after a panic, their rollback reads the file again,
// panics too, and keeps the write lock for ever.
func (b *boltBackend) transact(writable bool, use func(*bolt.Tx) error) error {
	if b.wedged.Load() {
		return errWedged
	}
	began := false
	err := guard(func() error {
		tx, err := b.db.Begin(writable)
		began = true
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // It does nothing after a commit.
		if err := use(tx); err != nil || !writable {
			return err
		}
		return tx.Commit()
	})
	if !began {
		b.wedged.Store(true)
	}
	return err
}

func (b *boltBackend) view(read func(*bolt.Tx) error) error { return b.transact(false, read) }

// errNoChange rolls back a transaction that has nothing to write, which spares the disk two syncs.
var errNoChange = errors.New("no change")

func (b *boltBackend) update(write func(*bolt.Tx) error) error {
	if err := b.transact(true, write); !errors.Is(err, errNoChange) {
		return err
	}
	return nil
}

func lookUp(tx *bolt.Tx, top []byte, key Key) []byte {
	if bucket := tx.Bucket(top).Bucket([]byte(key.Broker)); bucket != nil {
		return bucket.Get([]byte(key.Instance))
	}
	return nil
}

// put stores data, or deletes the key if data is nil.
func put(tx *bolt.Tx, top []byte, key Key, data []byte) (*bolt.Bucket, error) {
	bucket, err := tx.Bucket(top).CreateBucketIfNotExists([]byte(key.Broker))
	if err != nil {
		return nil, err
	}
	if data == nil {
		return bucket, bucket.Delete([]byte(key.Instance))
	}
	return bucket, bucket.Put([]byte(key.Instance), data)
}

func (b *boltBackend) get(_ context.Context, key Key, read func([]byte)) error {
	return b.view(func(tx *bolt.Tx) error {
		if data := lookUp(tx, recordsBucket, key); data != nil {
			read(data)
		}
		return nil
	})
}

func (b *boltBackend) edit(_ context.Context, keys []Key, next func(int, []byte) []byte) error {
	return b.update(func(tx *bolt.Tx) error {
		result := errNoChange
		for i, key := range keys {
			old := lookUp(tx, recordsBucket, key)
			data := next(i, old)
			if bytes.Equal(old, data) {
				continue
			}
			if err := putRecord(tx, key, data, old == nil); err != nil {
				return err
			}
			result = nil
		}
		return result
	})
}

// putRecord is put for a record, and keeps its broker's count and its history in step.
func putRecord(tx *bolt.Tx, key Key, data []byte, isNew bool) error {
	bucket, err := put(tx, recordsBucket, key, data)
	switch {
	case err != nil:
		return err
	case isNew:
		return bucket.SetSequence(bucket.Sequence() + 1)
	case data == nil:
		_, err = put(tx, historyBucket, key, nil)
		return errors.Join(err, bucket.SetSequence(bucket.Sequence()-1))
	}
	return nil
}

func (b *boltBackend) scan(_ context.Context, after Key, limit int, withHistory bool) (rows []row, err error) {
	err = b.view(func(tx *bolt.Tx) error {
		records := tx.Bucket(recordsBucket)
		brokers := records.Cursor()
		for broker, _ := brokers.Seek([]byte(after.Broker)); broker != nil && len(rows) < limit; broker, _ = brokers.Next() {
			from := ""
			if string(broker) == after.Broker {
				from = after.Instance + "\x00"
			}
			cursor := records.Bucket(broker).Cursor()
			for id, data := cursor.Seek([]byte(from)); id != nil && len(rows) < limit; id, data = cursor.Next() {
				r := row{key: Key{string(broker), string(id)}, data: bytes.Clone(data)}
				if withHistory {
					r.history = historyOf(tx, r.key)
				}
				rows = append(rows, r)
			}
		}
		return nil
	})
	return rows, err
}

var newline = []byte("\n")

func historyOf(tx *bolt.Tx, key Key) [][]byte {
	if lines := lookUp(tx, historyBucket, key); len(lines) > 0 {
		return bytes.Split(bytes.Clone(lines), newline)
	}
	return nil
}

func (b *boltBackend) history(_ context.Context, key Key) (history [][]byte, err error) {
	err = b.view(func(tx *bolt.Tx) error {
		history = historyOf(tx, key)
		return nil
	})
	return history, err
}

func (b *boltBackend) appendHistory(_ context.Context, rows []row, replace bool) error {
	return b.update(func(tx *bolt.Tx) error {
		result := errNoChange
		for _, r := range rows {
			if lookUp(tx, recordsBucket, r.key) == nil {
				continue
			}
			if !replace {
				r.history = lastOf(append(historyOf(tx, r.key), r.history...))
			}
			if _, err := put(tx, historyBucket, r.key, bytes.Join(r.history, newline)); err != nil {
				return err
			}
			result = nil
		}
		return result
	})
}

func (b *boltBackend) counts(context.Context) (map[string]int, error) {
	counts := map[string]int{}
	return counts, b.view(func(tx *bolt.Tx) error {
		records := tx.Bucket(recordsBucket)
		return records.ForEachBucket(func(broker []byte) error {
			if n := int(records.Bucket(broker).Sequence()); n > 0 { //nolint:gosec // It counts keys.
				counts[string(broker)] = n
			}
			return nil
		})
	})
}

func settingIn(tx *bolt.Tx, name string) string {
	return string(tx.Bucket(settingsBucket).Get([]byte(name)))
}

func (b *boltBackend) setting(_ context.Context, name, initial string) (value string, err error) {
	err = b.view(func(tx *bolt.Tx) error {
		value = settingIn(tx, name)
		return nil
	})
	if err != nil || value != "" || initial == "" {
		return value, err
	}
	err = b.update(func(tx *bolt.Tx) error {
		value = settingIn(tx, name) // It may have been set since.
		if value != "" {
			return errNoChange
		}
		value = initial
		return tx.Bucket(settingsBucket).Put([]byte(name), []byte(value))
	})
	return value, err
}

func (b *boltBackend) set(_ context.Context, name, value string) error {
	return b.update(func(tx *bolt.Tx) error {
		if settingIn(tx, name) == value {
			return errNoChange
		}
		return tx.Bucket(settingsBucket).Put([]byte(name), []byte(value))
	})
}

func (b *boltBackend) close() error {
	if b.wedged.Load() {
		return nil
	}
	return b.db.Close()
}
