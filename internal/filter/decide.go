package filter

import (
	"cmp"
	"slices"
	"strconv"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Input is everything that a decision draws on.
type Input struct {
	Request *osb.Request
	// Catalog may be nil; then only the policy's rules apply.
	Catalog *schema.Catalog
	Policy  *Policy
	Printer record.Printer
	// Known is what the record, and the broker if it was asked, say about the instance.
	Known record.State
	// KnownFrom is where Known.Plan came from. Empty means the record.
	KnownFrom PlanSource
	// Differs names top-level parameters that the broker says are not what the instance has.
	Differs []string
	// CorrectPlan makes Known.Plan override previous_values.plan_id, which the broker has contradicted.
	CorrectPlan bool
	// Rejected is true once the broker has answered 400 to this update.
	Rejected bool
	// Unfilled leaves plan_id out after all, because the broker has turned down the one that was filled in.
	Unfilled bool
	// Observe works out After for the request as it came, since that is what will be sent.
	Observe bool
}

// table is the decision table. An empty cell is the policy's to fill.
var table = [...]struct{ same, differs, unverified Action }{
	schema.Forbidden: {Strip, "", ""},
	schema.Omitted:   {Strip, Forward, Forward},
	schema.Narrowed:  {Strip, Forward, Forward},
}

// Decide works out what to do with an update.
func Decide(in Input) Decision {
	r := in.Request
	d := decider{Input: in, service: in.Catalog.Service(r.ServiceID)}
	switch {
	case r.PreviousPlanID != "" && !in.CorrectPlan:
		d.Plan, d.PlanSource = r.PreviousPlanID, FromRequest
	case in.Known.Plan != "":
		d.Plan, d.PlanSource = in.Known.Plan, cmp.Or(in.KnownFrom, FromRecord)
	default:
		d.PlanSource = FromNowhere
	}
	d.movesPlan = r.PlanID != "" && r.PlanID != d.Plan
	d.PlanFilled = r.PlanID == "" && d.Plan != "" && in.Policy.FillPlan && !in.Unfilled
	d.root = d.plans()

	d.members = make([]outcome, len(r.Parameters))
	for i, parameter := range r.Parameters {
		d.members[i] = d.judge(d.root, parameter, position{index: -1}, d.earlier(parameter))
	}
	if d.Has(unverifiedStrip) && !d.Has(refusal) && !d.letsSomethingThrough() {
		d.keepIntact()
	}
	d.edit()
	d.remember()
	return d.Decision
}

func unverifiedStrip(f Finding) bool { return f.Action == Strip && f.Change == Unverified }
func refusal(f Finding) bool         { return f.Action == Refuse }

type decider struct {
	Input
	Decision
	service *schema.Service
	walk    schema.Walk
	root    plans
	members []outcome // One for each top-level parameter.

	typos                 int
	children, nestedBytes int // How much has been looked at inside values.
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

func (d *decider) subject(planID string) subject {
	return subject{d.Request.ServiceID, planID, d.service, d.service.Plan(planID)}
}

func (d *decider) plans() plans {
	ps := plans{hasTarget: d.movesPlan, places: make([]place, 0, 2)}
	if d.Plan == "" && d.service != nil {
		for _, plan := range d.service.Plans {
			ps.places = append(ps.places, d.Policy.root(d.subject(plan.ID)))
		}
	}
	if len(ps.places) == 0 {
		ps.places = append(ps.places, d.Policy.root(d.subject(d.Plan)))
	}
	if ps.hasTarget {
		ps.places = append(ps.places, d.Policy.root(d.subject(d.Request.PlanID)))
	}
	return ps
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
	case !was.value.HasPrint():
		return Unverified
	case d.Printer.Matches(was.value, v.Raw):
		return Unchanged
	}
	return Changed
}

// judge decides for one member or item, and for what lies inside it.
func (d *decider) judge(parent plans, v osb.Value, at position, was earlier) outcome {
	ps := parent.child(&d.walk, v.Name, at.index, make([]place, 0, 2))
	s := ps.standing()
	if at.name = v.Name; !at.inside && s.named {
		at.top = v.Name
	}
	if at.index >= 0 {
		s.class = schema.Updatable // Removing an item would shift the others.
	}
	if s.class == schema.Updatable && !s.nested {
		return outcome{}
	}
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
	gone, path := make([]bool, len(children)), at.path()
	out.empty = len(children) > 0
	for i, child := range children {
		childAt, label := position{inside: true, parent: path, index: -1, top: at.top}, d.Printer.ChildLabel(v, child, i)
		if v.IsArray() {
			childAt.index = i
		}
		childWas := earlier{absent: was.absent}
		if was.value != nil {
			childWas = earlierIn(was.value.Inside, label)
		}
		if out.change.Same() {
			childWas.settled = out.change
		}
		inner := d.judge(ps, child, childAt, childWas)
		gone[i], out.empty = inner.stripped, out.empty && inner.empty
		out.edits = append(out.edits, inner.edits...)
		if inner.stripped || inner.typo || len(inner.notes) > 0 {
			out.notes = append(out.notes, note{label, child, childWas.value, inner})
		}
	}
	out.edits.Remove(children, func(i int) bool { return gone[i] })
}

// letsSomethingThrough reports whether the update still asks for anything once it is stripped.
func (d *decider) letsSomethingThrough() bool {
	if d.movesPlan && d.Plan != "" || d.Request.ChangesMaintenance() {
		return true
	}
	for i, parameter := range d.Request.Parameters {
		if !d.members[i].empty && !d.Printer.Matches(d.Known.Parameters.Find(parameter.Name), parameter.Raw) {
			return true
		}
	}
	return false
}

// keepIntact takes back every strip, so that the user's whole request cannot become a success that did nothing.
func (d *decider) keepIntact() {
	for i := range d.Findings {
		if f := &d.Findings[i]; f.Action == Strip {
			f.Action, f.Reason = Forward, f.Reason+", but stripping would leave an update that does nothing"
		}
	}
	d.forwardAll()
}

func (d *decider) forwardAll() {
	for i, m := range d.members {
		d.members[i] = outcome{change: m.change, typo: m.typo}
	}
}

func (d *decider) edit() {
	if d.Has(refusal) {
		d.Outcome, d.PlanFilled = Refused, false
		return
	}
	r := d.Request
	var envelope osb.Envelope
	d.Edits = make(osb.Edits, 0, 4)
	if kept := d.Edits.Remove(r.Parameters, func(i int) bool { return d.members[i].stripped }); kept == 0 && len(r.Parameters) > 0 {
		d.Edits, envelope.DropParameters = d.Edits[:0], true
	}
	for _, m := range d.members {
		d.Edits = append(d.Edits, m.edits...)
	}
	if d.PlanFilled {
		envelope.PlanID = d.Plan
	}
	if d.PlanFilled && r.PreviousPlanID == "" || d.CorrectPlan && r.PreviousPlanID != d.Plan {
		envelope.PreviousPlanID = d.Plan
	}
	switch {
	case len(d.Edits) > 0 || envelope.DropParameters:
		d.Outcome = Stripped
	case envelope != osb.Envelope{}:
		d.Outcome = Filled
	default:
		d.Outcome = Untouched
	}
	d.Edits.EditEnvelope(r, envelope)
}
