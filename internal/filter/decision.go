package filter

import (
	"slices"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
)

// Finding is what was done with one path that is not plainly updatable, and why.
type Finding struct {
	// Path shows a key inside a value as * unless a schema or a rule names it.
	Path   string `json:"path"`
	Action Action `json:"action"`
	// Class is a schema.Class, or ClassRejected.
	Class  string `json:"class"`
	Change Change `json:"value"`
	Reason string `json:"reason"`
	// Parameter is the top-level parameter that Path lies in.
	Parameter string `json:"-"`
	// Name is Parameter if the catalog or a rule names it, and otherwise empty: callers cannot choose it.
	Name string `json:"-"`
	// IsTypo is true if neither the create schema nor the record knows the path.
	IsTypo bool `json:"-"`
}

// ClassRejected is the class of a parameter that is provision-only on the broker's word alone.
const ClassRejected = "rejected"

// IsUnchecked reports whether a provision-only value reaches the broker for want of proof.
func (f Finding) IsUnchecked() bool {
	return f.Action == Forward && f.Change == Unverified && !f.IsTypo
}

// IsForwardedChange reports whether a provision-only value reaches the broker because it is new.
func (f Finding) IsForwardedChange() bool {
	return f.Action == Forward && (f.Change.Differs() || f.Change == Defaulted) && !f.IsTypo
}

// PlanSource says how the current plan is known.
type PlanSource string

// The sources of the current plan.
const (
	FromRequest PlanSource = "previous_values"
	FromCluster PlanSource = "cluster"
	FromFetch   PlanSource = "broker"
	// FromProbe outranks previous_values: the broker has said that it takes no other plan.
	FromProbe   PlanSource = "probe"
	FromRecord  PlanSource = "record"
	FromNowhere PlanSource = "unknown"
)

// Outcome sums a decision up.
type Outcome string

// The outcomes. A stripped update may have had its plan filled in too.
const (
	Untouched Outcome = "untouched"
	Filled    Outcome = "plan_filled"
	Stripped  Outcome = "stripped"
	Refused   Outcome = "refused"
)

// Decision is everything that was concluded about one update.
type Decision struct {
	Outcome Outcome
	// Plan is the plan that the instance is on, or "".
	Plan       string
	PlanSource PlanSource
	// PlanFilled is true if the edits add plan_id.
	PlanFilled bool
	// MovesPlan is true if the update names a plan that is not known to be the current one.
	MovesPlan bool
	Findings  []Finding
	// Edits turn the request's body into the one to send.
	Edits osb.Edits
	// Unproven is the top-level parameters about which more evidence could change the decision.
	Unproven []osb.Value
	// Unnamed is true if parameters count as provision-only because of a rejection that names none.
	Unnamed bool
	// TooDeep is true if a value that had to be read nests deeper than osb.MaxDepth.
	TooDeep bool

	// Effect is what the update does to the record if the broker accepts it.
	Effect record.Change
	// Outright names the forwarded parameters that no plan involved lets an update hold.
	Outright []string
}

// Has reports whether any finding satisfies test.
func (d *Decision) Has(test func(Finding) bool) bool { return slices.ContainsFunc(d.Findings, test) }

// Paths lists the paths that got this action.
func (d *Decision) Paths(action Action) []string {
	return PathsWhere(d.Findings, func(f Finding) bool { return f.Action == action })
}

// PathsWhere lists the paths of the findings that satisfy test.
func PathsWhere(findings []Finding, test func(Finding) bool) []string {
	var paths []string
	for _, f := range findings {
		if test(f) {
			paths = append(paths, f.Path)
		}
	}
	return paths
}
