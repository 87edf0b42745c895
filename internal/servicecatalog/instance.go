package servicecatalog

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
)

// Instance is the part of a ServiceInstance that matters here, for cluster and namespaced plans alike.
type Instance struct {
	typeMeta
	Metadata struct {
		Name              string `json:"name"`
		Namespace         string `json:"namespace"`
		DeletionTimestamp string `json:"deletionTimestamp"`
	} `json:"metadata"`
	Spec   Spec   `json:"spec"`
	Status Status `json:"status"`
}

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Spec is what the user asks for.
type Spec struct {
	ExternalID     string           `json:"externalID"`
	UpdateRequests int64            `json:"updateRequests"`
	Parameters     jsontext.Value   `json:"parameters"`
	ParametersFrom []jsontext.Value `json:"parametersFrom"`

	ClusterClassName   string    `json:"clusterServiceClassExternalName"`
	ClusterClassID     string    `json:"clusterServiceClassExternalID"`
	ClusterClassObject string    `json:"clusterServiceClassName"`
	ClusterClassRef    reference `json:"clusterServiceClassRef"`
	ClassName          string    `json:"serviceClassExternalName"`
	ClassID            string    `json:"serviceClassExternalID"`
	ClassObject        string    `json:"serviceClassName"`
	ClassRef           reference `json:"serviceClassRef"`

	planNames
	ClusterPlanObject string `json:"clusterServicePlanName"`
	PlanObject        string `json:"servicePlanName"`
}

type reference struct {
	Name string `json:"name"`
}

type planNames struct {
	ClusterPlanName string `json:"clusterServicePlanExternalName"`
	ClusterPlanID   string `json:"clusterServicePlanExternalID"`
	PlanName        string `json:"servicePlanExternalName"`
	PlanID          string `json:"servicePlanExternalID"`
}

// Status is what the controller has done.
type Status struct {
	Conditions           []Condition `json:"conditions"`
	CurrentOperation     string      `json:"currentOperation"`
	AsyncOpInProgress    bool        `json:"asyncOpInProgress"`
	ReconciledGeneration int64       `json:"reconciledGeneration"`
	// Accepted is the last state that the broker accepted, or nil if it has accepted none.
	Accepted   *Properties `json:"externalProperties"`
	InProgress *Properties `json:"inProgressProperties"`
}

// Condition is Ready or Failed.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Properties is a plan and parameters as they were sent to the broker.
type Properties struct {
	planNames
	Parameters jsontext.Value `json:"parameters"`
}

// ID returns the plan's id. p may be nil.
func (p *Properties) ID() string {
	if p == nil {
		return ""
	}
	return cmp.Or(p.ClusterPlanID, p.PlanID)
}

// Name returns the plan's name.
func (p *Properties) Name() string { return cmp.Or(p.ClusterPlanName, p.PlanName) }

// Redacted lists the parameters that came from a Secret, whose values are therefore not shown.
func (p *Properties) Redacted() []string {
	var names []string
	for _, parameter := range Members(p.Parameters) {
		if isRedacted(parameter) {
			names = append(names, parameter.Name)
		}
	}
	return names
}

func isRedacted(v osb.Value) bool {
	text, _ := v.Text()
	return text == "<redacted>"
}

// Members returns the members of a parameters object. Anything else has none.
func Members(parameters jsontext.Value) []osb.Value {
	document, _ := osb.Document(parameters)
	if members, _ := document.Children(); document.IsObject() {
		return members
	}
	return nil
}

// Name is the object's namespace and name.
func (i *Instance) Name() string {
	return strings.TrimPrefix(i.Metadata.Namespace+"/"+i.Metadata.Name, "/")
}

// ServiceID returns the service's id, or "". Service Catalog names its class objects by it.
func (s *Spec) ServiceID() string {
	return cmp.Or(s.ClusterClassID, s.ClassID, s.ClusterClassRef.Name, s.ClassRef.Name, s.ClusterClassObject, s.ClassObject)
}

// Service returns the service's name or, failing that, its id.
func (s *Spec) Service() string { return cmp.Or(s.ClusterClassName, s.ClassName, s.ServiceID()) }

// Plan returns the plan's name or id, whichever the spec gives.
func (s *Spec) Plan() string {
	_, plan := s.planField()
	return plan
}

func (s *Spec) planField() (field, value string) {
	for _, f := range [][2]string{
		{"clusterServicePlanExternalName", s.ClusterPlanName}, {"clusterServicePlanExternalID", s.ClusterPlanID},
		{"clusterServicePlanName", s.ClusterPlanObject},
		{"servicePlanExternalName", s.PlanName}, {"servicePlanExternalID", s.PlanID}, {"servicePlanName", s.PlanObject},
	} {
		if f[1] != "" {
			return f[0], f[1]
		}
	}
	return "", ""
}

// IsServiceInstance tells Service Catalog's kind from others, and from its namesakes in other API groups.
func (i *Instance) IsServiceInstance() bool {
	return i.Kind == "ServiceInstance" && (i.APIVersion == "" || strings.HasPrefix(i.APIVersion, "servicecatalog.k8s.io/"))
}
