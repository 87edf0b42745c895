package filter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"osb-proxy/internal/osb"
)

// CodeChanged is the error code of an update that changes a provision-only parameter.
const CodeChanged = "ProvisionOnlyParameterChanged"

// Again is how a user of a platform sends an update once more.
func Again(platform osb.Platform) string {
	switch platform {
	case osb.Kubernetes:
		return "apply again"
	case osb.CloudFoundry:
		return "run cf update-service again"
	}
	return "send the update again"
}

// remove is how a user of a platform takes a parameter out of an update.
func remove(platform osb.Platform) string {
	if platform == osb.CloudFoundry {
		return "leave it out of -c"
	}
	return "remove it from the parameters"
}

// list names paths for a description, which platforms store in the instance's status.
func list(paths []string) string {
	const maxNamed = 100
	paths = slices.Compact(paths)
	if more := len(paths) - maxNamed; more > 0 {
		paths = append(paths[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(paths, ", ")
}

func (d *Decision) refused(change Change) []string {
	return PathsWhere(d.Findings, func(f Finding) bool { return f.Action == Refuse && f.Change == change })
}

// Refusal is the answer to a refused update. It names paths, never values.
func (d *Decision) Refusal(platform osb.Platform) *osb.Error {
	text := "The update was not applied, and the instance is as it was."
	if paths := d.refused(Changed); paths != nil {
		text += fmt.Sprintf(" Changed, but can only be set at provisioning: %s. Put the earlier value back and %s.", list(paths), Again(platform))
	}
	if paths := d.refused(Added); paths != nil {
		text += fmt.Sprintf(" Added, but can only be set at provisioning: %s. To go on, %s and %s.", list(paths), remove(platform), Again(platform))
	}
	if paths := d.refused(Unverified); paths != nil {
		text += " " + unchecked(paths, platform, false)
	}
	return osb.Refusal(CodeChanged, text+" To use another value, create a new instance.")
}

// unchecked names each way out for values that there is no proof about.
func unchecked(paths []string, platform osb.Platform, policyApplies bool) string {
	operator := "run osb-proxy adopt"
	if policyApplies {
		operator += " or to set on_unverified: strip, which would drop a real change too"
	}
	return fmt.Sprintf("Could not be checked against the earlier value, which osb-proxy has no proof of: %s. "+
		"If a value is unchanged, %s, or ask the operator to %s. If it has changed, put it back. Then %s.", list(paths), remove(platform), operator, Again(platform))
}

// Advice says what the provision-only values have to do with a rejection that stands. text is empty if
// they have nothing to do with it, and code is CodeChanged or empty.
func (d *Decision) Advice(platform osb.Platform) (code, text string) {
	var sentences []string
	if paths := PathsWhere(d.Findings, Finding.IsForwardedChange); paths != nil {
		code = CodeChanged
		claim := "Changed, but may only be set at provisioning"
		if d.Unnamed {
			claim = "Of these changed parameters, the broker takes at least one only at provisioning"
		}
		sentences = append(sentences, fmt.Sprintf("%s (%s): %s. Put the earlier value back and %s.", claim, code, list(paths), Again(platform)))
	}
	if paths := PathsWhere(d.Findings, Finding.IsUnchecked); paths != nil {
		isOutright := func(f Finding) bool { return f.IsUnchecked() && slices.Contains(d.Outright, f.Path) }
		sentences = append(sentences, unchecked(paths, platform, d.Has(isOutright)))
	}
	return code, strings.Join(sentences, " ")
}

// Invalid returns a way in which the parameters that reach the broker fail the update schema of every
// plan involved, so that sending them again can never work.
func Invalid(in Input, d *Decision) (Violation, bool) {
	service := in.Catalog.Service(in.Request.ServiceID)
	sent, err := osb.ParseRequest(d.Edits.Apply(in.Request.Body))
	if err != nil || service == nil {
		return Violation{}, false
	}
	parameters := osb.OnlyValid(sent.Parameters)
	if in.Stranger { // Which of these were sent depends on the record.
		parameters = slices.DeleteFunc(parameters, func(v osb.Value) bool { return d.Has(func(f Finding) bool { return f.Parameter == v.Name }) })
	}
	var first Violation
	for _, plan := range service.Plans {
		if d.Plan != "" && plan.ID != d.Plan && plan.ID != in.Request.PlanID {
			continue
		}
		violations := Violations(plan, parameters, false)
		if len(violations) == 0 {
			return Violation{}, false
		}
		first = cmp.Or(first, violations[0])
	}
	return first, first != Violation{}
}
