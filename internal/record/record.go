package record

import (
	"cmp"
	"slices"
	"time"
)

// Record is the memory of one instance. Its methods accept a nil record and never change their
// receiver; those that return a record return it as it is if nothing changes, and nil to delete it.
type Record struct {
	Identity
	Updated time.Time `json:"updated"`
	// State holds if none of the pending operations took effect.
	State State `json:"state,omitzero"`
	// Pending is in the order in which the operations began.
	Pending []Operation `json:"pending,omitempty"`
}

// Identity says which instance a record is about. Any field may be unknown.
type Identity struct {
	Service string `json:"service,omitzero"`
	// Name is what users call the instance: NAMESPACE/NAME, or ORG/SPACE/NAME.
	Name string `json:"name,omitzero"`
	// Prefix is the path before /v2/ under which the broker has the instance, or "/" for none.
	// A record that was adopted, or written in format 1, takes that of its next change.
	Prefix string `json:"prefix,omitzero"`
}

// Or fills the identity's gaps from an earlier one.
func (i Identity) Or(earlier Identity) Identity {
	return Identity{cmp.Or(i.Service, earlier.Service), cmp.Or(i.Name, earlier.Name), cmp.Or(i.Prefix, earlier.Prefix)}
}

// Under returns the record, or nil if it is about an instance with the same id under another prefix.
func (r *Record) Under(prefix string) *Record {
	if r == nil || (r.Prefix != "" && r.Prefix != prefix) {
		return nil
	}
	return r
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

// RunningPlan returns the plan that the instance is on once its running operation succeeds, or "".
func (r *Record) RunningPlan() string {
	if r == nil {
		return ""
	}
	for _, op := range slices.Backward(r.Pending) {
		if op.Stage == Running {
			return op.After.Plan
		}
	}
	return ""
}

// Size counts the values that the record holds.
func (r *Record) Size() int {
	if r == nil {
		return 0
	}
	return r.State.Parameters.Size() * (1 + len(r.Pending))
}

func (r *Record) clone() *Record {
	if r == nil {
		return &Record{}
	}
	c := *r
	c.Pending = slices.Clone(r.Pending)
	return &c
}

// Adopt fills the record's gaps from a platform's claim. With overwrite, the claim replaces what the
// record holds, pending operations included. Either way, an assumed value stays assumed.
func (r *Record) Adopt(id Identity, claim State, overwrite bool, now time.Time) *Record {
	next := r.clone()
	switch {
	case overwrite:
		next.State = overwritten(r.Known(), claim)
		next.Pending = nil
	case r.Settled():
		next.State = next.State.Fill(next.State.Admit(claim))
	}
	next.Identity = next.Or(id)
	if r != nil && next.State.Equal(r.State) && len(next.Pending) == len(r.Pending) {
		return r
	}
	next.Updated = now
	return next
}

func overwritten(known, claim State) State {
	var kept []Value
	for _, old := range known.Parameters.Values {
		offered := claim.Parameters.Find(old.Name)
		if !offered.HasFingerprint() || old.IsAssumed() {
			kept = append(kept, old)
		}
	}
	return State{cmp.Or(claim.Plan, known.Plan), claim.Parameters.With(kept...)}
}
