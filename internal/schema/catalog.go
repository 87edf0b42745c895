// Package schema turns a broker's catalog into immutable rules that say, for each plan, which
// parameters no update can carry. It does no I/O. In doubt, a parameter counts as updatable.
package schema

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxCatalogBytes is the size above which a catalog counts as unreadable.
	MaxCatalogBytes = 8 << 20
	// MaxWeight bounds what is kept of one catalog. Compiled, schemas take some twenty times their size.
	MaxWeight = 1 << 20
	// entryWeight is what a service or a plan counts for, besides its names and schemas.
	entryWeight = 16
)

// Catalog is the services of one broker. A nil Catalog has none.
type Catalog struct {
	Services []*Service
	// Weight is about the bytes of its ids, names and distinct schemas.
	Weight int
	byID   map[string]*Service
}

// Service is one offering.
type Service struct {
	ID, Name string
	// Retrievable is true if the broker answers a GET for an instance.
	Retrievable bool
	// Plans includes the withdrawn ones, on which instances may live on.
	Plans []*Plan
	byID  map[string]*Plan
}

// Plan is one plan of a service. Its schemas are compiled on first use, so a bad one affects no other.
type Plan struct {
	ID, Name string
	// Updateable is true if the catalog says that instances can leave this plan.
	Updateable bool
	// Withdrawn is true if it has left the catalog.
	Withdrawn bool
	// schemas may be shared with other plans.
	schemas *schemas
}

type schemas struct {
	size  int
	rules func() *planRules
}

var unreadSchemas = &schemas{rules: sync.OnceValue(func() *planRules {
	rules := compilePlan(nil)
	rules.problems = []string{"the catalog has over 1 MiB of distinct schemas, so this plan's were not read"}
	return rules
})}

type catalogJSON struct {
	Services *[]struct {
		ID          string         `json:"id"`
		Name        string         `json:"name"`
		Retrievable jsontext.Value `json:"instances_retrievable"`
		Updateable  jsontext.Value `json:"plan_updateable"`
		Plans       []struct {
			ID         string         `json:"id"`
			Name       string         `json:"name"`
			Updateable jsontext.Value `json:"plan_updateable"`
			Schemas    jsontext.Value `json:"schemas"`
		} `json:"plans"`
	} `json:"services"`
}

// Parse reads the answer to GET /v2/catalog. It does not keep data.
func Parse(data []byte) (*Catalog, error) {
	var doc catalogJSON
	if err := json.Unmarshal(data, &doc, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			return nil, fmt.Errorf("not a catalog: the JSON is invalid or cut short at byte %d", syntax.ByteOffset)
		}
		return nil, errors.New("not a catalog: expected an object with a list of services, each with a list of plans")
	}
	if doc.Services == nil {
		return nil, errors.New(`not a catalog: it has no "services" list`)
	}
	catalog := &Catalog{byID: map[string]*Service{}}
	distinct := map[string]*schemas{}
	for _, s := range *doc.Services {
		service := catalog.addService(&Service{ID: s.ID, Name: s.Name, Retrievable: s.Retrievable.Kind() == 't'})
		for _, p := range s.Plans {
			updateable := p.Updateable.Kind() == 't' || (p.Updateable.Kind() != 'f' && s.Updateable.Kind() == 't')
			catalog.addPlan(service, &Plan{ID: p.ID, Name: p.Name, Updateable: updateable, schemas: catalog.keep(p.Schemas, distinct)})
		}
	}
	if catalog.Weight > 2*MaxWeight {
		return nil, errors.New("the catalog has too many services and plans")
	}
	return catalog, nil
}

// keep returns a plan's schemas, shared with any plan that has the same.
func (c *Catalog) keep(raw jsontext.Value, distinct map[string]*schemas) *schemas {
	_ = raw.Compact(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) // It is valid or absent.
	if same, ok := distinct[string(raw)]; ok {
		return same
	}
	if c.Weight+len(raw) > MaxWeight {
		return unreadSchemas
	}
	text := string(raw)
	c.Weight += len(text)
	distinct[text] = &schemas{len(text), sync.OnceValue(func() *planRules { return compilePlan([]byte(text)) })}
	return distinct[text]
}

func (c *Catalog) addService(s *Service) *Service {
	s.byID = map[string]*Plan{}
	c.Services = append(c.Services, s)
	c.byID[s.ID] = s
	c.Weight += entryWeight + len(s.ID) + len(s.Name)
	return s
}

func (c *Catalog) addPlan(s *Service, p *Plan) {
	s.Plans = append(s.Plans, p)
	s.byID[p.ID] = p
	c.Weight += entryWeight + len(p.ID) + len(p.Name)
}

// KeepWithdrawn adds the plans of an earlier catalog that c lacks, as far as MaxWeight allows.
// Call it before c is shared.
func (c *Catalog) KeepWithdrawn(earlier *Catalog) {
	if earlier == nil {
		return
	}
	for _, old := range earlier.Services {
		for _, plan := range old.Plans {
			service := c.Service(old.ID)
			if service.Plan(plan.ID) != nil || c.Weight+plan.schemas.size > MaxWeight {
				continue
			}
			if service == nil {
				service = c.addService(&Service{ID: old.ID, Name: old.Name, Retrievable: old.Retrievable})
			}
			withdrawn := *plan
			withdrawn.Withdrawn = true
			c.addPlan(service, &withdrawn)
			c.Weight += plan.schemas.size
		}
	}
}

// Service returns the service with this id, or nil.
func (c *Catalog) Service(id string) *Service {
	if c == nil {
		return nil
	}
	return c.byID[id]
}

// Plan returns the plan with this id, or nil. s may be nil.
func (s *Service) Plan(id string) *Plan {
	if s == nil {
		return nil
	}
	return s.byID[id]
}

// FindService returns the service with this id or name, or nil.
func (c *Catalog) FindService(idOrName string) *Service {
	if i := slices.IndexFunc(c.Services, func(s *Service) bool { return s.ID == idOrName || s.Name == idOrName }); i >= 0 {
		return c.Services[i]
	}
	return nil
}

// FindPlan returns the plan with this id or name, or nil.
func (s *Service) FindPlan(idOrName string) *Plan {
	if i := slices.IndexFunc(s.Plans, func(p *Plan) bool { return p.ID == idOrName || p.Name == idOrName }); i >= 0 {
		return s.Plans[i]
	}
	return nil
}

// PlanName returns the name that users know a plan by or, failing that, its id. s may be nil.
func (s *Service) PlanName(id string) string {
	if plan := s.Plan(id); plan != nil && plan.Name != "" {
		return plan.Name
	}
	return id
}
