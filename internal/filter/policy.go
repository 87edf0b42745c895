// Package filter decides what happens to each parameter of an update, from the plan's rules, the
// operator's policy and the evidence about the instance. It has no I/O, clock or logger.
package filter

import (
	"path"
	"slices"

	"osb-proxy/internal/schema"
)

// Action is what is done with a parameter.
type Action string

// The actions.
const (
	Forward Action = "forward"
	Strip   Action = "strip"
	Refuse  Action = "refuse"
)

// Policy is the operator's choices for one broker.
type Policy struct {
	FillPlan     bool
	OnChanged    Action
	OnUnverified Action
	Rules        []Rule
}

// DefaultPolicy removes only what is proven unchanged.
func DefaultPolicy() Policy { return Policy{FillPlan: true, OnChanged: Refuse, OnUnverified: Forward} }

// Rule adds to, or overrides, what the schemas of some plans say.
type Rule struct {
	// Service and Plan are globs for a name or an id. Empty matches all.
	Service, Plan string
	ProvisionOnly []Path
	Keep          []Path
	// OnChanged, unless it is empty, overrides the policy's for ProvisionOnly or, if that is empty, for these plans.
	OnChanged Action
}

// subject is a plan to decide for. Its catalog entries are nil if the catalog lacks them.
type subject struct {
	serviceID, planID string
	service           *schema.Service
	plan              *schema.Plan
}

func (r *Rule) matchesService(s subject) bool {
	return glob(r.Service, s.serviceID) || (s.service != nil && glob(r.Service, s.service.Name))
}

// Matches reports whether the rule's globs match a plan of the catalog.
func (r *Rule) Matches(service *schema.Service, plan *schema.Plan) bool {
	return r.matches(subject{service.ID, plan.ID, service, plan})
}

func (r *Rule) matches(s subject) bool {
	return r.matchesService(s) && (glob(r.Plan, s.planID) || (s.plan != nil && glob(r.Plan, s.plan.Name)))
}

func glob(pattern, text string) bool {
	matched, _ := path.Match(pattern, text) // Patterns are checked when they are loaded.
	return matched || pattern == "" || pattern == "*" || pattern == text
}

// plans returns the catalog's plans that the rule matches.
func (r *Rule) plans(catalog *schema.Catalog) []*schema.Plan {
	var plans []*schema.Plan
	for _, service := range catalog.Services {
		for _, plan := range service.Plans {
			if r.Matches(service, plan) {
				plans = append(plans, plan)
			}
		}
	}
	return plans
}

// UnmatchedRules returns the indexes of the rules that match no plan in any of the catalogs.
func (p *Policy) UnmatchedRules(catalogs ...*schema.Catalog) []int {
	var unmatched []int
	for i := range p.Rules {
		if !slices.ContainsFunc(catalogs, func(c *schema.Catalog) bool { return len(p.Rules[i].plans(c)) > 0 }) {
			unmatched = append(unmatched, i)
		}
	}
	return unmatched
}

// UnknownPath is a path of a rule that the schemas of the rule's plans do not know.
type UnknownPath struct {
	Rule int
	// List is "provision_only" or "keep", and Index the path's place in it.
	List  string
	Index int
}

// UnknownPaths finds paths that are likely misspelt. Where a plan declares no names, any path may be right.
func (p *Policy) UnknownPaths(catalog *schema.Catalog) []UnknownPath {
	var unknown []UnknownPath
	for i, rule := range p.Rules {
		plans := rule.plans(catalog)
		check := func(list string, paths []Path) {
			for j, path := range paths {
				knows := func(plan *schema.Plan) bool { return path.mayExistAt(plan.Root()) }
				if len(plans) > 0 && !slices.ContainsFunc(plans, knows) {
					unknown = append(unknown, UnknownPath{i, list, j})
				}
			}
		}
		check("provision_only", rule.ProvisionOnly)
		check("keep", rule.Keep)
	}
	return unknown
}
