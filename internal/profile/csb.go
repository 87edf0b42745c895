package profile

import (
	"slices"
	"strings"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
)

// cloudServiceBroker is Cloud Foundry's cloud-service-broker. Its ids and names come from whichever
// brokerpaks it serves, so only its errors give it away.
//
// Its GET is 500 for as long as an instance's last operation is a failed one. Only an update ends that,
// which is why Learn takes a 500 for "nothing to learn" and not for a passing fault.
type cloudServiceBroker struct{ generic }

// Parts of its errors. All but the first come with 500.
const (
	csbProhibited  = "may result in service instance re-creation and data loss"
	csbMaintenance = "error deciding update path:"
	csbFixedByPlan = "plan defined properties cannot be changed"
	csbNoPlan      = `plan ID "" could not be found`
)

func (cloudServiceBroker) Name() string   { return "cloud-service-broker" }
func (cloudServiceBroker) Traits() Traits { return Traits{ReportsExactly: true} }

func (cloudServiceBroker) Recognises(c Clues) bool {
	isSaid := func(text string) bool { return strings.Contains(c.Description, text) }
	return slices.ContainsFunc([]string{csbProhibited, csbMaintenance, csbFixedByPlan, csbNoPlan}, isSaid)
}

// Rejection knows that its refusal of a prohibited key names none, and that it merges top-level keys.
func (b cloudServiceBroker) Rejection(description string, keys []string) filter.Rejection {
	if strings.Contains(description, csbProhibited) {
		return filter.Rejection{Unnamed: true}
	}
	return b.generic.Rejection(description, keys)
}

func (b cloudServiceBroker) Hopeless(request *osb.Request, answer *osb.Answer) (string, bool) {
	description := answer.Reply().Description
	switch {
	case strings.Contains(description, csbMaintenance) && !request.NamesMaintenance():
		return needsMaintenance + ": it comes from TERRAFORM_UPGRADES_ENABLED.", true
	case strings.Contains(description, csbNoPlan):
		return "The broker needs the instance's plan, which neither the platform nor the broker has given.", true
	case strings.Contains(description, csbFixedByPlan):
		return "", true
	}
	return b.generic.Hopeless(request, answer)
}
