package filter

import (
	"cmp"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Input is everything that a decision draws on.
type Input struct {
	Request *osb.Request
	// Catalog may be nil; then only the policy's rules apply.
	Catalog       *schema.Catalog
	Policy        *Policy
	Fingerprinter record.Fingerprinter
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
	scratch := make([]place, 0, len(d.root.places))
	for i, parameter := range r.Parameters {
		ps := d.root.child(&d.walk, parameter.Name, -1, scratch[:0])
		if s := ps.standing(); s.matters() {
			at := position{name: parameter.Name, index: -1}
			if s.named {
				at.top = parameter.Name
			}
			d.members[i] = d.judge(ps, s, parameter, at, d.earlier(parameter))
		}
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

// letsSomethingThrough reports whether the update still asks for anything once it is stripped.
func (d *decider) letsSomethingThrough() bool {
	if d.movesPlan && d.Plan != "" || d.Request.ChangesMaintenance() {
		return true
	}
	for i, parameter := range d.Request.Parameters {
		if !d.members[i].empty && !d.Fingerprinter.Matches(d.Known.Parameters.Find(parameter.Name), parameter.Raw) {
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
