package sim

import (
	"encoding/json"
	"slices"
)

// Offering is a service and two of its plans.
type Offering struct{ Service, Plan, OtherPlan string }

type catalog struct {
	raw      string
	Services []service `json:"services"`
}

type service struct {
	ID    string `json:"id"`
	Plans []plan `json:"plans"`
}

type plan struct {
	ID          string      `json:"id"`
	Maintenance maintenance `json:"maintenance_info"`
	Schemas     struct {
		Instance struct {
			Create, Update struct{ Parameters Object }
		} `json:"service_instance"`
	} `json:"schemas"`
}

type maintenance struct {
	Version string `json:"version"`
}

func parseCatalog(raw []byte) *catalog {
	c := &catalog{raw: string(raw)}
	_ = json.Unmarshal(raw, c) // Tests also serve broken catalogs.
	return c
}

// service returns a service, or nil.
func (c *catalog) service(id string) *service {
	i := slices.IndexFunc(c.Services, func(s service) bool { return s.ID == id })
	if i < 0 {
		return nil
	}
	return &c.Services[i]
}

// plan returns a plan, or nil.
func (c *catalog) plan(serviceID, planID string) *plan {
	s := c.service(serviceID)
	if s == nil {
		return nil
	}
	i := slices.IndexFunc(s.Plans, func(p plan) bool { return p.ID == planID })
	if i < 0 {
		return nil
	}
	return &s.Plans[i]
}
