// Package explain says what an edit would do, by running the proxy's own filter on the update that
// a platform would send for it.
package explain

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/profile"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Broker is what the proxy knows of a broker.
type Broker struct {
	// Catalog may be nil; then only the rules and the broker's own words apply.
	Catalog *schema.Catalog
	Policy  *filter.Policy
	// Profile is its name in the broker file. Empty is auto.
	Profile string
	Observe bool
}

// Edit is a change to an instance. Services and plans are names or ids, and may be empty where
// they stay, or where the catalog leaves only one choice.
type Edit struct {
	Before record.Claim

	Service, Plan string
	Parameters    jsontext.Value
	// Partial is true if there are more parameters, in a Secret.
	Partial bool
	// SecretChanged is true if the one value in Before.Unknown is known to have changed.
	SecretChanged bool
	// Declarative is true for Service Catalog, which sends the plan and the parameters only if they change.
	Declarative bool

	// Record, if there is one, outranks Before. Fingerprinter is the one that it was made with.
	Record        record.State
	Fingerprinter record.Fingerprinter
}

// Decide returns the proxy's decision for the first try of the update.
func (b Broker) Decide(edit Edit) (filter.Decision, error) {
	u, err := b.newUpdate(edit, "")
	if err != nil {
		return filter.Decision{}, err
	}
	return filter.Decide(u.Input), nil
}

// update is an edit as the proxy would get it.
type update struct {
	filter.Input
	edit    Edit
	profile profile.Profile
	// earlier is the members of edit.Before.Parameters.
	earlier []osb.Value
	// plan and target are nil without a catalog.
	plan, target *schema.Plan
	// resendsNothing is true if the platform leaves the parameters out, since they are the same.
	resendsNothing bool
}

// Without a record, fingerprints live only as long as one call, so their key need not be secret.
var throwaway = record.NewKey(nil).For("")

// errOtherService is an edit that no broker takes.
var errOtherService = errors.New("an instance cannot move to another service")

// newUpdate takes the description of any error that the broker has given, which may tell its kind.
func (b Broker) newUpdate(edit Edit, description string) (*update, error) {
	u := &update{edit: edit}
	before := edit.Before
	document, _ := osb.Document(before.Parameters) // What cannot be read has no members.
	u.earlier, _ = document.Children()
	targetID := cmp.Or(edit.Plan, before.Plan)
	if b.Catalog != nil {
		service, err := u.findPlans(b.Catalog)
		if err != nil {
			return nil, err
		}
		before.Service = service.ID
		before.Plan = u.plan.ID
		targetID = u.target.ID
	}
	u.profile = profile.Select(cmp.Or(b.Profile, profile.Auto), profile.Clues{ServiceID: before.Service, Description: description})
	u.Input = filter.Input{Catalog: b.Catalog, Policy: b.Policy, Traits: u.profile.Traits().Traits}
	u.Fingerprinter = cmp.Or(edit.Fingerprinter, throwaway)
	claimed := before.State(u.Fingerprinter)
	u.Known = edit.Record.Fill(edit.Record.Admit(claimed))

	body := requestBody{Service: before.Service, Plan: targetID, Parameters: edit.Parameters}
	body.Previous.Plan = before.Plan
	if edit.Declarative && targetID == before.Plan {
		body.Plan = ""
	}
	var err error
	u.Request, err = body.parse()
	if err == nil && edit.Declarative && !edit.Partial && u.holdsOnly(claimed) {
		u.resendsNothing = true
		body.Parameters = nil
		u.Request, err = body.parse()
	}
	return u, err
}

// holdsOnly reports whether the request has exactly the parameters of a state.
func (u *update) holdsOnly(state record.State) bool {
	for _, parameter := range u.Request.Parameters {
		if !u.Fingerprinter.Matches(state.Parameters.Find(parameter.Name), parameter.Raw) {
			return false
		}
	}
	return len(u.Request.Parameters) == len(state.Parameters.Values)
}

func (u *update) findPlans(catalog *schema.Catalog) (*schema.Service, error) {
	service, err := findService(catalog, u.edit.Before.Service)
	if err != nil {
		return nil, err
	}
	u.plan, err = findPlan(service, u.edit.Before.Plan)
	if err != nil {
		return nil, err
	}
	if wanted := u.edit.Service; wanted != "" && wanted != service.ID && wanted != service.Name {
		return nil, errOtherService
	}
	u.target, err = findPlan(service, cmp.Or(u.edit.Plan, u.plan.ID))
	return service, err
}

func findService(catalog *schema.Catalog, name string) (*schema.Service, error) {
	if name == "" && len(catalog.Services) == 1 {
		return catalog.Services[0], nil
	}
	if name == "" {
		return nil, errors.New("no service is named; pass --service")
	}
	if service := catalog.FindService(name); service != nil {
		return service, nil
	}
	return nil, fmt.Errorf("the catalog has no service %q; osb-proxy plans lists those it has", name)
}

func findPlan(service *schema.Service, name string) (*schema.Plan, error) {
	if name == "" && len(service.Plans) == 1 {
		return service.Plans[0], nil
	}
	if plan := service.FindPlan(name); plan != nil && name != "" {
		return plan, nil
	}
	var names []string
	for _, plan := range service.Plans {
		names = append(names, plan.Name)
	}
	if name == "" {
		return nil, fmt.Errorf("no plan is named; pass --plan with one of: %s", strings.Join(names, ", "))
	}
	return nil, fmt.Errorf("service %s has no plan %q; it has: %s", service.Name, name, strings.Join(names, ", "))
}

type requestBody struct {
	Service  string `json:"service_id"`
	Plan     string `json:"plan_id,omitzero"`
	Previous struct {
		Plan string `json:"plan_id"`
	} `json:"previous_values"`
	Parameters jsontext.Value `json:"parameters,omitzero"`
}

func (b requestBody) parse() (*osb.Request, error) {
	body, err := json.Marshal(b)
	if err != nil || len(body) > osb.MaxBodyBytes {
		return nil, fmt.Errorf("the parameters are not JSON of up to %d MiB", osb.MaxBodyBytes>>20)
	}
	request, err := osb.ParseRequest(body)
	if err != nil {
		return nil, fmt.Errorf("the parameters cannot be used: %w", err)
	}
	return request, nil
}
