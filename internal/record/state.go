package record

import (
	"cmp"
	"slices"
)

// State is what is known about an instance. The zero value knows nothing.
type State struct {
	// Plan is the plan id, or "" if it is unknown.
	Plan       string `json:"plan,omitzero"`
	Parameters Set    `json:"parameters,omitzero"`
}

// Equal reports whether two states hold the same knowledge.
func (s State) Equal(t State) bool { return s.Plan == t.Plan && s.Parameters.Equal(t.Parameters) }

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

// Admit returns the part of a platform's claim that s leaves open. The platform knows only what it
// sent, so it cannot speak for a value that the proxy assumed, or that an update may have changed.
func (s State) Admit(claim State) State {
	admitted := Set{Complete: claim.Parameters.Complete}
	for _, v := range claim.Parameters.Values {
		old := s.Parameters.Find(v.Name)
		unlisted := old == nil && !s.Parameters.Complete
		unknown := old != nil && old.Certainty == Unknown && !old.Disputed && !old.IsAssumed()
		if unlisted || unknown {
			admitted.Values = append(admitted.Values, v)
		}
	}
	return State{claim.Plan, admitted}
}

// Change is what a request does to the state of an instance, if the broker accepts it.
type Change struct {
	// Plan is the plan afterwards. If it is empty, the plan stays.
	Plan string `json:"plan,omitzero"`
	// Parameters holds the values that change.
	Parameters Set `json:"parameters,omitzero"`
	// LeavesOut is true if the broker may reset every value but those that Except names.
	LeavesOut bool     `json:"leaves_out,omitzero"`
	Except    []string `json:"except,omitzero"`
	// Replaces is true if nothing of the earlier state stays.
	Replaces bool `json:"replaces,omitzero"`
}

// maxStateValues bounds a record, counting the values inside others.
const maxStateValues = 4096

// Apply returns the state after a change.
func (s State) Apply(c Change) State {
	if c.Replaces {
		return State{c.Plan, c.Parameters}
	}
	after := s.Parameters.With(c.Parameters.Values...)
	if len(c.Parameters.Values) > 0 && after.Size() > maxStateValues {
		for _, changed := range c.Parameters.Values {
			if v := after.Find(changed.Name); v != nil {
				v.Inside = Set{} // With made the copy.
			}
		}
	}
	plan := cmp.Or(c.Plan, s.Plan)
	if c.LeavesOut || plan != s.Plan {
		after.Values = slices.Clone(after.Values)
		for i, v := range after.Values {
			after.Values[i] = c.sideEffectOn(v, plan != s.Plan)
		}
	}
	return State{plan, after}
}

// sideEffectOn returns what is known of a value after a change that does not set it.
func (c Change) sideEffectOn(v Value, movesPlan bool) Value {
	if c.LeavesOut && v.HasFingerprint() && !slices.Contains(c.Except, v.Name) {
		v = v.AfterLeftOut()
	}
	if movesPlan { // What this plan's updates cannot touch, the other's may have reset.
		v.LeftOut = Fingerprint{}
	}
	return v
}
