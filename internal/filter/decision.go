package filter

import (
	"fmt"
	"slices"
	"strings"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Change is how a value compares with the one that the instance has.
type Change string

// The results of that comparison.
const (
	Unchanged Change = "unchanged"
	// Defaulted was absent at provisioning and equals the create schema's default.
	Defaulted  Change = "default"
	Changed    Change = "changed"
	Added      Change = "added"
	Unverified Change = "unverified"
)

// Same reports whether the instance is known to have the value already.
func (c Change) Same() bool { return c == Unchanged || c == Defaulted }

// Differs reports whether the instance is known not to have the value.
func (c Change) Differs() bool { return c == Changed || c == Added }

// Finding is what was done with one path that is not plainly updatable, and why.
type Finding struct {
	Path   string `json:"path"`
	Action Action `json:"action"`
	Class  string `json:"class"`
	Change Change `json:"value"`
	Reason string `json:"reason"`
	// Name is the top-level parameter, if the catalog or a rule names it. Callers cannot choose it.
	Name string `json:"-"`
}

// PlanSource says how the current plan is known.
type PlanSource string

// The sources, in order of precedence.
const (
	FromRequest PlanSource = "previous_values"
	FromRecord  PlanSource = "record"
	FromFetch   PlanSource = "broker"
	FromProbe   PlanSource = "probe"
	FromNowhere PlanSource = "unknown"
)

// Outcome sums a decision up.
type Outcome string

// The outcomes. Each implies none of the ones after it.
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
	Findings   []Finding
	// Edits turn the request's body into the one to send.
	Edits osb.Edits

	// After is the instance's state if the broker accepts the update.
	After record.State
	// Forwarded names the top-level parameters that reach the broker.
	Forwarded []string
	// Unproven is true if a finding rests on an earlier value that is unknown or only assumed.
	Unproven bool
	// Probeable is the top-level parameters whose earlier value is not proven and which the
	// current plan's own update schema rejects, so that sending them cannot change anything.
	Probeable []osb.Value

	movesPlan bool
}

// MovesPlan reports whether the update may put the instance on another plan.
func (d *Decision) MovesPlan() bool { return d.movesPlan }

// Has reports whether any finding satisfies test.
func (d *Decision) Has(test func(Finding) bool) bool { return slices.ContainsFunc(d.Findings, test) }

// MustBeRecorded reports whether later decisions would go wrong if the update reached the broker
// and the record did not say so.
func (d *Decision) MustBeRecorded() bool {
	return d.movesPlan || d.Has(func(f Finding) bool {
		return f.Action == Forward && f.Change.Differs() && f.Reason != ReasonTypo && f.Class != schema.Narrowed.String()
	})
}

// Paths lists the paths that got this action.
func (d *Decision) Paths(action Action) []string {
	var paths []string
	for _, f := range d.Findings {
		if f.Action == action {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// Refusal is the answer to a refused update. It names paths, never values.
func (d *Decision) Refusal() *osb.Error {
	const maxNamed = 100 // Platforms store the description in the instance's status.
	byChange := map[Change][]string{}
	for _, f := range d.Findings {
		if f.Action == Refuse {
			byChange[f.Change] = append(byChange[f.Change], f.Path)
		}
	}
	text := "The update was not sent to the broker, and the instance is as it was."
	for _, sentence := range []struct {
		change Change
		format string
	}{
		{Changed, " Changed, but can only be set at provisioning: %s. Put the earlier value back and apply again."},
		{Added, " Added, but can only be set at provisioning: %s. Remove it and apply again."},
		{Unverified, " Can only be set at provisioning, and the earlier value is not on record: %s. Remove it and apply again, " +
			"or ask the operator to run osb-proxy adopt."},
	} {
		if paths := byChange[sentence.change]; len(paths) > 0 {
			if more := len(paths) - maxNamed; more > 0 {
				paths = append(paths[:maxNamed], fmt.Sprintf("and %d more", more))
			}
			text += fmt.Sprintf(sentence.format, strings.Join(paths, ", "))
		}
	}
	return osb.Refusal("ProvisionOnlyParameterChanged", text+" To use another value, create a new instance.")
}
