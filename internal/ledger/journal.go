package ledger

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

// maxEntryBytes bounds a file. That of a larger change only says that anything may have changed.
const maxEntryBytes = 16 << 10

// journal is a folder with a file for each operation that may reach the broker before the store has
// it. If the process dies in between, the next one marks what it would change as unknown.
type journal struct {
	// dir is empty if there is no journal.
	dir     string
	warning rate.Sometimes

	mu sync.Mutex
	// queued is the operations whose end waits in the queue, oldest first.
	queued []uint64
}

// journalEntry is the content of a file. Like a record, it holds fingerprints and no value.
type journalEntry struct {
	store.Key
	record.Identity
	record.Change
	ID uint64 `json:"id,string"`
}

func (j *journal) path(id uint64) string {
	return filepath.Join(j.dir, strconv.FormatUint(id, 10)+".json")
}

func (j *journal) add(op *Operation) error {
	entry := journalEntry{op.Key, op.Intent.Identity, op.Intent.Change, op.id}
	text, err := json.Marshal(entry)
	if len(text) > maxEntryBytes {
		entry.Change = record.Change{Replaces: true}
		text, err = json.Marshal(entry)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(j.path(op.id), text, 0o600) // Not synced: a stranger can cause this write.
}

func (j *journal) read(id uint64) (entry journalEntry, err error) {
	text, err := os.ReadFile(j.path(id))
	if err != nil {
		return entry, err
	}
	err = json.Unmarshal(text, &entry)
	return entry, err
}

// remove may fail: a file that stays only makes some values unknown at the next start.
func (j *journal) remove(id uint64) { _ = os.Remove(j.path(id)) }

// keep holds an operation's file until the queue has been written.
func (j *journal) keep(id uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.queued = append(j.queued, id)
}

func (j *journal) kept() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.queued)
}

// release removes the n oldest files that were kept.
func (j *journal) release(n int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, id := range j.queued[:n] {
		j.remove(id)
	}
	j.queued = slices.Delete(j.queued, 0, n)
}

// Journal is Begin for when the store is down, or must not change before the broker has answered.
// End must follow. A deletion needs no file, since the record of an instance that is gone misleads nobody.
func (l *Ledger) Journal(op *Operation) {
	if l.journal.dir == "" || op.journaled || op.Intent.Deletes {
		return
	}
	if err := l.journal.add(op); err != nil {
		l.journal.warning.Do(func() {
			l.log.Warn("cannot write the journal, so a crash could leave a record out of date", zap.Error(err))
		})
		return
	}
	op.journaled = true
}

// settleJournal follows an operation's end. It stays in the journal for as long as only the queue has it.
func (l *Ledger) settleJournal(op *Operation, queued bool) {
	if queued && !op.begun {
		l.Journal(op)
	}
	switch {
	case !op.journaled:
	case queued:
		l.journal.keep(op.id)
	default:
		l.journal.remove(op.id)
	}
}

// ReplayJournal marks as unknown whatever the operations that an earlier process left in the journal
// may have changed. Call it before any request is served.
func (l *Ledger) ReplayJournal(ctx context.Context) {
	files, _ := os.ReadDir(l.journal.dir) // A folder that cannot be read has not been written either.
	for _, file := range files {
		id, err := strconv.ParseUint(strings.TrimSuffix(file.Name(), ".json"), 10, 64)
		if err != nil {
			continue // It is not ours.
		}
		if entry, err := l.journal.read(id); err == nil { // One that is cut short was never sent.
			l.log.Warn("the last run ended before the store had a change, which now counts as unknown",
				zap.String("broker", entry.Broker), zap.String("instance", entry.Instance))
			l.queueWrite(entry.Key, entry.markUnknown)
		}
		l.journal.keep(id)
	}
	_ = l.flushQueue(ctx) // Run tries again.
}

// markUnknown keeps what is true whether or not the operation took effect.
func (e journalEntry) markUnknown(r *record.Record) *record.Record {
	if r.Under(e.Prefix) == nil {
		return r
	}
	now := time.Now()
	begun := r.Begin(e.ID, record.Intent{Identity: e.Identity, Change: e.Change}, now)
	return begun.Advance(e.ID, record.Lost, record.Fingerprint{}, now)
}
