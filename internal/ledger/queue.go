package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

// Past these bounds, an instance's backlog only says that its record is to be dropped.
const (
	maxBacklogs        = 1000
	maxEditsPerBacklog = 16
)

// maxQueued is the number of backlogs, or of files in the journal, at which the ledger is full.
const maxQueued = 100_000

// backlog is the changes to one record that wait for the store, in order. It is immutable.
//
// A write that timed out may have been committed all the same. So while a record has a backlog, every
// later change joins it: replaying then always ends on the newest change.
type backlog struct {
	edits []edit
	// since is when the oldest edit was made.
	since time.Time
	// overflowed is true if edits have been given up, so that no record of the instance can be right.
	overflowed bool
}

// applyTo returns the record after the backlog, which may be nil.
func (b *backlog) applyTo(stored *record.Record) *record.Record {
	if b == nil {
		return stored
	}
	if b.overflowed {
		return nil
	}
	next := stored
	for _, e := range b.edits {
		next = e(next)
	}
	// Another replica has written since, as far as the clocks agree. Either may know better, so only what both agree on stands.
	if stored != nil && next != stored && stored.Updated.After(b.since) {
		if next == nil {
			return stored
		}
		return &record.Record{Identity: stored.Identity, Updated: stored.Updated, State: stored.Known().Intersect(next.Known())}
	}
	return next
}

type queue struct {
	// flushing keeps an older copy of a backlog from being written after a newer one.
	flushing sync.Mutex

	mu       sync.RWMutex
	backlogs map[store.Key]*backlog
}

func (q *queue) of(key store.Key) *backlog {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.backlogs[key]
}

func (q *queue) all() map[store.Key]*backlog {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return maps.Clone(q.backlogs)
}

// IsFull reports whether so many changes wait for the store that no further one may be made.
func (l *Ledger) IsFull() bool {
	l.queue.mu.RLock()
	defer l.queue.mu.RUnlock()
	return len(l.queue.backlogs) >= maxQueued || l.journal.kept() >= maxQueued
}

// queueWrite keeps a change until the store takes it. Until then, this process reads as if it had.
func (l *Ledger) queueWrite(key store.Key, e edit) {
	q := &l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.backlogs == nil {
		q.backlogs = map[store.Key]*backlog{}
	}
	next := backlog{since: time.Now()}
	if earlier := q.backlogs[key]; earlier != nil {
		next = *earlier
	}
	next.edits = append(slices.Clip(next.edits), e)
	if len(next.edits) > maxEditsPerBacklog || len(q.backlogs) >= maxBacklogs {
		next = backlog{overflowed: true}
	}
	q.backlogs[key] = &next
	l.metrics.StoreRepairs.Set(float64(len(q.backlogs)))
}

func (l *Ledger) flushQueue(ctx context.Context) error {
	q := &l.queue
	q.flushing.Lock()
	defer q.flushing.Unlock()
	journaled := l.journal.kept() // Each of these is in the queue by now, or has left it.
	if err := l.writeBacklogs(ctx, q.all()); err != nil {
		return err
	}
	l.journal.release(journaled)
	return nil
}

func (l *Ledger) writeBacklogs(ctx context.Context, backlogs map[store.Key]*backlog) error {
	if len(backlogs) == 0 {
		return nil
	}
	changes := make([]store.Change, 0, len(backlogs))
	for key, b := range backlogs {
		changes = append(changes, store.Change{Key: key, Edit: b.applyTo})
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout+time.Duration(len(changes))*time.Millisecond)
	defer cancel()
	if err := l.store.Apply(ctx, changes...); err != nil {
		return err
	}

	q := &l.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for key, written := range backlogs {
		if q.backlogs[key] == written { // One that has grown since is replayed whole.
			delete(q.backlogs, key)
		}
	}
	l.metrics.StoreRepairs.Set(float64(len(q.backlogs)))
	return nil
}
