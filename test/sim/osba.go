package sim

import (
	"fmt"
	"net/http"
	"reflect"
)

type osba struct{}

var (
	badRequest = answer{http.StatusBadRequest, "{}"}
	conflict   = answer{http.StatusConflict, "{}"}
	done       = answer{http.StatusOK, "{}"}
)

func validationError(path, why string) answer {
	return failure(http.StatusBadRequest, "ValidationError", fmt.Sprintf("The value provided for %s is invalid: %s", path, why))
}

// checkEnvelope makes the checks that come before the instance is looked up.
func (osba) checkEnvelope(b *Broker, c *call) (answer, bool) {
	plan, serviceKnown := b.catalog.find(c.body.Service, c.body.Plan)
	switch {
	case !c.allowsAsync():
		return asyncRequired, false
	case c.malformed:
		return badRequest, false
	case c.body.Service == "":
		return failure(http.StatusBadRequest, "ServiceIdRequired", "service_id is missing"), false
	case !serviceKnown:
		return failure(http.StatusBadRequest, "InvalidServiceId", "unknown service_id"), false
	case plan == nil && (c.body.Plan != "" || c.Method == http.MethodPut):
		return failure(http.StatusBadRequest, "InvalidPlanId", "unknown plan_id"), false
	}
	return answer{}, true
}

func (o osba) provision(b *Broker, c *call) answer {
	if a, ok := o.checkEnvelope(b, c); !ok {
		return a
	}
	if i := c.instance; i != nil {
		switch {
		case i.Plan != c.body.Plan || len(i.Parameters) != len(c.body.Parameters) || !reflect.DeepEqual(i.Parameters, c.merged()):
		case i.state == succeeded:
			return done
		case i.state == inProgress && i.operation == provisioning:
			return started(provisioning)
		}
		return conflict
	}
	plan, _ := b.catalog.find(c.body.Service, c.body.Plan)
	if path, why := invalid(plan.Schemas.Instance.Create.Parameters, c.body.Parameters, ""); why != "" {
		return validationError(path, why)
	}
	return b.create(c)
}

func (o osba) update(b *Broker, c *call) answer {
	if a, ok := o.checkEnvelope(b, c); !ok {
		return a
	}
	i := c.instance
	switch {
	case i == nil:
		return badRequest
	case i.Service != c.body.Service, c.body.Previous.Plan != "" && c.body.Previous.Plan != i.Plan,
		i.state == "failed", i.operation == deprovisioning:
		return conflict
	}
	merged, current := c.merged(), i.Parameters
	if i.wanted != nil {
		current = i.wanted
	}
	switch same := reflect.DeepEqual(merged, current); {
	case same && i.state == succeeded:
		return done // Before any validation, and without saving the plan.
	case same:
		return started(updating)
	case i.wanted != nil:
		return conflict
	}
	if plan, _ := b.catalog.find(i.Service, i.Plan); plan != nil {
		if path, why := invalid(plan.Schemas.Instance.Update.Parameters, c.body.Parameters, ""); why != "" {
			return validationError(path, why)
		}
	}
	if c.body.Plan == "" {
		return crash
	}
	had, _ := i.Parameters["storage"].(float64)
	if wants, ok := merged["storage"].(float64); ok && wants < had {
		return validationError("storage", fmt.Sprintf("invalid value: cannot reduce storage from %v to %v", had, wants))
	}
	i.Plan, i.wanted = c.body.Plan, merged
	i.Runs++
	return i.start(updating)
}

func (osba) deprovision(c *call) answer {
	switch i := c.instance; {
	case i == nil:
		return answer{http.StatusGone, "{}"}
	case i.state == inProgress && i.operation != deprovisioning:
		return conflict
	}
	return c.instance.start(deprovisioning)
}

func (osba) fetch(*call) answer { return answer{http.StatusMethodNotAllowed, ""} }

func (osba) poll(c *call) (answer, bool) {
	switch operation := c.URL.Query().Get("operation"); {
	case operation == "":
		return failure(http.StatusBadRequest, "OperationRequired", "operation is missing"), true
	case c.instance == nil && operation != deprovisioning:
		return answer{http.StatusNotFound, "{}"}, true
	case c.instance != nil && c.instance.state != succeeded && c.instance.operation != operation:
		return conflict, true
	}
	return answer{}, false
}

// rebind matches the real broker, which tells absent parameters from the empty ones that it stores.
func (osba) rebind(stored Object, c *call) answer {
	if c.body.Parameters != nil && reflect.DeepEqual(stored, c.body.Parameters) {
		return answer{http.StatusOK, credentials}
	}
	return conflict
}
