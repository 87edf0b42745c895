// Package ledger is the store as requests see it: bounded in time, with faults counted, with changes
// that the store could not take kept until it can, and with history written in the background.
package ledger

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"osb-proxy/internal/metrics"
	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

const (
	// Together these stay below the 10 s that Service Manager waits for an answer.
	readTimeout  = 2 * time.Second
	writeTimeout = 3 * time.Second

	flushEvery = 250 * time.Millisecond
	maxOwed    = 10_000
)

// Edit is a store.Change's edit. One that is owed may be applied more than once, and must be safe then.
type Edit = func(*record.Record) *record.Record

// Ledger is safe for concurrent use.
type Ledger struct {
	store   *store.Store
	log     *zap.Logger
	metrics *metrics.Metrics
	locks   locks
	history history

	mu    sync.RWMutex
	owed  map[store.Key][]*Edit
	debts int
}

// New returns a ledger. Run must be running for history and owed changes to be written.
func New(s *store.Store, log *zap.Logger, m *metrics.Metrics) *Ledger {
	return &Ledger{store: s, log: log, metrics: m, owed: map[store.Key][]*Edit{}}
}

// Fingerprinter returns the fingerprinter of an instance.
func (l *Ledger) Fingerprinter(key store.Key) record.Fingerprinter {
	return l.store.Key().For(key.Instance)
}

// Shared reports whether other replicas write to the store too.
func (l *Ledger) Shared() bool { return l.store.Shared() }

func (l *Ledger) owing(key store.Key) []*Edit {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.owed[key]
}

// Get returns an instance's record, with the changes that are owed to it, or nil.
func (l *Ledger) Get(ctx context.Context, key store.Key) (*record.Record, error) {
	owed, bounded := l.owing(key), ctx
	if l.Shared() { // The embedded store waits on no network.
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, readTimeout)
		defer cancel()
	}
	rec, err := l.store.Get(bounded, key)
	if err != nil {
		if ctx.Err() == nil {
			l.metrics.StoreReadFaults.Inc()
			l.fault("read", key, err)
		}
		return nil, err
	}
	for _, edit := range owed {
		rec = (*edit)(rec)
	}
	return rec, nil
}

// Write changes a record, durably, even if the caller has left. After an error it may still happen.
func (l *Ledger) Write(ctx context.Context, key store.Key, edit Edit) error {
	owed := l.owing(key)
	err := l.apply(ctx, append(changes(key, owed), store.Change{Key: key, Edit: edit}))
	if err != nil {
		l.metrics.StoreWriteFaults.Inc()
		l.fault("write", key, err)
		return err
	}
	l.paid(key, owed)
	return nil
}

// Record is Write for something that has happened at the broker: if the store fails, the change is owed.
func (l *Ledger) Record(ctx context.Context, key store.Key, edit Edit) {
	if l.Write(ctx, key, edit) != nil {
		l.Owe(key, edit)
	}
}

// Owe queues a change until the store takes it. Until then, this process reads as if it had.
func (l *Ledger) Owe(key store.Key, edit Edit) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.debts >= maxOwed {
		l.log.Error("too many changes wait for the store; this record may be out of date: drop it with osb-proxy instances forget",
			zap.String("broker", key.Broker), zap.String("instance", key.Instance))
		return
	}
	l.owed[key], l.debts = append(slices.Clip(l.owed[key]), &edit), l.debts+1
	l.metrics.StoreRepairs.Set(float64(len(l.owed)))
}

func changes(key store.Key, edits []*Edit) []store.Change {
	list := make([]store.Change, len(edits), len(edits)+1)
	for i, edit := range edits {
		list[i] = store.Change{Key: key, Edit: *edit}
	}
	return list
}

func (l *Ledger) apply(ctx context.Context, list []store.Change) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	return l.store.Apply(ctx, list...)
}

func (l *Ledger) paid(key store.Key, edits []*Edit) {
	if len(edits) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	left := slices.DeleteFunc(slices.Clone(l.owed[key]), func(e *Edit) bool { return slices.Contains(edits, e) })
	l.debts -= len(l.owed[key]) - len(left)
	if l.owed[key] = left; len(left) == 0 {
		delete(l.owed, key)
	}
	l.metrics.StoreRepairs.Set(float64(len(l.owed)))
}

func (l *Ledger) fault(operation string, key store.Key, err error) {
	l.log.Error("store fault", zap.String("operation", operation), zap.String("broker", key.Broker),
		zap.String("instance", key.Instance), zap.Error(err))
}

func (l *Ledger) repay(ctx context.Context) error {
	l.mu.RLock()
	owed := maps.Clone(l.owed)
	l.mu.RUnlock()
	var list []store.Change
	for key, edits := range owed {
		list = append(list, changes(key, edits)...)
	}
	if len(list) == 0 {
		return nil
	}
	if err := l.apply(ctx, list); err != nil {
		return err
	}
	for key, edits := range owed {
		l.paid(key, edits)
	}
	return nil
}

// Flush writes what is owed and all waiting history.
func (l *Ledger) Flush(ctx context.Context) error {
	if err := l.repay(ctx); err != nil {
		return err
	}
	return l.writeHistory(ctx, maxWaiting)
}

// Run writes in the background until ctx ends, and then once more.
func (l *Ledger) Run(ctx context.Context) {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if l.repay(ctx) == nil { // The faults that caused the debts have been logged.
				_ = l.writeHistory(ctx, instancesPerFlush)
			}
		case <-ctx.Done():
			if err := l.Flush(ctx); err != nil {
				l.abandon(err)
			}
			return
		}
	}
}

func (l *Ledger) abandon(err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for key := range l.owed {
		l.log.Error("stopping with a change that the store never took; this record may be out of date: drop it with osb-proxy instances forget",
			zap.String("broker", key.Broker), zap.String("instance", key.Instance), zap.Error(err))
	}
}
