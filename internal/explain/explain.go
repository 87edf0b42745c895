package explain

import (
	"errors"
	"slices"
	"strings"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// Report is what an edit would do. It names parameters and never quotes their values.
type Report struct {
	Instance   string `json:"instance,omitzero"`
	Service    string `json:"service"`
	Plan       string `json:"plan"`
	TargetPlan string `json:"target_plan,omitzero"`
	// OK is false if the proxy would refuse the update or the broker's schema would reject it.
	OK bool `json:"ok"`
	// Parameters is what becomes of each in the last try.
	Parameters []filter.Finding   `json:"parameters"`
	Violations []filter.Violation `json:"violations"`
	// Doubts is what cannot be known here, and could make OK wrong.
	Doubts []string `json:"doubts"`
	Notes  []string `json:"notes"`

	// Rejected is the parameters that the broker's rejection names, if one was given.
	Rejected filter.Rejection `json:"-"`
	// Hopeless is true if that error shows that the update can never succeed. BrokerAdvice may say why.
	Hopeless     bool   `json:"-"`
	BrokerAdvice string `json:"-"`
	// PlanProblem says why the plan cannot change as the edit asks. It is among the violations too.
	PlanProblem string `json:"-"`
	// NeedsPlanFilled is true if the update would crash the broker, but for the plan_id that the proxy adds.
	NeedsPlanFilled bool `json:"-"`
}

// Explain follows an update through the proxy: the first try and, if the plan's schema would have
// the broker reject that, the second.
func (b Broker) Explain(edit Edit) (Report, error) { return b.ExplainAfter(edit, nil) }

// ExplainAfter is Explain for an update to which the broker has given an error. answer may be nil.
func (b Broker) ExplainAfter(edit Edit, answer *osb.Answer) (Report, error) {
	report := Report{Service: edit.Before.Service, Plan: edit.Before.Plan}
	description := ""
	if answer != nil {
		description = answer.Reply().Description
	}
	u, err := b.newUpdate(edit, description)
	if errors.Is(err, errOtherService) {
		report.Violations = []filter.Violation{{Path: "service", Reason: err.Error()}}
		return report, nil
	}
	if err != nil {
		return Report{}, err
	}
	if answer != nil {
		report.BrokerAdvice, report.Hopeless = u.profile.Hopeless(u.Request, answer)
	}
	if answer != nil && answer.IsRejection() {
		report.Rejected = u.readRejection(description)
		u.Rejection = &report.Rejected
	}
	decision := filter.Decide(u.Input)
	report.Violations = u.violations(&decision)
	if u.Rejection == nil && decision.Outcome != filter.Refused && len(report.Violations) > 0 {
		first := decision.Paths(filter.Strip)
		u.Rejection = &filter.Rejection{}
		decision = filter.Decide(u.Input)
		report.Violations = u.violations(&decision)
		more := slices.DeleteFunc(decision.Paths(filter.Strip), func(path string) bool { return slices.Contains(first, path) })
		if len(more) > 0 {
			report.Notes = append(report.Notes, "Stripped in a second try, once the broker has rejected the first: "+list(more))
		}
	}
	report.Parameters = u.findings(&decision)
	report.addPlans(u)
	report.NeedsPlanFilled = u.Traits.NeedsPlan && u.Policy.FillPlan && u.Request.PlanID == ""
	report.OK = decision.Outcome != filter.Refused && len(report.Violations) == 0
	report.Notes = append(report.Notes, u.notes()...)
	report.Doubts = u.doubts(&report)
	if b.Observe {
		report.Doubts = append(report.Doubts, "The broker file has mode: observe, so for now the proxy would only log this, and forward everything.")
	}
	return report, nil
}

func list(names []string) string { return strings.Join(names, ", ") + "." }

func (u *update) readRejection(description string) filter.Rejection {
	var keys []string
	if u.edit.Partial {
		keys = slices.Clone(u.edit.Before.Unknown)
	}
	for _, parameter := range u.Request.Parameters {
		if !slices.Contains(keys, parameter.Name) {
			keys = append(keys, parameter.Name)
		}
	}
	return u.profile.Rejection(description, keys)
}

// violations validates what would reach the broker against the current plan, as brokers do. For a
// refused update it checks the other parameters, so that one run shows everything there is to fix.
func (u *update) violations(decision *filter.Decision) []filter.Violation {
	sent, err := osb.ParseRequest(decision.Edits.Apply(u.Request.Body))
	if err != nil || u.plan == nil {
		return nil
	}
	refused := decision.Outcome == filter.Refused
	checked := slices.DeleteFunc(slices.Clone(sent.Parameters), func(v osb.Value) bool {
		return decision.Has(func(f filter.Finding) bool {
			// The proxy may have the proof that is lacking here for a value from a Secret.
			mayBeStripped := f.IsUnchecked() && slices.Contains(u.edit.Before.Unknown, v.Name) && !u.edit.SecretChanged
			return f.Parameter == v.Name && (mayBeStripped || (refused && f.Action != filter.Forward))
		})
	})
	return filter.Violations(u.plan, checked, !u.edit.Partial && len(checked) == len(sent.Parameters))
}

// findings adds the parameters that are plainly forwarded to the decision's own.
func (u *update) findings(decision *filter.Decision) []filter.Finding {
	findings := append(make([]filter.Finding, 0, len(u.Request.Parameters)), decision.Findings...)
	found := map[string]bool{}
	for i, f := range findings {
		found[f.Path] = true
		if f.Action == filter.Forward && f.Change == filter.Unchanged && f.Class != schema.Updatable.String() && u.Rejection == nil {
			findings[i].Reason += "; stripped only if the broker rejects the update"
		}
	}
	for _, parameter := range u.Request.Parameters {
		if !found[parameter.Name] {
			findings = append(findings, filter.Finding{
				Path: parameter.Name, Parameter: parameter.Name, Action: filter.Forward, Class: schema.Updatable.String(),
				Change: filter.Compare(u.Fingerprinter, u.Known, parameter),
			})
		}
	}
	slices.SortFunc(findings, func(a, b filter.Finding) int { return strings.Compare(a.Path, b.Path) })
	return findings
}

func (r *Report) addPlans(u *update) {
	if u.plan == nil {
		return
	}
	r.Service = u.Catalog.Service(u.Request.ServiceID).Name
	r.Plan = u.plan.Name
	if u.target == u.plan {
		return
	}
	r.TargetPlan = u.target.Name
	planAlone := !u.edit.Partial && !slices.ContainsFunc(r.Parameters, mayChange)
	switch {
	case !u.plan.Updateable:
		r.PlanProblem = "the catalog does not mark it plan_updateable"
	case u.profile.Traits().IgnoresLonePlanChange && planAlone:
		r.PlanProblem = "this broker ignores a plan change that comes without a parameter change"
	}
	if r.PlanProblem != "" {
		r.Violations = append(r.Violations, filter.Violation{Path: "plan", Reason: r.PlanProblem})
	}
}

// Paths lists the paths of the parameters that satisfy test.
func (r *Report) Paths(test func(filter.Finding) bool) []string {
	return filter.PathsWhere(r.Parameters, test)
}

// StripsRejected reports whether the proxy strips what the broker's rejection objects to.
func (r *Report) StripsRejected() bool {
	stripped := r.Paths(func(f filter.Finding) bool { return f.Action == filter.Strip })
	if r.Rejected.Unnamed {
		return len(stripped) > 0
	}
	stays := func(name string) bool { return !slices.Contains(stripped, name) }
	return len(r.Rejected.Keys) > 0 && !slices.ContainsFunc(r.Rejected.Keys, stays)
}
