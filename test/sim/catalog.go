package sim

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

type catalog struct {
	raw      string
	Services []struct {
		ID    string `json:"id"`
		Plans []plan `json:"plans"`
	} `json:"services"`
}

type plan struct {
	ID      string `json:"id"`
	Schemas struct {
		Instance struct {
			Create, Update struct{ Parameters Object }
		} `json:"service_instance"`
	} `json:"schemas"`
}

func parseCatalog(raw []byte) *catalog {
	c := &catalog{raw: string(raw)}
	_ = json.Unmarshal(raw, c) // Tests also serve broken catalogs.
	return c
}

// find returns the plan, or nil, and whether the service exists.
func (c *catalog) find(serviceID, planID string) (*plan, bool) {
	for _, service := range c.Services {
		if service.ID == serviceID {
			if i := slices.IndexFunc(service.Plans, func(p plan) bool { return p.ID == planID }); i >= 0 {
				return &service.Plans[i], true
			}
			return nil, true
		}
	}
	return nil, false
}

// invalid returns the first path at which value breaks the part of JSON Schema that OSBA's catalog
// uses, and why. Null passes every check.
func invalid(schema Object, value any, path string) (string, string) {
	choices, _ := schema["enum"].([]any)
	branches, _ := schema["oneOf"].([]any)
	for _, branch := range branches {
		fields, _ := branch.(Object)
		more, _ := fields["enum"].([]any)
		choices = append(slices.Clip(choices), more...)
	}
	if value != nil && len(choices) > 0 && !slices.ContainsFunc(choices, func(choice any) bool { return reflect.DeepEqual(choice, value) }) {
		return path, "field value is invalid"
	}
	switch value := value.(type) {
	case []any:
		items, _ := schema["items"].(Object)
		for i, item := range value {
			if at, why := invalid(items, item, fmt.Sprintf("%s[%d]", path, i)); why != "" {
				return at, why
			}
		}
	case Object:
		properties, _ := schema["properties"].(Object)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			at := strings.TrimPrefix(path+"."+name, ".")
			property, declared := properties[name].(Object)
			if !declared && schema["additionalProperties"] == false {
				return at, "unrecognized field"
			}
			if at, why := invalid(property, value[name], at); why != "" {
				return at, why
			}
		}
	}
	return "", ""
}
