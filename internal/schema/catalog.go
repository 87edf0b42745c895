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

// MaxCatalogBytes is the size above which a catalog counts as unreadable.
const MaxCatalogBytes = 64 << 20

// maxWithdrawn bounds the plans that are kept after they left the catalog.
const maxWithdrawn = 1000

// Catalog is the services of one broker. A nil Catalog has none.
type Catalog struct {
	Services []*Service
	byID     map[string]*Service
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
	rules     func() *planRules
}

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
	for _, s := range *doc.Services {
		service := catalog.add(&Service{ID: s.ID, Name: s.Name, Retrievable: s.Retrievable.Kind() == 't'})
		for _, p := range s.Plans {
			schemas := p.Schemas
			service.add(&Plan{
				ID: p.ID, Name: p.Name,
				Updateable: p.Updateable.Kind() == 't' || p.Updateable.Kind() != 'f' && s.Updateable.Kind() == 't',
				rules:      sync.OnceValue(func() *planRules { return compilePlan(schemas) }),
			})
		}
	}
	return catalog, nil
}

func (c *Catalog) add(s *Service) *Service {
	s.byID = map[string]*Plan{}
	c.Services, c.byID[s.ID] = append(c.Services, s), s
	return s
}

func (s *Service) add(p *Plan) { s.Plans, s.byID[p.ID] = append(s.Plans, p), p }

// KeepWithdrawn adds the plans of an earlier catalog that c lacks. Call it before c is shared.
func (c *Catalog) KeepWithdrawn(earlier *Catalog) {
	if earlier == nil {
		return
	}
	kept := 0
	for _, old := range earlier.Services {
		for _, plan := range old.Plans {
			service := c.Service(old.ID)
			if kept == maxWithdrawn || service.Plan(plan.ID) != nil {
				continue
			}
			if service == nil {
				service = c.add(&Service{ID: old.ID, Name: old.Name, Retrievable: old.Retrievable})
			}
			withdrawn := *plan
			withdrawn.Withdrawn = true
			service.add(&withdrawn)
			kept++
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
