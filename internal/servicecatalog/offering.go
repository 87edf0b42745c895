package servicecatalog

import (
	"cmp"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/schema"
)

// Class is a ClusterServiceClass or a ServiceClass.
type Class struct {
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		ID            string `json:"externalID"`
		Name          string `json:"externalName"`
		PlanUpdatable bool   `json:"planUpdatable"`
		ClusterBroker string `json:"clusterServiceBrokerName"`
		Broker        string `json:"serviceBrokerName"`
	} `json:"spec"`
}

// Registration names the class's broker: NAME, or NAMESPACE/NAME for a namespaced one.
func (c *Class) Registration() string {
	return Metadata{Namespace: c.Metadata.Namespace, Name: cmp.Or(c.Spec.ClusterBroker, c.Spec.Broker)}.String()
}

// Plan is a ClusterServicePlan or a ServicePlan.
type Plan struct {
	Metadata Metadata `json:"metadata"`
	Spec     struct {
		ID              string         `json:"externalID"`
		Name            string         `json:"externalName"`
		ClusterClassRef reference      `json:"clusterServiceClassRef"`
		ClassRef        reference      `json:"serviceClassRef"`
		CreateSchema    jsontext.Value `json:"instanceCreateParameterSchema"`
		UpdateSchema    jsontext.Value `json:"instanceUpdateParameterSchema"`
	} `json:"spec"`
}

// ClassName returns the name of the object of the plan's class.
func (p *Plan) ClassName() string { return cmp.Or(p.Spec.ClusterClassRef.Name, p.Spec.ClassRef.Name) }

// NewCatalog returns the part of a broker's catalog that a class and some of its plans were made from.
func NewCatalog(class *Class, plans ...*Plan) (*schema.Catalog, error) {
	type object = map[string]any
	entries := make([]object, len(plans))
	for i, plan := range plans {
		schemas := object{
			"create": object{"parameters": plan.Spec.CreateSchema},
			"update": object{"parameters": plan.Spec.UpdateSchema},
		}
		entries[i] = object{"id": plan.Spec.ID, "name": plan.Spec.Name, "schemas": object{"service_instance": schemas}}
	}
	service := object{"id": class.Spec.ID, "name": class.Spec.Name, "plan_updateable": class.Spec.PlanUpdatable, "plans": entries}
	text, err := json.Marshal(object{"services": []object{service}})
	if err != nil {
		return nil, fmt.Errorf("class %s: %w", class.Metadata, err)
	}
	return schema.Parse(text)
}

// Offering is a class, and a catalog of it and its plans.
type Offering struct {
	Class   *Class
	Catalog *schema.Catalog
}

// Offerings are the classes of one namespace, or the cluster-wide ones.
type Offerings []*Offering

// NewOfferings gives each class its plans.
func NewOfferings(classes []*Class, plans []*Plan) (Offerings, error) {
	byClass := map[string][]*Plan{}
	for _, plan := range plans {
		byClass[plan.ClassName()] = append(byClass[plan.ClassName()], plan)
	}
	offerings := make(Offerings, len(classes))
	for i, class := range classes {
		catalog, err := NewCatalog(class, byClass[class.Metadata.Name]...)
		if err != nil {
			return nil, err
		}
		offerings[i] = &Offering{class, catalog}
	}
	return offerings, nil
}

// Find returns the offering that a spec names, or nil.
func (all Offerings) Find(spec *Spec) *Offering {
	wanted := spec.class()
	for _, offering := range all {
		if wanted.matches(offering.Class.Spec.ID, offering.Class.Spec.Name) {
			return offering
		}
	}
	return nil
}
