package explain

import (
	"slices"
	"strconv"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// doubts lists what the proxy or the broker may know, and the input does not show.
func (u *update) doubts(r *Report) []string {
	var doubts []string
	unchecked := r.Paths(lacksProof)
	if len(unchecked) > 0 {
		doubts = append(doubts, "The input does not show the earlier value of these provision-only parameters, "+
			"which the proxy strips only if its record or the broker proves them unchanged: "+list(unchecked))
	}
	if !r.OK {
		return doubts
	}
	if u.edit.Partial {
		doubts = append(doubts, "Parameters from parametersFrom are not in the input, and were not checked.")
	}
	if doubt := u.doubtAboutBroker(r); doubt != "" {
		doubts = append(doubts, doubt)
	}
	if lowered := u.lowered(r); len(lowered) > 0 {
		doubts = append(doubts, "Brokers often refuse to lower a size, which no schema shows. The edit lowers: "+list(lowered))
	}
	if u.plan != nil {
		for _, problem := range u.plan.Problems() {
			doubts = append(doubts, "Not understood, so not checked: "+problem+".")
		}
	}
	return doubts
}

// doubtAboutBroker covers the forwarded values of which the schemas do not say that the broker takes them.
func (u *update) doubtAboutBroker(r *Report) string {
	if u.plan.JudgesUpdates() {
		changed := r.Paths(func(f filter.Finding) bool { return f.IsForwardedChange() && isProvisionOnly(f) })
		if len(changed) == 0 {
			return ""
		}
		return "The broker may reject or ignore a new value of: " + list(changed)
	}
	if changed := r.Paths(mayChange); len(changed) > 0 {
		return "No update schema is at hand, so only the broker can say whether it takes a new value of: " + list(changed)
	}
	forwarded := r.Paths(func(f filter.Finding) bool { return f.Action == filter.Forward })
	if len(forwarded) > 0 && u.Rejection == nil {
		return "No update schema is at hand, so only the broker can say whether it takes: " + list(forwarded)
	}
	return ""
}

// lowered lists the forwarded numbers that are below their earlier value or, with none, the schema's default.
// Brokers often refuse that for a size, as OSBA does for storage, and no schema can say so.
func (u *update) lowered(r *Report) []string {
	changed := r.Paths(mayChange)
	var names []string
	for _, parameter := range u.Request.Parameters {
		now, err := strconv.ParseFloat(string(parameter.Raw), 64)
		if err != nil || !slices.Contains(changed, parameter.Name) {
			continue
		}
		earlier := u.plan.Root().Member(new(schema.Walk), parameter.Name).Default
		if i := slices.IndexFunc(u.earlier, func(v osb.Value) bool { return v.Name == parameter.Name }); i >= 0 {
			earlier = u.earlier[i].Raw
		}
		if was, err := strconv.ParseFloat(string(earlier), 64); err == nil && now < was {
			names = append(names, parameter.Name)
		}
	}
	return names
}

func mayChange(f filter.Finding) bool {
	return f.Action == filter.Forward && f.Change != filter.Unchanged
}

func lacksProof(f filter.Finding) bool {
	return isProvisionOnly(f) && (f.IsUnchecked() || f.Change == filter.Defaulted)
}

func isProvisionOnly(f filter.Finding) bool { return f.Class != schema.Updatable.String() }

func (u *update) notes() []string {
	if u.resendsNothing {
		return []string{"The parameters are the same, so Service Catalog sends none."}
	}
	var removed []string
	sent := map[string]bool{}
	for _, parameter := range u.Request.Parameters {
		sent[parameter.Name] = true
	}
	for _, parameter := range u.earlier {
		if !sent[parameter.Name] && !slices.Contains(u.edit.Before.Unknown, parameter.Name) {
			removed = append(removed, parameter.Name)
		}
	}
	if len(removed) == 0 {
		return nil
	}
	return []string{"Left out, which most brokers take to mean that the value stays: " + list(removed)}
}
