// Package servicecatalog reads the objects of Kubernetes Service Catalog, and says what they prove
// about an instance, why one has failed and how it can be brought back.
package servicecatalog

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/osb"
)

// Instance is the part of a ServiceInstance that matters here, for cluster and namespaced plans alike.
type Instance struct {
	typeMeta
	Metadata Metadata `json:"metadata"`
	Spec     Spec     `json:"spec"`
	Status   Status   `json:"status"`
}

type typeMeta struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Metadata identifies an object and its version.
type Metadata struct {
	Name              string `json:"name"`
	Namespace         string `json:"namespace"`
	UID               string `json:"uid"`
	Generation        int64  `json:"generation"`
	ResourceVersion   string `json:"resourceVersion"`
	DeletionTimestamp string `json:"deletionTimestamp"`
}

// Spec is what the user asks for. It names the class and the plan in one of several ways.
type Spec struct {
	ExternalID     string            `json:"externalID"`
	UpdateRequests int64             `json:"updateRequests"`
	Parameters     jsontext.Value    `json:"parameters"`
	ParametersFrom []ParameterSource `json:"parametersFrom"`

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

// UnmarshalJSONFrom rounds the parameters' numbers to float64, as the controller does before it sends them.
func (s *Spec) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	type asWritten Spec
	err := json.UnmarshalDecode(decoder, (*asWritten)(s))
	_ = s.Parameters.Format(jsontext.CanonicalizeRawInts(true), jsontext.CanonicalizeRawFloats(true)) // It has been parsed, or is absent.
	return err
}

// ParameterSource is a key of a Secret in the instance's namespace. It holds a JSON object of parameters.
type ParameterSource struct {
	Secret struct {
		Name string `json:"name"`
		Key  string `json:"key"`
	} `json:"secretKeyRef"`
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
	OperationStartTime   time.Time   `json:"operationStartTime"`
	AsyncOpInProgress    bool        `json:"asyncOpInProgress"`
	ObservedGeneration   int64       `json:"observedGeneration"`
	ReconciledGeneration int64       `json:"reconciledGeneration"`
	// LastConditionState is set from version 0.3 on.
	LastConditionState string `json:"lastConditionState"`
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
	// Parameters has a placeholder for each value from a Secret. Checksum covers the real values.
	Parameters jsontext.Value `json:"parameters"`
	Checksum   string         `json:"parameterChecksum"`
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
	if !bytes.Contains(p.Parameters, []byte("redacted")) { // Its brackets may be escaped.
		return nil
	}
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
	if !document.IsObject() {
		return nil
	}
	members, _ := document.Children()
	return members
}

// Name is the object's namespace and name.
func (i *Instance) Name() string { return i.Metadata.String() }

// String gives NAMESPACE/NAME, or NAME for an object with no namespace.
func (m Metadata) String() string { return strings.TrimPrefix(m.Namespace+"/"+m.Name, "/") }

// NeverUpdated reports whether the accepted parameters are still those of the provision, and so
// are all that the instance has. After an update they lack whatever was removed from the spec.
func (i *Instance) NeverUpdated() bool {
	// From version 0.3 on, the controller's own write of the references is generation 2.
	provisionedAt := int64(1)
	if i.Status.LastConditionState != "" {
		provisionedAt = 2
	}
	switch i.condition("Ready").Reason {
	case "ProvisionedSuccessfully":
		return true
	case "InstanceUpdatedSuccessfully":
		return false
	}
	return i.Status.ReconciledGeneration == provisionedAt
}

// AwaitsProvision reports whether the controller has seen the object, and the broker has not accepted it.
func (i *Instance) AwaitsProvision() bool {
	return i.Status.Accepted == nil && len(i.Status.Conditions) > 0
}

// IsServiceInstance tells Service Catalog's kind from others, and from its namesakes in other API groups.
func (t typeMeta) IsServiceInstance() bool {
	return t.Kind == "ServiceInstance" && (t.APIVersion == "" || strings.HasPrefix(t.APIVersion, "servicecatalog.k8s.io/"))
}

// compact returns a copy that takes no more memory than it needs.
func compact(value jsontext.Value) jsontext.Value {
	compacted := value.Clone()
	_ = compacted.Compact() // It has been parsed, or is absent.
	return compacted.Clone()
}
