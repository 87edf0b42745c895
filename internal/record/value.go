package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"osb-proxy/internal/osb"
)

// Certainty says how well a value is known. Later ones are stronger. The numbers are stored.
type Certainty uint8

const (
	// Untracked was last set by an update, and has no fingerprint because no decision needs one.
	Untracked Certainty = iota
	// Unknown has no fingerprint.
	Unknown
	// Assumed is what the platform sent, though the broker never confirmed it.
	Assumed
	// Proven was accepted or reported by the broker.
	Proven
)

var certainties = []string{"untracked", "unknown", "assumed", "proven"}

func (c Certainty) String() string { return certainties[c] }

// MarshalText writes the certainty's name.
func (c Certainty) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a certainty's name.
func (c *Certainty) UnmarshalText(text []byte) error {
	for certainty := range Proven + 1 {
		if certainty.String() == string(text) {
			*c = certainty
			return nil
		}
	}
	return fmt.Errorf("a certainty is one of %v", certainties)
}

// Value is what is known about one parameter, or about a member or item inside one.
// Values are immutable: functions that change one return a copy.
type Value struct {
	Name      string    `json:"name"`
	Certainty Certainty `json:"certainty"`
	// Fingerprint is the fingerprint of the canonical form, if Certainty is at least Assumed.
	Fingerprint Fingerprint `json:"print,omitzero"`
	// Spelling is the fingerprint of a long value's exact bytes. A match spares canonicalising it.
	Spelling Fingerprint `json:"spelling,omitzero"`
	// Disputed is true if the value is unknown because an update may have changed it.
	Disputed bool `json:"disputed,omitzero"`
	// LeftOut is the fingerprint that an unknown value had until an update on this plan left it out.
	LeftOut Fingerprint `json:"left_out,omitzero"`
	Inside  Set         `json:"inside,omitzero"`
}

// AfterLeftOut returns what is known of a value that a broker may have kept or reset.
func (v Value) AfterLeftOut() Value {
	return Value{Name: v.Name, Certainty: Unknown, Disputed: true, LeftOut: v.lastProven()}
}

// lastProven returns the fingerprint that the value is proven to have, or had when it was left out.
func (v Value) lastProven() Fingerprint {
	if v.IsAssumed() {
		return Fingerprint{}
	}
	return cmp.Or(v.Fingerprint, v.LeftOut)
}

// BeforeLeftOut returns what is known of a value if the broker has kept it. v may be nil.
func (v *Value) BeforeLeftOut() *Value {
	if !v.WasLeftOut() {
		return v
	}
	return &Value{Name: v.Name, Certainty: Proven, Fingerprint: v.LeftOut, Inside: v.Inside}
}

// WasLeftOut reports whether BeforeLeftOut knows more than v, which may be nil.
func (v *Value) WasLeftOut() bool { return v != nil && v.LeftOut != Fingerprint{} }

// HasFingerprint reports whether the value can be compared. v may be nil.
func (v *Value) HasFingerprint() bool { return v != nil && v.Certainty >= Assumed }

// IsAssumed reports whether the value, or anything inside it, is only assumed.
func (v Value) IsAssumed() bool {
	return v.Certainty == Assumed || slices.ContainsFunc(v.Inside.Values, Value.IsAssumed)
}

// Set is the known members of an object or items of an array. The zero value knows nothing.
type Set struct {
	// Values is sorted by name.
	Values []Value `json:"values,omitempty"`
	// Complete is true if a name that is not listed is known to be absent. Otherwise it is unknown.
	Complete bool `json:"complete,omitzero"`
}

// maxValues bounds a Set. One that would be larger is cut short and no longer complete.
const maxValues = osb.MaxParameters

func byName(a, b Value) int { return strings.Compare(a.Name, b.Name) }

// Find returns the named value, or nil.
func (s Set) Find(name string) *Value {
	i, found := slices.BinarySearchFunc(s.Values, name, func(v Value, name string) int { return strings.Compare(v.Name, name) })
	if !found {
		return nil
	}
	return &s.Values[i]
}

// With returns s with these values added or replaced. Their names must differ.
func (s Set) With(values ...Value) Set {
	if len(values) == 0 {
		return s
	}
	result := Set{Values: slices.Clone(s.Values), Complete: s.Complete}
	known := Set{Values: result.Values}
	var added []Value
	for _, v := range values {
		old := known.Find(v.Name)
		switch {
		case old != nil:
			*old = v
		case len(s.Values)+len(added) < maxValues:
			added = append(added, v)
		default:
			result.Complete = false
		}
	}
	result.Values = append(result.Values, added...)
	slices.SortFunc(result.Values, byName)
	return result
}

// WithUnknown returns s with these names held, and their values unknown. The names must differ.
func (s Set) WithUnknown(names []string) Set {
	values := make([]Value, len(names))
	for i, name := range names {
		values[i] = Value{Name: name, Certainty: Unknown}
	}
	return s.With(values...)
}

// Equal reports whether two sets hold the same knowledge.
func (s Set) Equal(t Set) bool {
	return s.Complete == t.Complete && slices.EqualFunc(s.Values, t.Values, Value.Equal)
}

// Equal reports whether two values hold the same knowledge.
func (v Value) Equal(w Value) bool {
	return v.Name == w.Name && v.Certainty == w.Certainty && v.Disputed == w.Disputed &&
		v.Fingerprint == w.Fingerprint && v.Spelling == w.Spelling && v.LeftOut == w.LeftOut && v.Inside.Equal(w.Inside)
}

// Size counts the values, those inside others included.
func (s Set) Size() int {
	n := len(s.Values)
	for i := range s.Values {
		n += s.Values[i].Inside.Size()
	}
	return n
}

// intersect returns what is true whichever of the two sets is right.
func (s Set) intersect(t Set) Set {
	if s.Equal(t) {
		return s
	}
	values := make([]Value, 0, len(s.Values))
	for _, a := range s.Values {
		values = append(values, a.intersect(t.Find(a.Name)))
	}
	for _, b := range t.Values {
		if s.Find(b.Name) == nil {
			values = append(values, b.intersect(nil))
		}
	}
	return Set{Complete: s.Complete && t.Complete}.With(values...)
}

func (v Value) intersect(other *Value) Value {
	both := Value{Name: v.Name, Certainty: min(v.Certainty, Unknown), Disputed: true}
	if other == nil {
		return both
	}
	both.Inside = v.Inside.intersect(other.Inside)
	if v.Fingerprint != other.Fingerprint || v.LeftOut != other.LeftOut {
		both.Certainty = min(both.Certainty, other.Certainty)
		if v.lastProven() == other.lastProven() {
			both.LeftOut = v.lastProven()
		}
		return both
	}
	v.Certainty = min(v.Certainty, other.Certainty)
	v.Disputed = v.Disputed || other.Disputed
	v.Inside = both.Inside
	return v
}

// fill returns s with its gaps and assumptions settled by learned. What s has proven stays.
func (s Set) fill(learned Set) Set {
	var better []Value
	for _, v := range learned.Values {
		old := s.Find(v.Name)
		switch {
		case old == nil:
			better = append(better, v)
		case old.Certainty == Proven && !old.IsAssumed():
		case v.HasFingerprint():
			v.Inside = old.Inside.fill(v.Inside)
			better = append(better, v)
		default:
			partly := *old
			partly.Inside = old.Inside.fill(v.Inside)
			better = append(better, partly)
		}
	}
	s.Complete = s.Complete || learned.Complete
	return s.With(better...)
}
