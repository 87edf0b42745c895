package record

import (
	"cmp"
	"slices"
	"time"
)

// State is what is known about an instance. The zero value knows nothing.
type State struct {
	// Plan is the plan id, or "" if it is unknown.
	Plan       string `json:"plan,omitzero"`
	Parameters Set    `json:"parameters,omitzero"`
}

// Intersect returns what is true whichever of the two states is right.
func (s State) Intersect(t State) State {
	if s.Plan != t.Plan {
		s.Plan = ""
	}
	s.Parameters = s.Parameters.intersect(t.Parameters)
	return s
}

// Fill returns s with its gaps and assumptions settled by learned. What s has proven stays.
func (s State) Fill(learned State) State {
	return State{cmp.Or(s.Plan, learned.Plan), s.Parameters.fill(learned.Parameters)}
}

// Equal reports whether two states hold the same knowledge.
func (s State) Equal(t State) bool { return s.Plan == t.Plan && s.Parameters.Equal(t.Parameters) }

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

const (
	// lateArrival is how long an unanswered request is thought able to reach the broker still.
	lateArrival = 15 * time.Minute
	maxPending  = 8
)

// Record is the memory of one instance. Its methods accept a nil record and never change their
// receiver; those that return a record return it as it is if nothing changes, and nil to delete it.
type Record struct {
	Service string    `json:"service,omitzero"`
	Updated time.Time `json:"updated"`
	// State holds if none of the pending operations took effect.
	State State `json:"state,omitzero"`
	// Pending is in the order in which the operations began.
	Pending []Operation `json:"pending,omitempty"`
}

// Known returns what is true however the pending operations end.
func (r *Record) Known() State {
	if r == nil {
		return State{}
	}
	known := r.State
	for _, op := range r.Pending {
		if !op.Deletes {
			known = known.Intersect(op.After)
		}
	}
	return known
}

// Settled reports whether no operation is pending.
func (r *Record) Settled() bool { return r == nil || len(r.Pending) == 0 }

// SentSince reports whether an operation that began after t is still waiting for its answer.
func (r *Record) SentSince(t time.Time) bool {
	return r != nil && slices.ContainsFunc(r.Pending, func(op Operation) bool { return op.Stage == Sent && op.Started.After(t) })
}

// BeganSince reports whether r has another plan than earlier had, or an operation that it lacked.
func (r *Record) BeganSince(earlier *Record) bool {
	return r != nil && (r.Known().Plan != earlier.Known().Plan ||
		slices.ContainsFunc(r.Pending, func(op Operation) bool { return earlier.index(op.ID) < 0 }))
}

func (r *Record) clone() *Record {
	if r == nil {
		return &Record{}
	}
	c := *r
	c.Pending = slices.Clone(r.Pending)
	return &c
}

func (r *Record) index(id uint64) int {
	if r == nil {
		return -1
	}
	return slices.IndexFunc(r.Pending, func(op Operation) bool { return op.ID == id })
}

// Begin notes an operation before it is sent. basis is the record that op.After was worked out from.
func (r *Record) Begin(service string, op Operation, basis *Record) *Record {
	if known := r.Known(); r != nil && !known.Equal(basis.Known()) {
		op.After = op.After.Intersect(known) // Someone else wrote in between.
	}
	next := r.clone()
	next.Service = cmp.Or(next.Service, service)
	for i := 0; i < len(next.Pending); {
		if old := next.Pending[i]; len(next.Pending) >= maxPending || old.Stage != Running && op.Started.Sub(old.Started) > lateArrival {
			next.fold(i)
		} else {
			i++
		}
	}
	next.Pending = append(next.Pending, op)
	return next
}

// fold gives up on learning how the i-th operation ended: what it would change stays unknown.
func (r *Record) fold(i int) {
	if !r.Pending[i].Deletes {
		r.State = r.State.Intersect(r.Pending[i].After)
	}
	r.Pending = slices.Delete(r.Pending, i, i+1)
}

// Rejected forgets an operation that the broker turned down, which leaves the record as it was before.
func (r *Record) Rejected(id uint64) *Record {
	i := r.index(id)
	if i < 0 {
		return r
	}
	next := r.clone()
	if next.Pending = slices.Delete(next.Pending, i, i+1); next.Updated.IsZero() && next.Settled() {
		return nil // The operation was all that there was.
	}
	return next
}

// Advance replaces a pending operation with a later stage of it.
func (r *Record) Advance(op Operation, now time.Time) *Record {
	i := r.index(op.ID)
	if i < 0 {
		return r
	}
	next := r.clone()
	next.Updated, next.Pending[i].Stage, next.Pending[i].Token = now, op.Stage, op.Token
	if next.Pending[i].After.Plan != "" { // Unless a racing operation has put it in doubt.
		next.Pending[i].After.Plan = op.After.Plan
	}
	for j := i + 1; j < len(next.Pending); j++ { // Those raced this one, and may have arrived first.
		next.Pending[j].After = next.Pending[j].After.Intersect(next.Pending[i].After)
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
	next := &Record{Service: r.Service, Updated: now, State: done.After}
	for j, other := range r.Pending {
		// An operation that the broker accepted before this one began is already accounted for in it.
		// Any other may reach the broker before or after this one.
		if j != i && (j > i || other.Stage != Running || other.Deletes) {
			other.After = other.After.Intersect(done.After)
			next.Pending = append(next.Pending, other)
		}
	}
	return next
}

// Failed ends an operation that failed after the broker accepted it. Brokers store the new plan and
// parameters before they apply them, so neither the old nor the new ones can be trusted.
func (r *Record) Failed(id uint64, now time.Time) *Record {
	i := r.index(id)
	if i < 0 {
		return r
	}
	next := r.clone()
	next.Updated = now
	next.fold(i)
	return next
}

// Polled returns the operation that a poll with this token asks about. That is only ever the
// newest: brokers reuse tokens, so an answer says nothing reliable about an older one.
func (r *Record) Polled(token Fingerprint) (Operation, bool) {
	if r.Settled() {
		return Operation{}, false
	}
	op := r.Pending[len(r.Pending)-1]
	return op, op.Stage == Running && (token == op.Token || token == Fingerprint{})
}

// Learn fills the record's gaps with what a broker or a platform reported.
// With force, learned replaces what the record holds, pending operations included.
func (r *Record) Learn(service string, learned State, force bool, now time.Time) *Record {
	next := r.clone()
	switch {
	case force:
		known := r.Known()
		known.Parameters.Complete = false
		next.State, next.Pending = learned.Fill(known), nil
		next.State.Parameters = next.State.Parameters.With(slices.DeleteFunc(slices.Clone(known.Parameters.Values),
			func(v Value) bool { return next.State.Parameters.Find(v.Name) != nil })...)
	case r.Settled():
		next.State = next.State.Fill(learned)
	}
	if r != nil && next.State.Equal(r.State) && len(next.Pending) == len(r.Pending) {
		return r
	}
	next.Service, next.Updated = cmp.Or(next.Service, service), now
	return next
}

// OnPlan notes the plan that an idle broker has confirmed.
func (r *Record) OnPlan(service, plan string, now time.Time) *Record {
	next := r.clone()
	next.Service, next.Updated, next.State.Plan = cmp.Or(next.Service, service), now, plan
	return next
}

// Doubt accounts for an update that was sent while the store was down: the named parameters are no
// longer tracked, and any plan but the given one is unknown.
func (r *Record) Doubt(plan string, names []string) *Record {
	if r == nil {
		return nil
	}
	doubt := func(s *State) {
		untracked := make([]Value, len(names))
		for i, name := range names {
			if untracked[i].Name = name; s.Parameters.Find(name) != nil {
				untracked[i].Inside = s.Parameters.Find(name).Inside.Assume()
			}
		}
		if s.Parameters = s.Parameters.With(untracked...); s.Plan != plan {
			s.Plan = ""
		}
	}
	next := r.clone()
	doubt(&next.State)
	for i := range next.Pending {
		doubt(&next.Pending[i].After)
	}
	return next
}
