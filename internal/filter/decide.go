package filter

import (
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Input is everything that a decision draws on.
type Input struct {
	Request *osb.Request
	// Catalog may be nil; then only the policy's rules and the broker's word apply.
	Catalog       *schema.Catalog
	Policy        *Policy
	Fingerprinter record.Fingerprinter
	Traits        Traits
	Evidence
	// Observe works out Effect for the request as it came, since that is what will be sent.
	Observe bool
}

// Traits is what a decision may assume of the broker. The zero value assumes nothing.
type Traits struct {
	// ChecksPlan: it turns down a wrong previous_values.plan_id, so a stale plan can do no harm.
	ChecksPlan bool
	// NeedsPlan: an update with parameters and no plan_id crashes it.
	NeedsPlan bool
}

// Decide works out what to do with an update.
func Decide(in Input) Decision {
	d := decider{Input: in, service: in.Catalog.Service(in.Request.ServiceID)}
	d.findPlan()
	d.judgeParameters()
	if d.result.Has(isUnverifiedStrip) && !d.result.Has(isRefusal) && !d.letsSomethingThrough() {
		d.takeBackStrips()
	}
	d.edit()
	d.remember()
	return d.result
}

func isUnverifiedStrip(f Finding) bool { return f.Action == Strip && f.Change == Unverified }
func isRefusal(f Finding) bool         { return f.Action == Refuse }

type decider struct {
	Input
	result  Decision
	service *schema.Service
	walk    schema.Walk
	// rulings has one for each top-level parameter.
	rulings []ruling
	// children and nestedBytes count what has been looked at inside values.
	children, nestedBytes int
}

// findPlan settles which plan the instance is on. The record alone counts only where it cannot be
// stale, or where the broker checks it.
func (d *decider) findPlan() {
	recorded := d.service.Plan(d.Known.Plan)
	cannotBeStale := recorded != nil && !recorded.Updateable
	plan, source := "", FromNowhere
	switch {
	case d.Plan != "" && (d.PlanSource == FromProbe || d.Request.PreviousPlanID == ""):
		plan, source = d.Plan, d.PlanSource
	case d.Request.PreviousPlanID != "":
		plan, source = d.Request.PreviousPlanID, FromRequest
	case d.Known.Plan != "" && (cannotBeStale || d.Traits.ChecksPlan):
		plan, source = d.Known.Plan, FromRecord
	}
	// Filling in the plan that a running operation moves away from would move the instance back.
	isBeingLeft := d.RunningPlan != "" && d.RunningPlan != plan
	if isBeingLeft && d.Request.PlanID == "" && !d.Traits.ChecksPlan {
		plan, source = "", FromNowhere
	}
	d.result.Plan = plan
	d.result.PlanSource = source
	d.result.MovesPlan = d.Request.PlanID != "" && d.Request.PlanID != plan
}

// staysOnPlan reports whether the instance is on the plan that its record was made under, and stays there.
func (d *decider) staysOnPlan() bool {
	return !d.result.MovesPlan && (d.result.Plan == "" || d.result.Plan == d.Known.Plan)
}

func (d *decider) subject(planID string) subject {
	return subject{d.Request.ServiceID, planID, d.service, d.service.Plan(planID)}
}

// involvedPlans appends the plans that the instance may be on, and the one that it may move to.
func (d *decider) involvedPlans(roots places) places {
	if d.result.Plan == "" && d.service != nil {
		for _, plan := range d.service.Plans {
			roots = append(roots, d.Policy.root(d.subject(plan.ID)))
		}
	}
	if len(roots) == 0 {
		roots = append(roots, d.Policy.root(d.subject(d.result.Plan)))
	}
	if d.result.MovesPlan {
		roots = append(roots, d.Policy.root(d.subject(d.Request.PlanID)))
	}
	return roots
}

// letsSomethingThrough reports whether the update still asks for anything once it is stripped.
func (d *decider) letsSomethingThrough() bool {
	if (d.result.MovesPlan && d.result.Plan != "") || d.Request.ChangesMaintenance() {
		return true
	}
	for i, parameter := range d.Request.Parameters {
		if !d.rulings[i].stripped && !d.Fingerprinter.Matches(d.Known.Parameters.Find(parameter.Name), parameter.Raw) {
			return true
		}
	}
	return false
}

// takeBackStrips keeps the user's whole request from becoming a success that did nothing.
func (d *decider) takeBackStrips() {
	for i := range d.result.Findings {
		f := &d.result.Findings[i]
		if f.Action == Strip {
			f.Action = Forward
			f.Reason += ", but stripping would leave an update that does nothing"
		}
	}
	d.forwardAll()
}

func (d *decider) forwardAll() {
	for i, r := range d.rulings {
		d.rulings[i] = ruling{change: r.change, typo: r.typo, outright: r.outright}
	}
}

func (d *decider) edit() {
	result := &d.result
	if result.Has(isRefusal) {
		result.Outcome = Refused
		return
	}
	result.Outcome = Untouched
	result.Edits = make(osb.Edits, 0, 4)
	kept := result.Edits.Remove(d.Request.Parameters, func(i int) bool { return d.rulings[i].stripped })
	for _, r := range d.rulings {
		result.Edits = append(result.Edits, r.edits...)
	}
	strips := len(result.Edits)

	var envelope osb.Envelope
	if d.fillsPlan(kept > 0) {
		result.PlanFilled = true
		envelope.PlanID = result.Plan
	}
	previous := d.Request.PreviousPlanID
	if (result.PlanFilled || previous != "") && previous != result.Plan {
		envelope.PreviousPlanID = result.Plan
	}
	result.Edits.EditEnvelope(d.Request, envelope)

	switch {
	case strips > 0:
		result.Outcome = Stripped
	case len(result.Edits) > 0:
		result.Outcome = Filled
	}
}

func (d *decider) fillsPlan(sendsParameters bool) bool {
	if d.Request.PlanID != "" || d.result.Plan == "" || !d.Policy.FillPlan || d.PlanRejected {
		return false
	}
	if d.Rejection == nil || d.service == nil || (d.Traits.NeedsPlan && sendsParameters) {
		return true
	}
	// The broker may have rejected a plan that has left its catalog, and take the update as it came.
	plan := d.service.Plan(d.result.Plan)
	return plan != nil && !plan.Withdrawn
}
