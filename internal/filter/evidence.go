package filter

import (
	"slices"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
)

// Evidence is what has been found out about an instance and its update. The zero value proves nothing.
type Evidence struct {
	// Known is the record, with the gaps that the platform and the broker have filled.
	Known record.State
	// Plan is the current plan, if the cluster or the broker has just named it. PlanSource says which.
	Plan       string
	PlanSource PlanSource
	// RecordUnread is true if there may be a record that Known lacks.
	RecordUnread bool
	// RunningPlan is the plan after an operation that the broker has accepted and may not have finished.
	RunningPlan string
	// PlanRejected is true if the broker has taken a filled-in plan_id for a plan change, and said no.
	PlanRejected bool
	// Differs names the top-level parameters that the broker has proven changed.
	Differs []string
	// Rejection is not nil once the broker has rejected this update.
	Rejection *Rejection
	// Stranger is true if the caller must not learn what the record holds, and so gets no refusal.
	Stranger bool
}

// Rejection is what the broker's no says about the top-level parameters.
type Rejection struct {
	// Keys are those that it names as not allowed in an update.
	Keys []string
	// Unknown is those of Keys that it takes in no update, whatever their value.
	Unknown []string
	// Unnamed is true if it says that some parameter is not allowed, without naming it, and the
	// broker is known to keep whatever an update leaves out.
	Unnamed bool
}

// Change is how a value compares with the one that the instance has.
type Change string

// The results of that comparison.
const (
	Unchanged Change = "unchanged"
	Changed   Change = "changed"
	Added     Change = "added"
	// Defaulted is added, and equals the create schema's default. The instance may have that value or
	// another: operators override defaults, and releases move them.
	Defaulted  Change = "default"
	Unverified Change = "unverified"
)

// Differs reports whether the instance is proven not to have the value.
func (c Change) Differs() bool { return c == Changed || c == Added }

// earlier is what the evidence says about the value that one position had.
type earlier struct {
	value *record.Value
	// absent is true if there is known to have been none.
	absent bool
	// verdict, if set, makes comparing needless.
	verdict Change
}

func earlierIn(set record.Set, label string) earlier {
	value := set.Find(label)
	return earlier{value: value, absent: value == nil && set.Complete}
}

func (e earlier) isUntracked() bool { return e.value != nil && e.value.Certainty == record.Untracked }
func (e earlier) isAssumed() bool   { return e.value != nil && e.value.IsAssumed() }

// inside returns what is known about a child of a value that compared as change.
func (e earlier) inside(label string, change Change) earlier {
	child := earlier{absent: e.absent}
	if e.value != nil {
		child = earlierIn(e.value.Inside, label)
	}
	if change == Unchanged {
		child.verdict = Unchanged
	}
	return child
}

func (d *decider) earlier(parameter osb.Value) earlier {
	e := earlierIn(d.Known.Parameters, parameter.Name)
	if slices.Contains(d.Differs, parameter.Name) && !e.absent {
		e.verdict = Changed
	}
	return e
}

// compare says how v differs from its earlier value. schemaDefault may be nil.
func (d *decider) compare(v osb.Value, was earlier, schemaDefault []byte) Change {
	switch {
	case was.verdict != "":
		return was.verdict
	case was.absent && schemaDefault != nil && osb.Check(v.Raw) == nil && record.SameJSON(schemaDefault, v.Raw):
		return Defaulted
	case was.absent:
		return Added
	case !was.value.HasFingerprint():
		return Unverified
	case was.isAssumed() && d.Policy.OnUnverified != Strip:
		return Unverified
	case d.Fingerprinter.Matches(was.value, v.Raw):
		return Unchanged
	}
	return Changed
}
