package record

import (
	"strconv"
	"strings"

	"osb-proxy/internal/osb"
)

// Budgets for the members and items recorded inside one parameter. What does not fit is unknown.
const (
	// Deep is for a parameter inside which something may be provision-only.
	Deep = 4096
	// Shallow is for any other, in case a later catalog or rule makes it so.
	Shallow = 64

	maxSnapshotDepth = 8
	// maxPerRequest bounds what all parameters of one request record inside them.
	maxPerRequest = 4 * Deep
	// longValue is the size from which a value's spelling is fingerprinted too.
	longValue = 64
)

// Matches reports whether raw is the value that v has a fingerprint of.
func (p Fingerprinter) Matches(v *Value, raw []byte) bool {
	if !v.HasFingerprint() {
		return false
	}
	return v.Spelling != Fingerprint{} && v.Spelling == p.sum(domainSpelling, raw) || v.Fingerprint == p.sum(domainValue, raw)
}

// Leaf fingerprints raw as a whole, and nothing inside it.
func (p Fingerprinter) Leaf(name string, raw []byte, certainty Certainty) Value {
	v := Value{Name: name, Certainty: certainty, Fingerprint: p.sum(domainValue, raw)}
	if len(raw) >= longValue && raw[0] != '"' {
		v.Spelling = p.sum(domainSpelling, raw)
	}
	return v
}

// ChildLabel is the name under which the i-th child of parent is recorded.
func (p Fingerprinter) ChildLabel(parent osb.Value, child osb.Value, i int) string {
	if parent.IsArray() {
		return "[" + strconv.Itoa(i) + "]"
	}
	return p.Label(child.Name)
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

// Of records top-level parameters.
func (s Snapshot) Of(parameters []osb.Value) Set {
	complete := s.Complete && len(parameters) <= maxValues
	values, left := make([]Value, min(len(parameters), maxValues)), maxPerRequest
	for i := range values {
		budget := Deep
		if s.Budget != nil {
			budget = s.Budget(parameters[i].Name)
		}
		budget = min(budget, left)
		left -= budget
		values[i] = s.Fingerprinter.Leaf(parameters[i].Name, parameters[i].Raw, Proven)
		values[i].Inside = s.inside(parameters[i], &budget, 1)
		left += budget
	}
	return Set{Complete: complete}.With(values...)
}

func (s Snapshot) inside(v osb.Value, budget *int, depth int) Set {
	if !v.IsObject() && !v.IsArray() {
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
		values[i].Inside = s.inside(child, budget, depth+1)
	}
	return Set{Complete: s.Complete}.With(values...)
}
