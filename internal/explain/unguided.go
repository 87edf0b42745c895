package explain

import (
	"slices"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/schema"
)

// IsUnguided reports whether neither a schema nor a rule says which of a plan's parameters are provision-only.
func IsUnguided(policy *filter.Policy, service *schema.Service, plan *schema.Plan) bool {
	guides := func(rule filter.Rule) bool { return len(rule.ProvisionOnly) > 0 && rule.Matches(service, plan) }
	return !plan.JudgesUpdates() && !slices.ContainsFunc(policy.Rules, guides)
}

// CountUnguided counts the plans of which IsUnguided holds, and all plans.
func CountUnguided(catalog *schema.Catalog, policy *filter.Policy) (unguided, all int) {
	for _, service := range catalog.Services {
		for _, plan := range service.Plans {
			all++
			if IsUnguided(policy, service, plan) {
				unguided++
			}
		}
	}
	return unguided, all
}
