package filter

import (
	"errors"
	"slices"
	"strconv"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// action is the update table. A value is outright if it lies at the top level and every plan involved
// forbids it.
func (d *decider) action(r restriction, change Change, topLevel bool) Action {
	outright := r.everywhere && topLevel
	action := Forward
	switch {
	case change == Unchanged && (outright || (d.Rejection != nil && !d.dependsOnPlan(r))):
		action = Strip
	case change.Differs() && r.everywhere:
		action = r.onChanged
	case change == Unverified && outright:
		action = d.Policy.OnUnverified
	}
	if action == Refuse && d.Stranger {
		return Forward
	}
	return action
}

// dependsOnPlan reports whether a value is provision-only on some plans only, while the instance's is
// unknown. If it is on another, leaving the value out could erase it.
func (d *decider) dependsOnPlan(r restriction) bool {
	return d.result.Plan == "" && r.updatableSomewhere && r.class >= schema.Omitted && !r.rejected
}

// ruling is what became of one member or item.
type ruling struct {
	// change is empty if the value was not compared.
	change                   Change
	stripped, typo, outright bool
	// edits and dropped are about what lies inside the value.
	edits   osb.Edits
	dropped []droppedChange
}

// droppedChange is a changed member that on_changed: strip has removed.
type droppedChange struct {
	// labels lead to it, in the record.
	labels []string
	// earlier is nil if the member was added.
	earlier *record.Value
}

// position is where a value lies in the parameters.
type position struct {
	path     string
	topLevel bool
	// parameter and name are those of its findings.
	parameter, name string
}

// maxPath bounds a path, which callers can make long and which every finding under it repeats.
const maxPath = 256

func (p position) inside(step string) position {
	return position{path: osb.Clip(p.path+step, maxPath), parameter: p.parameter, name: p.name}
}

func (d *decider) judgeParameters() {
	roots := d.involvedPlans(make(places, 0, 2))
	scratch := make(places, 0, len(roots))
	d.rulings = make([]ruling, len(d.Request.Parameters))
	for i, parameter := range d.Request.Parameters {
		here := roots.child(&d.walk, parameter.Name, -1, scratch)
		r := here.restriction(parameter.IsContainer())
		if !r.matters() && d.Rejection == nil {
			continue
		}
		was := d.earlier(parameter)
		r = d.withRejection(r, parameter.Name, was)
		if r.rejected && d.survivesLeavingOut(parameter) {
			was.value = was.value.BeforeLeftOut()
		}
		at := position{path: osb.Clip(parameter.Name, maxPath), topLevel: true, parameter: parameter.Name}
		if r.named {
			at.name = parameter.Name
		}
		first := len(d.result.Findings)
		d.rulings[i] = d.judge(here, r, parameter, at, was)
		lacksProof := func(f Finding) bool {
			restsOnAssumption := f.Change == Changed && was.verdict == "" && was.isAssumed()
			return !f.IsTypo && (f.Change == Unverified || f.Change == Defaulted || restsOnAssumption)
		}
		if slices.ContainsFunc(d.result.Findings[first:], lacksProof) {
			d.result.Unproven = append(d.result.Unproven, parameter)
		}
	}
}

// withRejection makes a parameter provision-only on the broker's word. That is never a ground for refusing.
func (d *decider) withRejection(r restriction, name string, was earlier) restriction {
	if d.Rejection == nil || r.exempt || (r.class >= schema.Omitted && !d.dependsOnPlan(r)) {
		return r
	}
	switch {
	case slices.Contains(d.Rejection.Keys, name):
		r.reason = reasonRejected
	case d.Rejection.Unnamed && !was.isUntracked(): // An untracked value has been through an update.
		r.reason = reasonUnnamed
		d.result.Unnamed = true
	default:
		return r
	}
	r.class = schema.Omitted
	r.rejected = true
	return r
}

// survivesLeavingOut reports whether an earlier update cannot have reset a parameter that the broker
// has just rejected. A rejection that names an object or array may only be about what is inside.
func (d *decider) survivesLeavingOut(parameter osb.Value) bool {
	isNeverTaken := slices.Contains(d.Rejection.Unknown, parameter.Name) && !parameter.IsContainer()
	return d.staysOnPlan() && (isNeverTaken || d.Rejection.Unnamed)
}

// judge decides for one member or item, and for what lies inside it.
func (d *decider) judge(here places, r restriction, v osb.Value, at position, was earlier) ruling {
	// A narrowed value that has been through an update would pass again if it is unchanged.
	if !r.matters() || (r.class == schema.Narrowed && !r.nested && was.isUntracked()) {
		return ruling{}
	}
	out := ruling{change: d.compare(v, was, r.schemaDefault)}
	if at.topLevel && out.change != Unchanged && !d.isReadable(v) {
		return ruling{}
	}
	action := d.action(r, out.change, at.topLevel)
	first := len(d.result.Findings)
	if r.nested && !r.everywhere {
		d.judgeInside(here, v, at, was, &out)
	}
	inner := d.result.Findings[first:]
	if r.class == schema.Updatable {
		return out
	}
	if r.class == schema.Narrowed {
		// A member that is refused or forwarded already says why the value fails the schema.
		explained := slices.ContainsFunc(inner, func(f Finding) bool { return f.Action != Strip })
		if explained || !here.rejects(out.edits.ApplyWithin(v)) {
			return out
		}
	}

	f := Finding{Path: at.path, Action: action, Class: r.className(), Change: out.change, Reason: r.reason, Parameter: at.parameter, Name: at.name}
	recorded := was.verdict == Unchanged || (was.value != nil && !was.isUntracked())
	if r.class == schema.Forbidden && !r.declared && !recorded {
		f.Action = Forward
		f.Reason = reasonTypo
		f.IsTypo = true
		out.typo = true
	}
	out.outright = r.everywhere && at.topLevel
	if f.Action == Strip {
		d.result.Findings = d.result.Findings[:first]
		out = ruling{change: out.change, stripped: true, outright: out.outright}
	}
	d.result.Findings = append(d.result.Findings, f)
	return out
}

// isReadable checks a top-level value strictly. One that fails is left for the broker to judge.
func (d *decider) isReadable(v osb.Value) bool {
	err := osb.Check(v.Raw)
	d.result.TooDeep = d.result.TooDeep || errors.Is(err, osb.ErrTooDeep)
	return err == nil
}

// Bounds on looking inside the values of one request. What lies beyond them is forwarded.
const (
	maxChildren    = 4096
	maxNestedBytes = 4 * osb.MaxBodyBytes
)

func (d *decider) judgeInside(here places, v osb.Value, at position, was earlier, out *ruling) {
	d.nestedBytes += len(v.Raw)
	if d.nestedBytes > maxNestedBytes {
		return
	}
	children, _ := v.ChildrenUpTo(maxChildren - d.children)
	d.children += len(children)
	gone := make([]bool, len(children))
	scratch := make(places, 0, len(here))
	for i, child := range children {
		index := -1
		if v.IsArray() {
			index = i
		}
		there := here.child(&d.walk, child.Name, index, scratch)
		r := there.restriction(child.IsContainer())
		if v.IsArray() { // Removing an item would shift the others.
			r.class = schema.Updatable
			r.everywhere = false
		}
		if !r.matters() {
			continue
		}
		label := d.Fingerprinter.ChildLabel(v, child, i)
		childWas := was.inside(label, out.change)
		step := ".*"
		switch {
		case v.IsArray():
			step = "[" + strconv.Itoa(i) + "]"
			childWas = d.wholeItem(child, childWas)
		case r.named:
			step = "." + child.Name
		}
		inner := d.judge(there, r, child, at.inside(step), childWas)
		gone[i] = inner.stripped
		out.edits = append(out.edits, inner.edits...)
		if inner.stripped && inner.change != Unchanged {
			inner.dropped = []droppedChange{{earlier: childWas.value}}
		}
		for _, dropped := range inner.dropped {
			dropped.labels = slices.Insert(dropped.labels, 0, label)
			out.dropped = append(out.dropped, dropped)
		}
	}
	out.edits.Remove(children, func(i int) bool { return gone[i] })
}

// wholeItem returns all that is known about an array item. Its position proves nothing, so its
// members are unchanged if the whole item is, and otherwise unverified.
func (d *decider) wholeItem(item osb.Value, was earlier) earlier {
	if d.compare(item, was, nil) == Unchanged {
		return earlier{verdict: Unchanged}
	}
	return earlier{}
}
