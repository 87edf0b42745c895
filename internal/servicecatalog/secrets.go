package servicecatalog

import (
	"cmp"
	"encoding/json" // As the controller decodes Secrets: its checksums cover numbers after rounding.
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
)

// Secrets holds the keys of Secrets whose values are JSON objects, and so could be parameters.
type Secrets map[secretKey]jsontext.Value

type secretKey struct{ namespace, name, key string }

// find returns a source's parameters, or nil. A manifest may leave the namespace to kubectl, and then
// stands for the Secret that it is about to replace.
func (s Secrets) find(namespace string, source ParameterSource) jsontext.Value {
	if value, found := s[secretKey{"", source.Secret.Name, source.Secret.Key}]; found {
		return value
	}
	return s[secretKey{cmp.Or(namespace, "default"), source.Secret.Name, source.Secret.Key}]
}

// Add takes a Secret, as a manifest or as the API server gives it. One that cannot be read adds nothing.
func (s Secrets) Add(object jsontext.Value) {
	var secret struct {
		Metadata   Metadata          `json:"metadata"`
		Data       map[string][]byte `json:"data"`
		StringData map[string]string `json:"stringData"`
	}
	if err := json.Unmarshal(object, &secret); err != nil {
		return
	}
	add := func(key string, value jsontext.Value) {
		if value.Kind() == '{' {
			s[secretKey{secret.Metadata.Namespace, secret.Metadata.Name, key}] = value
		}
	}
	for key, value := range secret.Data {
		add(key, value)
	}
	for key, value := range secret.StringData {
		add(key, jsontext.Value(value))
	}
}

// Has reports whether a source of an instance in this namespace is among the Secrets.
func (s Secrets) Has(namespace string, source ParameterSource) bool {
	return s.find(namespace, source) != nil
}

// Missing describes the first of an instance's sources that is not among the Secrets, or returns "".
func (s Secrets) Missing(i *Instance) string {
	for _, source := range i.Spec.ParametersFrom {
		if !s.Has(i.Metadata.Namespace, source) {
			secret := Metadata{Namespace: i.Metadata.Namespace, Name: source.Secret.Name}
			return fmt.Sprintf("Secret %s does not exist, or has no JSON object under %q", secret, source.Secret.Key)
		}
	}
	return ""
}

// merge returns the inline parameters together with those of the sources, as the controller would
// send them. It reports false if a source is missing or unreadable, or if a name comes twice.
func (s Secrets) merge(namespace string, sources []ParameterSource, inline jsontext.Value) (jsontext.Value, bool) {
	all := map[string]any{}
	for _, member := range Members(inline) {
		all[member.Name] = json.RawMessage(member.Raw)
	}
	for _, source := range sources {
		var parameters map[string]any
		if err := json.Unmarshal(s.find(namespace, source), &parameters); err != nil {
			return nil, false
		}
		for name, value := range parameters {
			if _, twice := all[name]; twice {
				return nil, false
			}
			all[name] = value
		}
	}
	merged, err := json.Marshal(all)
	return merged, err == nil
}
