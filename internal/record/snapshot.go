package record

import (
	"strconv"
	"strings"

	"osb-proxy/internal/osb"
)

// Budgets for the members and items recorded inside one parameter. What does not fit is unknown.
const (
	// Deep is for a parameter inside which something may be provision-only.
	Deep = 1024
	// Shallow is for any other, in case a later catalog or rule makes it so.
	Shallow = 64

	maxSnapshotDepth = 8
	// maxPerRequest bounds what all parameters of one request record inside them.
	maxPerRequest = maxStateValues - maxValues
	// longValue is the size from which a value's spelling is fingerprinted too.
	longValue = 64
)

// Matches reports whether raw is the value that v has a fingerprint of. raw need not be valid JSON.
func (f Fingerprinter) Matches(v *Value, raw []byte) bool {
	if !v.HasFingerprint() {
		return false
	}
	if v.Spelling != (Fingerprint{}) && v.Spelling == f.sum(domainSpelling, raw) {
		return true
	}
	return osb.Check(raw) == nil && v.Fingerprint == f.sum(domainValue, raw)
}

// Leaf fingerprints a valid JSON value as a whole, and nothing inside it.
func (f Fingerprinter) Leaf(name string, raw []byte, certainty Certainty) Value {
	v := Value{Name: name, Certainty: certainty, Fingerprint: f.sum(domainValue, raw)}
	if len(raw) >= longValue && raw[0] != '"' {
		v.Spelling = f.sum(domainSpelling, raw)
	}
	return v
}

// ChildLabel is the name under which the i-th child of parent is recorded.
func (f Fingerprinter) ChildLabel(parent osb.Value, child osb.Value, i int) string {
	if parent.IsArray() {
		return "[" + strconv.Itoa(i) + "]"
	}
	return f.label(child.Name)
}

// IsItem reports whether a label is that of an array item.
func IsItem(label string) bool { return strings.HasPrefix(label, "[") }

// Snapshot describes how to record parameters that the broker has accepted or reported.
type Snapshot struct {
	Fingerprinter Fingerprinter
	// Complete is true if the parameters are all that the instance has.
	Complete bool
	// Budget returns Deep or Shallow for a top-level name. Nil means Deep for all.
	Budget func(name string) int
}

// Of records top-level parameters, which must be valid JSON.
func (s Snapshot) Of(parameters []osb.Value) Set {
	values := make([]Value, len(parameters))
	left := maxPerRequest
	for i, parameter := range parameters {
		budget := Deep
		if s.Budget != nil {
			budget = s.Budget(parameter.Name)
		}
		budget = min(budget, left)
		left -= budget
		values[i] = s.Fingerprinter.Leaf(parameter.Name, parameter.Raw, Proven)
		values[i].Inside = s.inside(parameter, &budget, 1)
		left += budget
	}
	return Set{Complete: s.Complete}.With(values...)
}

func (s Snapshot) inside(v osb.Value, budget *int, depth int) Set {
	if !v.IsContainer() {
		return Set{Complete: s.Complete}
	}
	if depth > maxSnapshotDepth || *budget == 0 {
		return Set{}
	}
	children, ok := v.ChildrenUpTo(*budget)
	if !ok {
		return Set{}
	}
	*budget -= len(children)
	values := make([]Value, len(children))
	for i, child := range children {
		values[i] = s.Fingerprinter.Leaf(s.Fingerprinter.ChildLabel(v, child, i), child.Raw, Proven)
		if v.IsObject() { // An item is only ever compared whole.
			values[i].Inside = s.inside(child, budget, depth+1)
		}
	}
	return Set{Complete: s.Complete}.With(values...)
}

// Confirmed returns the sent values, and the parts of them, that equal what a broker reports.
// A difference proves nothing, since brokers normalise and mask what they report.
func (f Fingerprinter) Confirmed(sent, reported []osb.Value) Set {
	snapshot := Snapshot{Fingerprinter: f}
	return agreement(snapshot.Of(osb.OnlyValid(sent)), snapshot.Of(osb.OnlyValid(reported)))
}

func agreement(sent, reported Set) Set {
	var agreed Set
	for _, v := range sent.Values {
		other := reported.Find(v.Name)
		if other == nil {
			continue
		}
		if v.Fingerprint != other.Fingerprint {
			v = Value{Name: v.Name, Certainty: Unknown, Inside: agreement(v.Inside, other.Inside)}
		}
		if v.HasFingerprint() || len(v.Inside.Values) > 0 {
			agreed.Values = append(agreed.Values, v)
		}
	}
	return agreed
}
