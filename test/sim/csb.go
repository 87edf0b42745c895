package sim

import (
	"encoding/json"
	"net/http"
)

type csb struct{}

func described(status int, description string) answer {
	body, _ := json.Marshal(map[string]string{"description": description})
	return answer{status, string(body)}
}

func (csb) provision(b *Broker, c *call) answer {
	switch plan, _ := b.catalog.find(c.body.Service, c.body.Plan); {
	case c.instance != nil:
		return conflict // Even for an identical request.
	case plan == nil:
		return described(http.StatusBadRequest, "unknown plan")
	case !c.allowsAsync():
		return asyncRequired
	}
	return b.create(c)
}

// update has no check for a no-op or for a run in progress: each accepted request starts one.
func (csb) update(b *Broker, c *call) answer {
	plan, _ := b.catalog.find(c.body.Service, c.body.Plan)
	switch {
	case c.malformed:
		return described(http.StatusUnprocessableEntity, "invalid JSON")
	case c.instance == nil:
		return answer{http.StatusGone, "{}"}
	case plan == nil:
		return described(http.StatusInternalServerError, "plan not found")
	case !c.allowsAsync():
		return asyncRequired
	}
	properties, _ := plan.Schemas.Instance.Create.Parameters["properties"].(Object)
	for name := range c.body.Parameters {
		property, known := properties[name].(Object)
		if !known && properties != nil {
			return described(http.StatusInternalServerError, "additional properties are not allowed: "+name)
		}
		if property["prohibitUpdate"] == true {
			return described(http.StatusBadRequest, "the update could cause re-creation and data loss")
		}
	}
	// Both are stored before the run ends.
	c.instance.Plan, c.instance.Parameters = c.body.Plan, c.merged()
	c.instance.Runs++
	return c.instance.start(updating)
}

func (csb) deprovision(c *call) answer {
	if c.instance == nil {
		return answer{http.StatusGone, "{}"}
	}
	return c.instance.start(deprovisioning)
}

func (csb) fetch(c *call) answer {
	switch hint, version := c.URL.Query().Get("plan_id"), c.Header.Get("X-Broker-Api-Version"); {
	case len(version) < len("2.14") || version < "2.14":
		return described(http.StatusPreconditionFailed, "fetching needs version 2.14")
	case c.instance == nil, hint != "" && hint != c.instance.Plan:
		return answer{http.StatusNotFound, "{}"}
	case c.instance.state == inProgress:
		return described(http.StatusUnprocessableEntity, "ConcurrencyError")
	}
	body, _ := json.Marshal(Object{"service_id": c.instance.Service, "plan_id": c.instance.Plan, "parameters": c.instance.Parameters})
	return answer{http.StatusOK, string(body)}
}

func (csb) poll(*call) (answer, bool) { return answer{}, false }

func (csb) rebind(Object, *call) answer { return conflict }
