// Package ledger is the only writer of records. It bounds how long a request waits for the store,
// keeps what the store could not take until it can, and writes history in the background.
package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"osb-proxy/internal/metrics"
	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

const (
	// Together these stay below the 10 s that Service Manager waits for an answer.
	readTimeout  = 2 * time.Second
	writeTimeout = 3 * time.Second

	flushEvery = 250 * time.Millisecond
)

// Store is the part of *store.Store that a ledger uses.
type Store interface {
	Key() *record.Key
	Shared() bool
	Get(context.Context, store.Key) (*record.Record, error)
	Apply(context.Context, ...store.Change) error
	AppendHistory(ctx context.Context, entries []store.Entry, replace bool) error
	Credentials(ctx context.Context, broker string) ([]record.Fingerprint, error)
	SetCredentials(ctx context.Context, broker string, credentials []record.Fingerprint) error
}

// Ledger is safe for concurrent use.
type Ledger struct {
	store   Store
	log     *zap.Logger
	metrics *metrics.Metrics
	locks   locks
	queue   queue
	journal journal
	trust   trust
	history history
}

// New returns a ledger. Run must be running for history and queued changes to be written.
// journalDir is created when it is first needed. If it is empty, there is no journal.
func New(s Store, journalDir string, log *zap.Logger, m *metrics.Metrics) *Ledger {
	return &Ledger{store: s, journal: journal{dir: journalDir, warning: rate.Sometimes{Interval: time.Minute}}, log: log, metrics: m}
}

// Offline returns a ledger for a command, which reports its own errors.
func Offline(s Store) *Ledger {
	return New(s, "", zap.NewNop(), metrics.New(prometheus.NewRegistry(), ""))
}

// Key returns the key that the records' fingerprints are made with.
func (l *Ledger) Key() *record.Key { return l.store.Key() }

// Get returns an instance's record with its queued changes, or nil. A damaged record counts as none.
func (l *Ledger) Get(ctx context.Context, key store.Key) (*record.Record, error) {
	queued := l.queue.of(key)
	bounded := ctx
	if l.store.Shared() { // The embedded store waits on no network.
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, readTimeout)
		defer cancel()
	}
	rec, err := l.store.Get(bounded, key)
	if err != nil && ctx.Err() == nil {
		l.metrics.StoreReadFaults.Inc()
		l.logFault("read", key, err)
	}
	if err != nil && !errors.Is(err, record.ErrDamaged) {
		return nil, err
	}
	return queued.applyTo(rec), nil
}

// edit is a store.Change's edit. It must give the same result if it is applied again after itself.
type edit = func(*record.Record) *record.Record

// writeNow changes a record durably, even if the caller has left. After an error it may still happen.
func (l *Ledger) writeNow(ctx context.Context, key store.Key, e edit) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	err := l.store.Apply(ctx, store.Change{Key: key, Edit: e})
	if err != nil {
		l.metrics.StoreWriteFaults.Inc()
		l.logFault("write", key, err)
	}
	return err
}

// write is for something that has happened at the broker. If the store fails, or earlier changes
// still wait for it, the change is queued.
func (l *Ledger) write(ctx context.Context, key store.Key, e edit) (queued bool) {
	if l.queue.of(key) == nil && l.writeNow(ctx, key, e) == nil {
		return false
	}
	l.queueWrite(key, e)
	return true
}

func (l *Ledger) logFault(operation string, key store.Key, err error) {
	l.log.Error("store fault", zap.String("operation", operation), zap.String("broker", key.Broker),
		zap.String("instance", key.Instance), zap.Error(err))
}

// Apply makes an operator's changes, all or none, after everything that is queued.
func (l *Ledger) Apply(ctx context.Context, changes ...store.Change) error {
	if err := l.flushQueue(ctx); err != nil {
		return err
	}
	return l.store.Apply(ctx, changes...)
}

// Flush writes everything that waits in memory.
func (l *Ledger) Flush(ctx context.Context) error { return l.flush(ctx, maxWaiting) }

func (l *Ledger) flush(ctx context.Context, histories int) error {
	if err := l.flushQueue(ctx); err != nil {
		return err
	}
	return errors.Join(l.flushTrust(ctx), l.writeHistory(ctx, histories))
}

// Run writes in the background until ctx ends, and then once more.
func (l *Ledger) Run(ctx context.Context) {
	ticker := time.NewTicker(flushEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			_ = l.flush(ctx, instancesPerFlush) // The faults have been logged and counted.
		case <-ctx.Done():
		}
	}
	err := l.Flush(ctx)
	for key := range l.queue.all() {
		l.log.Error("stopping with a change that the store never took; unless the proxy starts again with this data folder, drop the record with osb-proxy instances forget",
			zap.String("broker", key.Broker), zap.String("instance", key.Instance), zap.Error(err))
	}
}
