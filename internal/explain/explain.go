// Package explain says what an edit would do, by running the proxy's own filter on the update that
// a platform would send for it.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Side is an instance before or after an edit.
type Side struct {
	// Service and Plan are names or ids. Either may be empty if the catalog leaves only one choice.
	Service, Plan string
	Parameters    jsontext.Value
	// Unknown names the parameters whose values are placeholders.
	Unknown []string
	// Partial is true if there are more parameters, in a Secret.
	Partial bool
	// Declarative is true for Service Catalog, which sends parameters only if they have changed.
	Declarative bool
}

// Report is what an edit would do. It names parameters and never quotes their values.
type Report struct {
	Instance   string `json:"instance,omitzero"`
	Service    string `json:"service"`
	Plan       string `json:"plan"`
	TargetPlan string `json:"target_plan,omitzero"`
	// OK is false if the proxy would refuse the update or the broker's schema would reject it.
	OK         bool               `json:"ok"`
	Parameters []filter.Finding   `json:"parameters"`
	Violations []filter.Violation `json:"violations"`
	Notes      []string           `json:"notes"`
}

// The prints live only as long as one call, so their key need not be secret.
var fingerprinter = record.NewKey(nil).For("")

// Edit explains the update that turns before into after.
func Edit(catalog *schema.Catalog, policy *filter.Policy, before, after Side) (Report, error) {
	service, plan, err := find(catalog, before.Service, before.Plan)
	if err != nil {
		return Report{}, err
	}
	afterService, target, err := find(catalog, cmp.Or(after.Service, service.ID), cmp.Or(after.Plan, plan.ID))
	if err != nil {
		return Report{}, err
	}
	report := Report{Service: service.Name, Plan: plan.Name}
	if afterService != service {
		report.Violations = []filter.Violation{{Path: "service", Reason: "an instance cannot move to another service"}}
		return report, nil
	}
	old, err := request(service, plan, plan, before.Parameters)
	if err != nil {
		return Report{}, err
	}
	update, err := request(service, plan, target, after.Parameters)
	if err != nil {
		return Report{}, err
	}
	known := state(old, before)
	if after.Declarative && !after.Partial && known.Parameters.Equal(state(update, after).Parameters) {
		report.Notes = append(report.Notes, "The parameters are the same, so Service Catalog sends none.")
		update, _ = request(service, plan, target, nil)
	}
	decision := filter.Decide(filter.Input{Request: update, Catalog: catalog, Policy: policy, Fingerprinter: fingerprinter, Evidence: filter.Evidence{Known: known}})
	report.list(update, &decision, known)
	report.check(plan, update, &decision, !after.Partial)
	if target != plan {
		if report.TargetPlan = target.Name; !plan.Updateable {
			report.Violations = append(report.Violations, filter.Violation{Path: "plan", Reason: "the catalog does not mark it plan_updateable"})
		}
	}
	report.notes(old, update, before, after)
	for _, problem := range plan.Problems() {
		report.Notes = append(report.Notes, "Not understood, so not checked: "+problem+".")
	}
	report.OK = decision.Outcome != filter.Refused && len(report.Violations) == 0
	return report, nil
}

func find(catalog *schema.Catalog, serviceName, planName string) (*schema.Service, *schema.Plan, error) {
	service := catalog.FindService(serviceName)
	switch {
	case serviceName == "" && len(catalog.Services) == 1:
		service = catalog.Services[0]
	case serviceName == "":
		return nil, nil, errors.New("no service is named; pass --service")
	case service == nil:
		return nil, nil, fmt.Errorf("the catalog has no service %q; osb-proxy plans lists those it has", serviceName)
	}
	plan := service.FindPlan(planName)
	if planName == "" && len(service.Plans) == 1 {
		plan = service.Plans[0]
	}
	if plan != nil {
		return service, plan, nil
	}
	var names []string
	for _, p := range service.Plans {
		names = append(names, p.Name)
	}
	if planName == "" {
		return nil, nil, fmt.Errorf("no plan is named; pass --plan with one of: %s", strings.Join(names, ", "))
	}
	return nil, nil, fmt.Errorf("service %s has no plan %q; it has: %s", service.Name, planName, strings.Join(names, ", "))
}

func request(service *schema.Service, from, to *schema.Plan, parameters jsontext.Value) (*osb.Request, error) {
	body, err := json.Marshal(struct {
		Service    string            `json:"service_id"`
		Plan       string            `json:"plan_id"`
		Previous   map[string]string `json:"previous_values"`
		Parameters jsontext.Value    `json:"parameters,omitzero"`
	}{service.ID, to.ID, map[string]string{"plan_id": from.ID}, parameters})
	if err != nil || len(body) > osb.MaxBodyBytes {
		return nil, errors.New("the parameters are not JSON of up to 4 MiB")
	}
	parsed, err := osb.ParseRequest(body)
	if err != nil {
		return nil, fmt.Errorf("the parameters cannot be used: %w", err)
	}
	return parsed, nil
}

func state(r *osb.Request, side Side) record.State {
	set := record.Snapshot{Fingerprinter: fingerprinter, Complete: !side.Partial}.Of(r.Parameters)
	return record.State{Plan: r.PlanID, Parameters: set.WithUnknown(side.Unknown)}
}

// list adds the parameters that are plainly forwarded to the decision's findings.
func (r *Report) list(update *osb.Request, decision *filter.Decision, known record.State) {
	r.Parameters = slices.Clone(decision.Findings)
	found := map[string]bool{}
	for _, f := range decision.Findings {
		found[f.Path] = true
	}
	for _, parameter := range update.Parameters {
		if !found[parameter.Name] {
			r.Parameters = append(r.Parameters, filter.Finding{
				Path: parameter.Name, Action: filter.Forward, Class: schema.Updatable.String(),
				Change: filter.Compare(fingerprinter, known, parameter),
			})
		}
	}
	slices.SortFunc(r.Parameters, func(a, b filter.Finding) int { return strings.Compare(a.Path, b.Path) })
}

// check validates what would reach the broker against the current plan, as brokers do. For a refused
// update it checks the other parameters, so that one run shows everything there is to fix.
func (r *Report) check(plan *schema.Plan, update *osb.Request, decision *filter.Decision, complete bool) {
	sent, err := osb.ParseRequest(decision.Edits.Apply(nil, update.Body))
	if err != nil {
		return
	}
	parameters := sent.Parameters
	if decision.Outcome == filter.Refused {
		complete = false
		parameters = slices.DeleteFunc(parameters, func(v osb.Value) bool {
			return decision.Has(func(f filter.Finding) bool {
				return f.Action != filter.Forward && (f.Name == v.Name || f.Path == v.Name)
			})
		})
	}
	r.Violations = filter.Violations(plan, parameters, complete)
}

func (r *Report) notes(old, update *osb.Request, before, after Side) {
	if after.Partial {
		r.Notes = append(r.Notes, "Parameters from parametersFrom are not in the manifest, and were not checked.")
	}
	sent := map[string]bool{}
	for _, parameter := range update.Parameters {
		sent[parameter.Name] = true
	}
	var removed []string
	for _, parameter := range old.Parameters {
		if !sent[parameter.Name] && !slices.Contains(before.Unknown, parameter.Name) {
			removed = append(removed, parameter.Name)
		}
	}
	if len(removed) > 0 && len(sent) > 0 {
		r.Notes = append(r.Notes, "Left out, which most brokers take to mean that the value stays: "+strings.Join(removed, ", ")+".")
	}
}
