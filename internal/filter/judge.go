package filter

import (
	"cmp"
	"slices"
	"strconv"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// table is the decision table. An empty cell is the policy's to fill.
var table = [...]struct{ same, differs, unverified Action }{
	schema.Forbidden: {Strip, "", ""},
	schema.Omitted:   {Strip, Forward, Forward},
	schema.Narrowed:  {Strip, Forward, Forward},
}

// outcome is what became of one member or item.
type outcome struct {
	stripped bool
	// empty is true if nothing of the value is left for the broker.
	empty  bool
	change Change // Empty if it was not compared.
	typo   bool
	// edits and notes are about what lies inside the value.
	edits osb.Edits
	notes []note
}

// position is where a value lies in the parameters.
type position struct {
	inside bool
	parent string // The path of what it lies inside.
	name   string
	index  int    // Negative for an object member.
	top    string // The Name of its findings.
}

// maxPath bounds a path, which callers can make long and which every finding under it repeats.
const maxPath = 256

func (p position) path() string {
	switch {
	case p.index >= 0:
		return osb.Clip(p.parent+"["+strconv.Itoa(p.index)+"]", maxPath)
	case p.inside:
		return osb.Clip(p.parent+"."+osb.Clip(p.name, maxPath), maxPath)
	}
	return osb.Clip(p.name, maxPath)
}

// earlier is what the record says about the value that a position had.
type earlier struct {
	value *record.Value
	// absent is true if there is known to have been none; settled overrides all else.
	absent  bool
	settled Change
}

func (d *decider) earlier(parameter osb.Value) earlier {
	e := earlierIn(d.Known.Parameters, parameter.Name)
	if slices.Contains(d.Differs, parameter.Name) {
		e.settled = Changed
	}
	return e
}

func earlierIn(set record.Set, label string) earlier {
	value := set.Find(label)
	return earlier{value: value, absent: value == nil && set.Complete}
}

func (d *decider) compare(v osb.Value, was earlier, fallback []byte) Change {
	switch {
	case was.settled != "":
		return was.settled
	case was.absent && fallback != nil && record.SameJSON(fallback, v.Raw):
		return Defaulted
	case was.absent:
		return Added
	case !was.value.HasFingerprint():
		return Unverified
	case d.Fingerprinter.Matches(was.value, v.Raw):
		return Unchanged
	}
	return Changed
}

// judge decides for one member or item, and for what lies inside it.
func (d *decider) judge(ps plans, s standing, v osb.Value, at position, was earlier) outcome {
	if s.class == schema.Narrowed && !s.nested && was.value != nil && was.value.Certainty == record.Untracked {
		return outcome{} // It has been through an update, so an unchanged value would pass again.
	}
	out := outcome{change: d.compare(v, was, s.fallback)}
	first := len(d.Findings)
	mayPass := s.class < schema.Omitted || !out.change.Same() && (s.class == schema.Omitted || s.contested)
	if s.nested && mayPass {
		d.judgeInside(ps, v, at, was, &out)
	}
	// A member that is refused or forwarded already says why a changed value fails the schema.
	explained := !out.change.Same() && slices.ContainsFunc(d.Findings[first:], func(f Finding) bool { return f.Action != Strip })
	if s.class == schema.Updatable || s.class == schema.Narrowed && (explained || !ps.rejects(out.edits.ApplyWithin(v))) {
		return out
	}
	f := Finding{Path: at.path(), Class: s.class.String(), Change: out.change, Reason: s.reason, Name: at.top}
	recorded := was.value != nil && was.value.Certainty != record.Untracked
	if out.typo = s.class == schema.Forbidden && !s.declared && !recorded; out.typo {
		if d.typos++; d.typos > maxTypos {
			return out
		}
		f.Action, f.Reason = Forward, ReasonTypo
	} else {
		f.Action = d.action(s, out.change)
	}
	if f.Action == Strip && !slices.ContainsFunc(d.Findings[first:], refusal) {
		d.Findings, out = d.Findings[:first], outcome{stripped: true, empty: true, change: out.change}
	}
	unproven := out.change == Unverified || out.change == Changed && was.settled == "" && was.value.Certainty == record.Assumed
	d.Unproven = d.Unproven || unproven
	if !at.inside && d.Plan != "" && unproven && !out.typo && ps.places[0].Reason == schema.ReasonClosed {
		d.Probeable = append(d.Probeable, v)
	}
	d.Findings = append(d.Findings, f)
	return out
}

func (d *decider) action(s standing, change Change) Action {
	row := table[s.class]
	switch {
	case change.Same():
		return row.same
	case s.contested:
		return Forward
	case change.Differs():
		return cmp.Or(row.differs, s.onChanged)
	case s.class == schema.Omitted && d.Rejected && d.Policy.OnUnverified == Strip:
		return Strip
	}
	return cmp.Or(row.unverified, d.Policy.OnUnverified)
}

// Bounds on looking inside the values of one request. What lies beyond them is forwarded.
const (
	maxTypos       = 100 // Reported, that is.
	maxChildren    = 50_000
	maxNestedBytes = 4 * osb.MaxBodyBytes
)

func (d *decider) judgeInside(ps plans, v osb.Value, at position, was earlier, out *outcome) {
	if d.nestedBytes += len(v.Raw); d.nestedBytes > maxNestedBytes {
		return
	}
	children, _ := v.ChildrenUpTo(maxChildren - d.children)
	d.children += len(children)
	gone, path, scratch := make([]bool, len(children)), at.path(), make([]place, 0, len(ps.places))
	out.empty = len(children) > 0
	for i, child := range children {
		childAt := position{inside: true, parent: path, name: child.Name, index: -1, top: at.top}
		if v.IsArray() {
			childAt.index = i
		}
		places := ps.child(&d.walk, child.Name, childAt.index, scratch[:0])
		s := places.standing()
		if v.IsArray() {
			s.class = schema.Updatable // Removing an item would shift the others.
		}
		if !s.matters() {
			out.empty = false
			continue
		}
		label := d.Fingerprinter.ChildLabel(v, child, i)
		childWas := earlier{absent: was.absent}
		if was.value != nil {
			childWas = earlierIn(was.value.Inside, label)
		}
		if out.change.Same() {
			childWas.settled = out.change
		}
		inner := d.judge(places, s, child, childAt, childWas)
		gone[i], out.empty = inner.stripped, out.empty && inner.empty
		out.edits = append(out.edits, inner.edits...)
		if inner.stripped || inner.typo || len(inner.notes) > 0 {
			out.notes = append(out.notes, note{label, child, childWas.value, inner})
		}
	}
	out.edits.Remove(children, func(i int) bool { return gone[i] })
}
