package sim

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// violation is where a value breaks a schema, and why.
type violation struct{ path, reason string }

// validate returns the first violation of the part of JSON Schema that OSBA's catalog uses, or nil.
// Null passes every check.
func validate(schema Object, value any, path string) *violation {
	if value != nil && !admits(choices(schema), value) {
		return &violation{path, "field value is invalid"}
	}
	switch value := value.(type) {
	case []any:
		items, _ := schema["items"].(Object)
		for i, item := range value {
			if v := validate(items, item, fmt.Sprintf("%s[%d]", path, i)); v != nil {
				return v
			}
		}
	case Object:
		properties, _ := schema["properties"].(Object)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			at := strings.TrimPrefix(path+"."+name, ".")
			property, declared := properties[name].(Object)
			if !declared && schema["additionalProperties"] == false {
				return &violation{at, "unrecognized field"}
			}
			if v := validate(property, value[name], at); v != nil {
				return v
			}
		}
	}
	return nil
}

// choices returns the values that a schema lists, under enum or in the branches of oneOf.
func choices(schema Object) []any {
	listed, _ := schema["enum"].([]any)
	branches, _ := schema["oneOf"].([]any)
	for _, branch := range branches {
		fields, _ := branch.(Object)
		listed = slices.Concat(listed, choices(fields))
	}
	return listed
}

func admits(choices []any, value any) bool {
	return len(choices) == 0 || slices.ContainsFunc(choices, func(choice any) bool { return reflect.DeepEqual(choice, value) })
}
