// Package store keeps instance records and their decision history, in bbolt or PostgreSQL, and
// owns the fingerprint key that goes with them.
package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"osb-proxy/internal/record"
)

// FormatVersion is the version of the stored data, in both backends and in exports. Format 2 only adds
// fields to a record, so one in format 1 reads as it is.
const FormatVersion = 2

// HistoryLength is how many decisions are kept for an instance.
const HistoryLength = 20

// Key names a record.
type Key struct {
	Broker   string `json:"broker"`
	Instance string `json:"instance"`
}

// NewKey returns the key of an instance. An id that no backend could index, or no export could
// spell, is replaced by its hash.
func NewKey(broker, instance string) Key {
	const maxID = 512
	if len(instance) > maxID || strings.ToValidUTF8(instance, "") != instance || strings.ContainsRune(instance, 0) {
		sum := sha256.Sum256([]byte(instance))
		instance = "sha256:" + hex.EncodeToString(sum[:])
	}
	return Key{broker, instance}
}

func (k Key) compare(other Key) int {
	if k.Broker != other.Broker {
		return strings.Compare(k.Broker, other.Broker)
	}
	return strings.Compare(k.Instance, other.Instance)
}

// Change edits one record.
type Change struct {
	Key Key
	// Edit gets the current record, or nil if there is none or it is damaged. It returns that same
	// pointer to leave it, another to replace it, or nil to delete it and its history. It is called
	// at most once, perhaps on another goroutine, and must not block.
	Edit func(*record.Record) *record.Record
}

// Entry is a record with its key and history.
type Entry struct {
	Key Key
	// Record is nil if it is damaged.
	Record *record.Record
	// History is JSON objects, oldest first.
	History [][]byte
}

// row is an Entry as a backend holds it.
type row struct {
	key     Key
	data    []byte
	history [][]byte
}

// backend stores bytes. Every write is durable when it returns.
type backend interface {
	// get calls read with the record's bytes, if it has any. They are valid only during the call.
	get(ctx context.Context, key Key, read func([]byte)) error
	// edit replaces the data of sorted, distinct keys in one transaction. Nil data is no record.
	edit(ctx context.Context, keys []Key, next func(i int, old []byte) []byte) error
	// scan returns up to limit rows after a key, in order.
	scan(ctx context.Context, after Key, limit int, withHistory bool) ([]row, error)
	history(ctx context.Context, key Key) ([][]byte, error)
	// appendHistory adds to, or replaces, the history of those rows that have a record.
	appendHistory(ctx context.Context, rows []row, replace bool) error
	counts(ctx context.Context) (map[string]int, error)
	// setting returns "" if there is none. If initial is not empty, it is first stored if there is none.
	setting(ctx context.Context, name, initial string) (string, error)
	set(ctx context.Context, name, value string) error
	close() error
}

const (
	settingFormat  = "format_version"
	settingKeyID   = "key_id"
	settingBrokers = "brokers"
)

// Store is safe for concurrent use.
type Store struct {
	backend backend
	key     *record.Key
	shared  bool
	commits committer
}

// Key returns the fingerprint key that the records were made with.
func (s *Store) Key() *record.Key { return s.key }

// Shared reports whether other processes may write to the store too.
func (s *Store) Shared() bool { return s.shared }

// Close waits for writes that have begun, and releases the store.
func (s *Store) Close() error {
	s.commits.running.Wait()
	return s.backend.close()
}

// Get returns the record, or nil if there is none.
func (s *Store) Get(ctx context.Context, key Key) (*record.Record, error) {
	var found struct {
		record *record.Record
		err    error
	}
	if err := s.backend.get(ctx, key, func(data []byte) { found.record, found.err = record.Decode(data) }); err != nil {
		return nil, err
	}
	if found.err != nil {
		return nil, fmt.Errorf("%w; drop it with osb-proxy instances forget", found.err)
	}
	return found.record, nil
}

// Apply makes all of the changes or none, and returns once they are on disk. Calls that arrive
// while a commit is under way share the next one. After an error the changes may still be made.
func (s *Store) Apply(ctx context.Context, changes ...Change) error {
	return s.commits.submit(ctx, changes, s.commit)
}

func (s *Store) commit(ctx context.Context, changes []Change) error {
	// Sorted keys make bulk loads linear in bbolt. The sort is stable, so edits of one key keep their order.
	slices.SortStableFunc(changes, func(a, b Change) int { return a.Key.compare(b.Key) })
	var keys []Key
	var starts []int
	for i, change := range changes {
		if i == 0 || change.Key != changes[i-1].Key {
			keys = append(keys, change.Key)
			starts = append(starts, i)
		}
	}
	starts = append(starts, len(changes))
	return s.backend.edit(ctx, keys, func(i int, old []byte) []byte {
		before, _ := record.Decode(old)
		after := before
		for _, change := range changes[starts[i]:starts[i+1]] {
			after = change.Edit(after)
		}
		switch after {
		case nil:
			return nil
		case before:
			return old
		}
		return after.Encode()
	})
}

// Page returns up to limit records after a key, in key order. Reading a store page by page keeps a
// slow reader from holding up writers.
func (s *Store) Page(ctx context.Context, after Key, limit int, withHistory bool) ([]Entry, error) {
	rows, err := s.backend.scan(ctx, after, limit, withHistory)
	entries := make([]Entry, len(rows))
	for i, r := range rows {
		rec, _ := record.Decode(r.data)
		entries[i] = Entry{r.key, rec, r.history}
	}
	return entries, err
}

// History returns an instance's last decisions, oldest first.
func (s *Store) History(ctx context.Context, key Key) ([][]byte, error) {
	return s.backend.history(ctx, key)
}

// AppendHistory adds each entry's History to its instance's, or with replace puts it in its place.
// Instances without a record get none.
func (s *Store) AppendHistory(ctx context.Context, entries []Entry, replace bool) error {
	rows := make([]row, len(entries))
	for i, e := range entries {
		rows[i] = row{key: e.Key, history: lastOf(e.History)}
	}
	slices.SortFunc(rows, func(a, b row) int { return a.key.compare(b.key) })
	return s.backend.appendHistory(ctx, rows, replace)
}

func lastOf(history [][]byte) [][]byte { return history[max(0, len(history)-HistoryLength):] }

// Counts returns the number of records of each broker.
func (s *Store) Counts(ctx context.Context) (map[string]int, error) { return s.backend.counts(ctx) }

// Brokers returns the names that were last served from this store.
func (s *Store) Brokers(ctx context.Context) ([]string, error) {
	names, err := s.backend.setting(ctx, settingBrokers, "")
	return strings.Fields(names), err
}

// SetBrokers notes which brokers are served, so that commands need not be told.
func (s *Store) SetBrokers(ctx context.Context, names []string) error {
	return s.backend.set(ctx, settingBrokers, strings.Join(names, " "))
}
