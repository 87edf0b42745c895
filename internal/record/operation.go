package record

import (
	"slices"
	"time"
)

// Stage is how far an operation has come. The values are stored.
type Stage string

const (
	// Sent is on its way to the broker, or its proxy died.
	Sent Stage = "sent"
	// Lost got no answer that says whether the broker took it.
	Lost Stage = "lost"
	// Running was accepted and waits for a poll to end it.
	Running Stage = "running"
)

// Operation is a request that may have changed the instance. It is written before the request is
// sent, so that whatever it changes reads as unknown if the outcome never arrives.
type Operation struct {
	ID      uint64    `json:"id,string"`
	Stage   Stage     `json:"stage"`
	Started time.Time `json:"started"`
	// Deletes is true for a deprovision.
	Deletes bool `json:"deletes,omitzero"`
	// Token is the fingerprint of the broker's operation token.
	Token Fingerprint `json:"token,omitzero"`
	// After is the state if the operation succeeds.
	After State `json:"after,omitzero"`
}

// Intent is an operation that is about to begin.
type Intent struct {
	Identity
	Change
	// Learned is what was found out about the instance beforehand. It holds however the operation ends.
	Learned State
	Deletes bool
}

const (
	// lateArrival is how long an unanswered request is thought able to reach the broker still.
	lateArrival = 15 * time.Minute
	// maxPending is small because each operation holds a state.
	maxPending = 3
)

func (r *Record) index(id uint64) int {
	if r == nil {
		return -1
	}
	return slices.IndexFunc(r.Pending, func(op Operation) bool { return op.ID == id })
}

// Begin adds a pending operation, unless the record has it already.
func (r *Record) Begin(id uint64, intent Intent, now time.Time) *Record {
	if r.index(id) >= 0 {
		return r
	}
	next := r.clone()
	next.Identity = intent.Or(next.Identity)
	if r.Settled() && !intent.Learned.Equal(State{}) {
		next.State = next.State.Fill(intent.Learned)
		next.Updated = now
	}
	op := Operation{ID: id, Stage: Sent, Started: now, Deletes: intent.Deletes}
	if !intent.Deletes {
		op.After = next.Known().Fill(intent.Learned).Apply(intent.Change)
	}
	next.giveUp(func(_ int, old Operation) bool { return old.Stage != Running && now.Sub(old.Started) > lateArrival })
	excess := len(next.Pending) + 1 - maxPending
	next.giveUp(func(i int, _ Operation) bool { return i < excess })
	next.Pending = append(next.Pending, op)
	return next
}

// giveUp stops waiting for the outcome of some operations: what they would change stays unknown.
func (r *Record) giveUp(on func(i int, op Operation) bool) {
	var kept []Operation
	for i, op := range r.Pending {
		switch {
		case !on(i, op):
			kept = append(kept, op)
		case !op.Deletes:
			r.State = r.State.Intersect(op.After)
		}
	}
	r.Pending = kept
}

// Rejected forgets an operation that the broker turned down, which leaves the record as it was before.
func (r *Record) Rejected(id uint64) *Record {
	i := r.index(id)
	if i < 0 {
		return r
	}
	next := r.clone()
	next.Pending = slices.Delete(next.Pending, i, i+1)
	if next.Updated.IsZero() && next.Settled() {
		return nil // The operation was all that there was.
	}
	return next
}

// Advance moves a pending operation on to Lost or Running.
func (r *Record) Advance(id uint64, stage Stage, token Fingerprint, now time.Time) *Record {
	i := r.index(id)
	if i < 0 {
		return r
	}
	next := r.clone()
	next.Updated = now
	op := &next.Pending[i]
	op.Stage = stage
	op.Token = token
	for j := i + 1; j < len(next.Pending); j++ { // Those raced this one, and may have arrived first.
		next.Pending[j].After = next.Pending[j].After.Intersect(op.After)
	}
	if stage == Running { // No poll can end an earlier run any more.
		next.giveUp(func(j int, earlier Operation) bool { return j < i && earlier.Stage == Running })
	}
	return next
}

// Succeeded makes a pending operation's state the record's.
func (r *Record) Succeeded(id uint64, now time.Time) *Record {
	i := r.index(id)
	if i < 0 {
		return r
	}
	done := r.Pending[i]
	if done.Deletes {
		return nil
	}
	next := &Record{Identity: r.Identity, Updated: now, State: done.After}
	for j, other := range r.Pending {
		// An operation that the broker accepted before this one began is already accounted for in it.
		// Any other may reach the broker before or after this one.
		accountedFor := j < i && other.Stage == Running && !other.Deletes
		if j != i && !accountedFor {
			other.After = other.After.Intersect(done.After)
			next.Pending = append(next.Pending, other)
		}
	}
	return next
}

// Failed ends an operation that failed after the broker accepted it. Brokers store the new plan and
// parameters before they apply them, so neither the old nor the new ones can be trusted.
func (r *Record) Failed(id uint64, now time.Time) *Record {
	if r.index(id) < 0 {
		return r
	}
	next := r.clone()
	next.Updated = now
	next.giveUp(func(_ int, op Operation) bool { return op.ID == id })
	return next
}

// Polled returns the operation that a poll with this token asks about. That is only ever the
// newest: brokers reuse tokens, so an answer says nothing reliable about an older one.
func (r *Record) Polled(token Fingerprint) (Operation, bool) {
	if r.Settled() {
		return Operation{}, false
	}
	op := r.Pending[len(r.Pending)-1]
	sameToken := token == op.Token || token == Fingerprint{}
	return op, op.Stage == Running && sameToken
}
