package record

import (
	"fmt"
	"slices"
	"strings"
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
	for *c = Untracked; *c <= Proven; *c++ {
		if c.String() == string(text) {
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
	Inside   Set         `json:"inside,omitzero"`
}

// HasFingerprint reports whether the value can be compared. v may be nil.
func (v *Value) HasFingerprint() bool { return v != nil && v.Certainty >= Assumed }

// Set is the known members of an object or items of an array. The zero value knows nothing.
type Set struct {
	// Values is sorted by name.
	Values []Value `json:"values,omitempty"`
	// Complete is true if a name that is not listed is known to be absent. Otherwise it is unknown.
	Complete bool `json:"complete,omitzero"`
}

// maxValues bounds a Set. One that would be larger is cut short and no longer complete.
const maxValues = 4096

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
		switch old := known.Find(v.Name); {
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
	return v.Name == w.Name && v.Certainty == w.Certainty && v.Fingerprint == w.Fingerprint && v.Spelling == w.Spelling && v.Inside.Equal(w.Inside)
}

// Assume returns s with everything proven weakened to assumed.
func (s Set) Assume() Set {
	s.Values = slices.Clone(s.Values)
	for i := range s.Values {
		s.Values[i].Certainty, s.Values[i].Inside = min(s.Values[i].Certainty, Assumed), s.Values[i].Inside.Assume()
	}
	return s
}

// intersect returns what is true whichever of the two sets is right.
func (s Set) intersect(t Set) Set {
	values := make([]Value, 0, len(s.Values))
	for _, a := range s.Values {
		both := Value{Name: a.Name, Certainty: min(a.Certainty, Unknown)}
		if b := t.Find(a.Name); b != nil {
			both.Certainty, both.Inside = min(both.Certainty, b.Certainty), a.Inside.intersect(b.Inside)
			if a.HasFingerprint() && b.HasFingerprint() && a.Fingerprint == b.Fingerprint {
				both.Certainty, both.Fingerprint, both.Spelling = min(a.Certainty, b.Certainty), a.Fingerprint, a.Spelling
			}
		}
		values = append(values, both)
	}
	for _, b := range t.Values {
		if s.Find(b.Name) == nil {
			values = append(values, Value{Name: b.Name, Certainty: min(b.Certainty, Unknown)})
		}
	}
	return Set{Complete: s.Complete && t.Complete}.With(values...)
}

// fill returns s with its gaps and assumptions settled by learned. What s has proven stays.
func (s Set) fill(learned Set) Set {
	var better []Value
	for _, v := range learned.Values {
		switch old := s.Find(v.Name); {
		case old == nil && s.Complete: // Known to be absent.
		case old == nil:
			better = append(better, v)
		case old.Certainty < Proven && v.HasFingerprint():
			v.Inside = old.Inside.fill(v.Inside)
			better = append(better, v)
		}
	}
	s = s.With(better...)
	s.Complete = s.Complete || learned.Complete && len(s.Values) < maxValues
	return s
}
