package ledger

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

// Operation is a request that may change an instance, from before it is sent until the broker has answered.
type Operation struct {
	Key    store.Key
	Intent record.Intent
	// OnlyIfRecorded keeps the operation from creating a record.
	OnlyIfRecorded bool

	id uint64
	// begun is true once the record holds it, and journaled once the journal does.
	begun, journaled bool
}

// NewOperation returns an operation that no record holds yet.
func NewOperation(key store.Key, intent record.Intent) *Operation {
	return &Operation{Key: key, Intent: intent, id: rand.Uint64()} //nolint:gosec // Unique, not secret.
}

// Begin writes an operation ahead, so that a crash or a lost reply leaves what it would change unknown
// rather than wrong. If the store fails, the journal takes it. Begin may be left out: End then writes
// the whole operation.
func (l *Ledger) Begin(ctx context.Context, op *Operation) {
	if l.queue.of(op.Key) != nil {
		l.Journal(op)
		return
	}
	id := op.id
	intent := op.Intent
	now := time.Now()
	var isOurs atomic.Bool // After an error the edit may still run.
	err := l.writeNow(ctx, op.Key, func(r *record.Record) *record.Record {
		isOurs.Store(r.Under(intent.Prefix) == r)
		if !isOurs.Load() { // Another prefix's record gives way only to an operation that the broker takes.
			return r
		}
		return r.Begin(id, intent, now)
	})
	if err != nil {
		l.Journal(op)
		return
	}
	op.begun = isOurs.Load()
}

// Ending is what the broker's answer says of an operation.
type Ending uint8

// The endings.
const (
	// Rejected has changed nothing.
	Rejected Ending = iota
	// Lost may have reached the broker.
	Lost
	// Running was accepted, and a poll will end it.
	Running
	// Succeeded is done.
	Succeeded
)

// End writes what became of an operation. token is the broker's, for one that is Running.
func (l *Ledger) End(ctx context.Context, op *Operation, ending Ending, token string) {
	if ending == Rejected && !op.begun {
		l.settleJournal(op, false)
		return
	}
	ended := *op
	now := time.Now()
	fingerprint := l.Key().For(op.Key.Instance).Token(token)
	queued := l.write(ctx, op.Key, func(r *record.Record) *record.Record {
		if (ended.Intent.Deletes || ended.OnlyIfRecorded) && r.Under(ended.Intent.Prefix) == nil {
			return r
		}
		if !ended.begun {
			r = r.Under(ended.Intent.Prefix).Begin(ended.id, ended.Intent, now)
		}
		switch ending {
		case Rejected:
			return r.Rejected(ended.id)
		case Lost:
			return r.Advance(ended.id, record.Lost, fingerprint, now)
		case Running:
			return r.Advance(ended.id, record.Running, fingerprint, now)
		}
		return r.Succeeded(ended.id, now)
	})
	l.settleJournal(op, queued)
}

// Provisioned replaces the record with that of a provision that the broker has accepted. If the broker
// says that the instance existed, only what the old record agrees with is kept.
func (l *Ledger) Provisioned(ctx context.Context, op *Operation, existed bool) {
	intent := op.Intent
	now := time.Now()
	queued := l.write(ctx, op.Key, func(r *record.Record) *record.Record {
		next := &record.Record{Identity: intent.Identity, Updated: now, State: record.State{}.Apply(intent.Change)}
		if old := r.Under(intent.Prefix); existed && old != nil {
			next.State = old.Known().Intersect(next.State)
		}
		return next
	})
	l.settleJournal(op, queued)
}

// Polled ends the running operation with this id, unless a newer one has taken its place.
func (l *Ledger) Polled(ctx context.Context, key store.Key, id uint64, succeeded bool) {
	now := time.Now()
	l.write(ctx, key, func(r *record.Record) *record.Record {
		newest, running := r.Polled(record.Fingerprint{})
		switch {
		case !running || newest.ID != id:
			return r
		case succeeded:
			return r.Succeeded(id, now)
		}
		return r.Failed(id, now)
	})
}
