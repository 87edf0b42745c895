package sim

import (
	_ "embed"
	"fmt"
	"net/http"
	"reflect"
)

// AzureCatalog is a small catalog in the style of Open Service Broker for Azure.
//
//go:embed azure.json
var AzureCatalog []byte

// Azure is what AzureCatalog offers.
var Azure = Offering{
	Service:   "b43b4bba-5741-4d98-a10b-17dc5cee0175",
	Plan:      "09b398f8-f3c1-49ae-b726-459444e22460",
	OtherPlan: "5807fb83-8065-4d91-a1f7-b4437657cd77",
}

// NewOSBA returns a broker that behaves as Open Service Broker for Azure does.
func NewOSBA(catalog []byte) *Broker { return newBroker(osba{}, catalog) }

type osba struct{}

func validationError(v *violation) answer {
	return failure(http.StatusBadRequest, "ValidationError", fmt.Sprintf("The value provided for %s is invalid: %s", v.path, v.reason))
}

// rejectEnvelope makes the checks that come before the instance is looked up.
func (osba) rejectEnvelope(c *call) (a answer, rejected bool) {
	needsPlan := c.body.Plan != "" || c.Method == http.MethodPut
	switch {
	case !c.allowsAsync():
		return asyncRequired, true
	case c.malformed:
		return badRequest, true
	case c.body.Service == "":
		return failure(http.StatusBadRequest, "ServiceIdRequired", "service_id is missing"), true
	case c.broker.catalog.service(c.body.Service) == nil:
		return failure(http.StatusBadRequest, "InvalidServiceId", "unknown service_id"), true
	case needsPlan && c.requestedPlan() == nil:
		return failure(http.StatusBadRequest, "InvalidPlanId", "unknown plan_id"), true
	}
	return answer{}, false
}

func (o osba) provision(c *call) answer {
	if a, rejected := o.rejectEnvelope(c); rejected {
		return a
	}
	if c.instance != nil {
		return o.provisionAgain(c)
	}
	if v := validate(c.requestedPlan().Schemas.Instance.Create.Parameters, c.body.Parameters, ""); v != nil {
		return validationError(v)
	}
	c.create()
	return c.start(provisioning)
}

func (osba) provisionAgain(c *call) answer {
	i := c.instance
	identical := i.Plan == c.body.Plan && reflect.DeepEqual(Merge(nil, i.Parameters), Merge(nil, c.body.Parameters))
	switch {
	case identical && i.state == succeeded:
		return done
	case identical && i.isBusyWith(provisioning):
		return started(provisioning)
	}
	return conflict
}

func (o osba) update(c *call) answer {
	if a, rejected := o.rejectEnvelope(c); rejected {
		return a
	}
	i := c.instance
	if i == nil {
		return badRequest
	}
	wrongPlan := c.body.Previous.Plan != "" && c.body.Previous.Plan != i.Plan
	if i.Service != c.body.Service || wrongPlan || i.state == failed || i.operation == deprovisioning {
		return conflict
	}

	merged := Merge(i.Parameters, c.body.Parameters)
	current := i.Parameters
	if i.wanted != nil {
		current = i.wanted
	}
	unchanged := reflect.DeepEqual(merged, current)
	switch {
	case unchanged && i.state == succeeded:
		return done // Before any validation, and without saving the plan.
	case unchanged:
		return started(updating)
	case i.wanted != nil:
		return conflict
	}

	if plan := c.broker.catalog.plan(i.Service, i.Plan); plan != nil {
		if v := validate(plan.Schemas.Instance.Update.Parameters, c.body.Parameters, ""); v != nil {
			return validationError(v)
		}
	}
	if c.body.Plan == "" {
		return crash
	}
	had, _ := i.Parameters["storage"].(float64)
	wants, isSet := merged["storage"].(float64)
	if isSet && wants < had {
		return validationError(&violation{"storage", fmt.Sprintf("invalid value: cannot reduce storage from %v to %v", had, wants)})
	}
	i.Plan = c.body.Plan
	i.wanted = merged
	i.Runs++
	return c.start(updating)
}

func (osba) deprovision(c *call) answer {
	switch {
	case c.instance == nil:
		return gone
	case c.instance.isBusyWith(provisioning), c.instance.isBusyWith(updating):
		return conflict
	}
	return c.start(deprovisioning)
}

func (osba) fetch(*call) answer { return notAllowed }

func (osba) rejectPoll(c *call) (a answer, rejected bool) {
	operation := c.URL.Query().Get("operation")
	switch {
	case operation == "":
		return failure(http.StatusBadRequest, "OperationRequired", "operation is missing"), true
	case c.instance == nil && operation != deprovisioning:
		return notFound, true
	case c.instance != nil && c.instance.state != succeeded && c.instance.operation != operation:
		return conflict, true
	}
	return answer{}, false
}

// rebind matches the real broker, which tells absent parameters from the empty ones that it stores.
func (osba) rebind(c *call, stored Object) answer {
	if c.body.Parameters != nil && reflect.DeepEqual(stored, c.body.Parameters) {
		return answer{http.StatusOK, credentials}
	}
	return conflict
}

func (osba) unauthorized() answer { return unauthorized }

func (osba) token(_ *call, operation string) string { return operation }
