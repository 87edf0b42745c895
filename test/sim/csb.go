package sim

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// Catalogs of cloud-service-broker. With each, the broker prohibits location and resourceGroup in an update.
var (
	// CloudCatalog has the create schemas, which the broker publishes only if its operator asks.
	//
	//go:embed csb.json
	CloudCatalog []byte
	// CloudCatalogAsShipped has no schemas.
	CloudCatalogAsShipped = cloudCatalogWithoutSchemas(nil)
	// CloudCatalogWithUpgrades has no schemas, and each plan has maintenance_info, as when upgrades are on.
	CloudCatalogWithUpgrades = cloudCatalogWithoutSchemas(Object{
		"maintenance_info": Object{"version": CloudVersion, "description": "This upgrade provides support for OpenTofu version: " + CloudVersion + "."},
	})
)

// CloudVersion is the maintenance version of CloudCatalogWithUpgrades.
const CloudVersion = "1.6.0"

// CloudRefusal is how cloud-service-broker describes an update that holds a prohibited key.
const CloudRefusal = "attempt to update parameter that may result in service instance re-creation and data loss"

// Cloud is what the catalogs of cloud-service-broker offer.
var Cloud = Offering{Service: "service-db", Plan: "plan-small", OtherPlan: "plan-large"}

// cloudDefinition is what the broker knows of Cloud, whether or not it publishes it.
var cloudDefinition = parseCatalog(CloudCatalog)

func cloudCatalogWithoutSchemas(planFields Object) []byte {
	var whole struct {
		Services []Object `json:"services"`
	}
	_ = json.Unmarshal(CloudCatalog, &whole) // It is part of this package.
	for _, entry := range whole.Services[0]["plans"].([]any) {
		plan := entry.(Object)
		delete(plan, "schemas")
		maps.Copy(plan, planFields)
	}
	return []byte(encode(whole))
}

// NewCSB returns a broker that behaves as cloud-service-broker does.
func NewCSB(catalog []byte) *Broker { return newBroker(csb{}, catalog) }

type csb struct{}

func (csb) provision(c *call) answer {
	switch {
	case c.requestedPlan() == nil:
		return described(http.StatusBadRequest, "plan-id not in the catalog")
	case !c.allowsAsync():
		return asyncRequired
	case c.instance != nil:
		return conflict // Even for an identical request.
	}
	c.create()
	return c.start(provisioning)
}

// update has no check for a no-op or for a run in progress: each accepted request starts one.
func (b csb) update(c *call) answer {
	switch {
	case c.malformed:
		return described(http.StatusUnprocessableEntity, "invalid JSON")
	case c.body.Service == "":
		return described(http.StatusBadRequest, "service_id missing")
	case c.instance == nil:
		return gone
	case c.requestedPlan() == nil:
		return described(http.StatusInternalServerError, fmt.Sprintf("plan ID %q could not be found", c.body.Plan))
	case !c.allowsAsync():
		return asyncRequired
	}
	if a, rejected := b.rejectParameters(c); rejected {
		return a
	}
	if a, rejected := b.rejectMaintenance(c); rejected {
		return a
	}
	// Both are stored before the run ends, and stay if it fails.
	c.instance.Plan = c.body.Plan
	c.instance.Parameters = Merge(c.instance.Parameters, c.body.Parameters)
	c.instance.Runs++
	return c.start(updating)
}

// inputs returns the parameters that the requested plan declares, or nil if it takes any.
func (csb) inputs(c *call) Object {
	plan := c.requestedPlan()
	unpublished := cloudDefinition.plan(c.body.Service, c.body.Plan)
	if plan.Schemas.Instance.Create.Parameters == nil && unpublished != nil {
		plan = unpublished
	}
	inputs, _ := plan.Schemas.Instance.Create.Parameters["properties"].(Object)
	return inputs
}

// rejectParameters turns down a prohibited key for being present, even with the value that it has.
func (b csb) rejectParameters(c *call) (a answer, rejected bool) {
	inputs := b.inputs(c)
	var unknown []string
	prohibited := false
	for _, name := range slices.Sorted(maps.Keys(c.body.Parameters)) {
		input, known := inputs[name].(Object)
		if inputs != nil && !known {
			unknown = append(unknown, name)
		}
		if input["prohibitUpdate"] == true {
			prohibited = true
		}
	}
	switch {
	case len(unknown) > 0:
		return described(http.StatusInternalServerError, "additional properties are not allowed: "+strings.Join(unknown, ", ")), true
	case prohibited:
		return described(http.StatusBadRequest, CloudRefusal), true
	}
	return answer{}, false
}

// rejectMaintenance wants every update to say which maintenance version it is for, if the plan has
// one, and keeps a change of that version apart from any other change. The real broker answers
// these with 500, where the specification has 422.
func (csb) rejectMaintenance(c *call) (a answer, rejected bool) {
	offered := c.requestedPlan().Maintenance.Version
	requested := c.body.Maintenance.Version
	previous := c.body.Previous.Maintenance.Version
	changesMore := len(c.body.Parameters) > 0 || c.body.Plan != c.body.Previous.Plan
	changesVersion := requested != "" && requested != previous
	dropsVersion := requested == "" && offered == "" && previous != ""
	const prefix = "error deciding update path: "
	mismatch := described(http.StatusInternalServerError, prefix+"passed maintenance_info does not match the catalog maintenance_info")
	switch {
	case requested != "" && requested != offered:
		return mismatch, true
	case changesMore && (changesVersion || dropsVersion):
		return described(http.StatusInternalServerError, prefix+"service instance needs to be upgraded before updating"), true
	case requested == "" && offered != "" && previous != offered:
		return mismatch, true
	}
	return answer{}, false
}

func (csb) deprovision(c *call) answer {
	switch {
	case c.instance == nil:
		return gone
	case c.instance.isBusyWith(provisioning):
		return failure(http.StatusUnprocessableEntity, "ConcurrencyError", "an operation is in progress")
	}
	return c.start(deprovisioning)
}

func (csb) fetch(c *call) answer {
	var minor int
	_, _ = fmt.Sscanf(c.Header.Get("X-Broker-Api-Version"), "2.%d", &minor) // Anything else is too old.
	hint := c.URL.Query().Get("plan_id")
	i := c.instance
	switch {
	case minor < 14:
		return described(http.StatusPreconditionFailed, "fetching an instance needs version 2.14")
	case i == nil, hint != "" && hint != i.Plan, i.isBusyWith(provisioning):
		return described(http.StatusNotFound, "not found")
	case i.state == failed: // Until another operation runs.
		return described(http.StatusInternalServerError, "error polling instance status: the last operation failed")
	case i.isBusyWith(updating):
		return described(http.StatusUnprocessableEntity, "ConcurrencyError")
	}
	return fetched(i, i.Parameters)
}

func (csb) rejectPoll(*call) (a answer, rejected bool) { return answer{}, false }

func (csb) rebind(*call, Object) answer { return conflict }

func (csb) unauthorized() answer { return answer{http.StatusUnauthorized, "Not Authorized\n"} }

// token is the same for every operation on an instance.
func (csb) token(c *call, _ string) string { return "tf:" + c.id + ":" }
