package config

import (
	"fmt"
	"path"

	"osb-proxy/internal/filter"
)

// RuleKey is the key of the i-th rule.
func RuleKey(i int) string { return fmt.Sprintf("parameters.rules[%d]", i) }

func (r *resolver) policy(f File) filter.Policy {
	r.oneOf("parameters.on_changed", f.Parameters.OnChanged, choices["on_changed"])
	r.oneOf("parameters.on_unverified", f.Parameters.OnUnverified, choices["on_unverified"])
	policy := filter.Policy{
		FillPlan:     f.FillPlanID,
		OnChanged:    filter.Action(f.Parameters.OnChanged),
		OnUnverified: filter.Action(f.Parameters.OnUnverified),
	}
	for i, rule := range f.Parameters.Rules {
		policy.Rules = append(policy.Rules, r.rule(RuleKey(i), rule))
	}
	return policy
}

func (r *resolver) rule(key string, rule Rule) filter.Rule {
	if rule.OnChanged != "" {
		r.oneOf(key+".on_changed", rule.OnChanged, choices["on_changed"])
	}
	return filter.Rule{
		Service:       r.glob(key+".service", rule.Service),
		Plan:          r.glob(key+".plan", rule.Plan),
		OnChanged:     filter.Action(rule.OnChanged),
		ProvisionOnly: r.paths(key+".provision_only", rule.ProvisionOnly, filter.ParsePath),
		Keep:          r.paths(key+".keep", rule.Keep, filter.ParsePattern),
	}
}

func (r *resolver) glob(key, pattern string) string {
	if _, err := path.Match(pattern, ""); err != nil {
		r.problem(key, "not a valid glob")
	}
	return pattern
}

func (r *resolver) paths(key string, texts []string, parse func(string) (filter.Path, error)) []filter.Path {
	paths := make([]filter.Path, len(texts))
	for i, text := range texts {
		parsed, err := parse(text)
		if err != nil {
			r.problem(fmt.Sprintf("%s[%d]", key, i), "%v", err)
		}
		paths[i] = parsed
	}
	return paths
}
