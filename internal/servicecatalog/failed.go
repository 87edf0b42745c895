package servicecatalog

import (
	"slices"
	"strings"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/profile"
)

var proxyCodes = []string{
	filter.CodeChanged, profile.CodeInstanceFailed, profile.CodePlanUnknown, profile.CodePlanMismatch, profile.CodePlanChangeIgnored,
}

func (a answer) isFromProxy() bool { return slices.Contains(proxyCodes, a.code) }

const (
	sendAgain = "Send the update again:"
	goBack    = "Go back to what the broker last accepted:"
)

// failedUpdate diagnoses an update that Service Catalog has given up on.
func (e examination) failedUpdate() Diagnosis {
	switch {
	case e.answer.code == profile.CodeInstanceFailed:
		return Diagnosis{
			RetryFixes: No,
			Cause:      "an earlier operation failed at the broker, which takes no update after that",
			Advice:     "Create a new instance and move the data, or ask the broker's operator to reset this one's state.",
		}
	case e.answer.code == profile.CodePlanMismatch:
		return Diagnosis{
			RetryFixes: No,
			Cause:      "the broker has the instance on another plan than the spec",
			Advice:     "Set the plan back to the one that kubectl describe names.",
		}
	case e.answer.code == profile.CodePlanChangeIgnored:
		return e.goBack("the broker ignores the change " + e.planChange() + " unless a parameter changes with it")
	case e.answer.code == profile.CodePlanUnknown:
		return e.worthATry("the proxy could not learn the instance's plan", "It needs a record: run osb-proxy adopt first.")
	case e.reason == "ReconciliationRetryTimeout":
		return e.worthATry("Service Catalog gave up after its retries ran out", "The broker may be back by now.")
	case e.afterAccepting:
		return Diagnosis{
			RetryFixes: Unknown,
			Cause:      "the update failed after the broker had accepted it",
			Doubts:     []string{"Only the broker knows why. OSBA takes no update after this, not even a revert."},
			Advice:     seeTheLog + " " + goBack,
			Command:    e.instance.revertCommand(),
		}
	case e.answer.status == 0:
		return e.worthATry("not known", "The instance's message does not hold an answer of the broker's; see kubectl describe.")
	}
	return e.rejectedUpdate()
}

// worthATry is for a retry that does no harm, and may help.
func (e examination) worthATry(cause string, doubts ...string) Diagnosis {
	d := Diagnosis{RetryFixes: Unknown, Cause: cause, Doubts: doubts, Advice: sendAgain, Command: e.instance.retryCommand(), NeedsAttach: true}
	if revert := e.instance.revertCommand(); revert != d.Command {
		d.Fallback = revert
	}
	return d
}

// rejectedUpdate runs the proxy's filter on the edit, with the broker's rejection as evidence.
func (e examination) rejectedUpdate() Diagnosis {
	edit := e.edit()
	report, err := e.Broker.ExplainAfter(edit, e.answer.asSent())
	if err != nil {
		return e.worthATry("the update was rejected", notChecked(err))
	}
	if report.BrokerAdvice != "" {
		return Diagnosis{RetryFixes: No, Cause: "the broker takes no update of this instance", Advice: report.BrokerAdvice}
	}
	if report.PlanProblem != "" {
		return e.goBack("the change " + e.planChange() + " cannot be made: " + report.PlanProblem)
	}
	if faults := e.faultsIn(&report); len(faults.names) > 0 {
		return e.putBack(faults)
	}
	if e.answer.code == filter.CodeChanged {
		return e.refusedOnOtherEvidence(edit)
	}
	stripped := report.Paths(func(f filter.Finding) bool { return f.Action == filter.Strip })
	hidden := slices.DeleteFunc(slices.Clone(report.Rejected.Keys), func(name string) bool { return !slices.Contains(edit.Before.Unknown, name) })
	switch {
	case len(hidden) > 0:
		return e.rejectedSecret(hidden, edit)
	case report.StripsRejected():
		return e.rescuable(&report)
	case len(stripped) > 0 || len(report.Doubts) > 0:
		doubt := "Its rejection does not name a parameter that the proxy would strip."
		if e.instance.changesPlan() {
			return e.worthATry("the broker rejected the change "+e.planChange()+", or a parameter with it", doubt)
		}
		return e.worthATry("the broker rejected the update for a reason of its own; see kubectl describe", doubt)
	case e.instance.changesPlan():
		return e.goBack("the broker turned down the change " + e.planChange())
	}
	return e.goBack("the broker rejected the update for a reason of its own; see kubectl describe")
}

func (e examination) goBack(cause string) Diagnosis {
	d := Diagnosis{RetryFixes: No, Cause: cause, Advice: goBack, Command: e.instance.revertCommand()}
	if len(e.instance.Spec.ParametersFrom) > 0 {
		d.Advice = "Undo any change to the Secrets in parametersFrom. " + d.Advice
	}
	return d
}

func (e examination) rescuable(report *explain.Report) Diagnosis {
	cause := "the broker rejected a parameter that the proxy strips"
	if len(report.Rejected.Keys) > 0 {
		cause = "the broker rejected " + strings.Join(report.Rejected.Keys, ", ") + ", which the proxy strips"
	}
	if len(report.Doubts) > 0 || !report.OK {
		return e.worthATry(cause, report.Doubts...)
	}
	return Diagnosis{RetryFixes: Yes, Cause: cause, Advice: sendAgain, Command: e.instance.retryCommand(), NeedsAttach: true}
}

// rejectedSecret is for rejected parameters whose earlier values came from a Secret, and are not proven.
func (e examination) rejectedSecret(names []string, edit explain.Edit) Diagnosis {
	cause := "the broker rejected " + strings.Join(names, ", ") + ", which comes from a Secret"
	const ifChanged = "If a provision-only value in it has changed, put that back first."
	// Service Catalog sends parameters only if some have changed.
	if !edit.Partial || !e.changesInline() {
		return e.worthATry(cause, "The Secret has changed since the broker last accepted it, and its earlier values are not kept. "+ifChanged)
	}
	return e.worthATry(cause, "The Secret was not read (see --read-secrets), so it may have changed. "+ifChanged)
}

// changesInline reports whether the spec's own parameters differ from the accepted ones.
func (e examination) changesInline() bool {
	i := e.instance
	accepted := i.Status.Accepted
	inline := len(Members(accepted.Parameters)) - len(accepted.Redacted())
	return inline != len(Members(i.Spec.Parameters)) || len(ChangedNames(accepted.Parameters, i.Spec.Parameters)) > 0
}

// refusedOnOtherEvidence is for a refusal that the object, with the schemas at hand, does not account for.
func (e examination) refusedOnOtherEvidence(edit explain.Edit) Diagnosis {
	d := e.goBack("the proxy found a provision-only value changed; kubectl describe names it")
	if len(e.instance.Spec.ParametersFrom) > 0 { // A Secret can be mended with no trace in the object.
		d.RetryFixes = Unknown
		d.Doubts = []string{"If that value comes from a Secret, a retry works once the earlier value is back there."}
	}
	switch {
	case e.changesInline():
		return d
	case len(edit.Before.Unknown) > 0 || edit.Partial:
		d.Advice = "Put the earlier value back in the Secret, then send the update again:"
	default:
		d.Advice = "The spec has what the broker last accepted. " + sendAgain
		d.RetryFixes = Unknown
		d.Doubts = []string{"If the proxy's record is wrong, drop it with osb-proxy instances forget."}
	}
	return d
}

// faults are the parameters that keep an update from succeeding, through the proxy or not.
type faults struct {
	// names are top-level.
	names, causes []string
}

func (e examination) faultsIn(report *explain.Report) faults {
	earlier := byName(e.instance.Status.Accepted.Parameters)
	var found faults
	add := func(name, cause string) {
		found.names = append(found.names, name)
		found.causes = append(found.causes, cause)
	}
	for _, f := range report.Parameters {
		rejectedAndSent := f.Action == filter.Forward && slices.Contains(report.Rejected.Keys, f.Path)
		switch {
		case f.IsTypo:
			add(f.Parameter, "the plan has no parameter "+f.Path)
		case f.Action == filter.Refuse && f.Change.Differs():
			add(f.Parameter, "the edit changes "+f.Path+", which can only be set at provisioning")
		case rejectedAndSent && f.Change == filter.Changed:
			add(f.Parameter, "the edit changes "+f.Path+", which the broker does not take in an update")
		case rejectedAndSent && earlier[f.Path].Raw == nil:
			add(f.Parameter, "the edit adds "+f.Path+", which the broker does not take in an update")
		}
	}
	for _, v := range report.Violations {
		if !slices.Contains(found.names, v.Path) {
			add(v.Path, v.Path+" fails the update schema: "+v.Reason)
		}
	}
	return found
}

func (e examination) putBack(f faults) Diagnosis {
	i := e.instance
	steps := i.revertParameters(func(name string) bool { return slices.Contains(f.names, name) })
	d := Diagnosis{
		RetryFixes:  No,
		Cause:       strings.Join(f.causes, "; "),
		Advice:      "Correct that, or undo it and keep the rest of the edit:",
		Command:     i.stepsCommand(steps),
		NeedsAttach: true,
	}
	inline := byName(i.Spec.Parameters)
	inSecret := func(name string) bool { return inline[name].Raw == nil && len(i.Spec.ParametersFrom) > 0 }
	switch {
	case slices.ContainsFunc(f.names, inSecret):
		d.Advice = "Correct what comes from a Secret there, then run:"
	case len(steps) == 0:
		d.Advice = "Correct that in the spec."
		d.Command = ""
	}
	return d
}
