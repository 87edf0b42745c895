package filter

import (
	"slices"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// Listing is the class of one parameter of a plan.
type Listing struct {
	Path   string `json:"path"`
	Class  string `json:"class"`
	Reason string `json:"reason,omitzero"`
	// ProvisionOnly is true if no update should carry it, whatever its value.
	ProvisionOnly bool `json:"provision_only"`
}

// Describe lists the top-level parameters that a plan's schemas or the rules name, and the
// provision-only members inside them.
func Describe(policy *Policy, service *schema.Service, plan *schema.Plan) []Listing {
	l := lister{listings: []Listing{}}
	l.list(policy.root(subject{service.ID, plan.ID, service, plan}), "", 0)
	return l.listings
}

// Schemas can refer to themselves, so the listing of what is nested has to stop somewhere.
const (
	maxListedDepth  = 8
	maxListedPlaces = 10_000
)

type lister struct {
	listings []Listing
	visited  int
}

func (l *lister) list(at place, prefix string, depth int) {
	l.visited++
	if depth > maxListedDepth || (depth > 0 && l.visited > maxListedPlaces) {
		return
	}
	for _, name := range at.names() {
		child := at.child(new(schema.Walk), name, -1)
		path := name
		if depth > 0 {
			path = prefix + "." + name
		}
		r := places{child}.restriction(true)
		if depth == 0 || r.class != schema.Updatable {
			l.listings = append(l.listings, Listing{path, r.class.String(), r.reason, r.class >= schema.Omitted})
		}
		if r.class < schema.Omitted && r.nested {
			l.list(child, path, depth+1)
		}
	}
	item := at.child(new(schema.Walk), "", 0)
	if depth > 0 && (places{item}).restriction(true).nested {
		l.list(item, prefix+"[]", depth+1)
	}
}

// Violation is a way in which an update fails the plan's update schema.
type Violation struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

var forbiddingKeyword = map[string]string{schema.ReasonClosed: "additionalProperties", schema.ReasonMarked: "prohibitUpdate"}

// Violations checks the parameters that would reach the broker against a plan's update schema.
// complete says that no other parameters come with them.
func Violations(plan *schema.Plan, parameters []osb.Value, complete bool) []Violation {
	var walk schema.Walk
	violations := []Violation{}
	for _, parameter := range parameters {
		p := plan.Root().Member(&walk, parameter.Name)
		if p.Class == schema.Forbidden {
			violations = append(violations, Violation{parameter.Name, p.Reason + " (" + forbiddingKeyword[p.Reason] + ")"})
			continue
		}
		for _, reason := range p.Violations(parameter.Raw) {
			violations = append(violations, Violation{parameter.Name, reason})
		}
	}
	for _, name := range plan.Root().RequiredNames() {
		if complete && len(parameters) > 0 && !slices.ContainsFunc(parameters, func(v osb.Value) bool { return v.Name == name }) {
			violations = append(violations, Violation{name, reasonRequired})
		}
	}
	return violations
}

// Compare says how a top-level parameter compares with what is known about the instance.
func Compare(fingerprinter record.Fingerprinter, known record.State, parameter osb.Value) Change {
	d := decider{Input: Input{Policy: new(DefaultPolicy()), Fingerprinter: fingerprinter, Evidence: Evidence{Known: known}}}
	return d.compare(parameter, d.earlier(parameter), nil)
}
