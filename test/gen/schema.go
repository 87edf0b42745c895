package gen

import (
	"encoding/json"
	"strconv"
	"strings"

	"pgregory.net/rapid"
)

// Schema draws a whole schema of any supported draft, with references that do not loop.
func Schema(t *rapid.T) Object {
	uri := Pick(t, "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-06/schema#", "http://json-schema.org/draft-07/schema#",
		"https://json-schema.org/draft/2019-09/schema", "https://json-schema.org/draft/2020-12/schema")
	s := schemas{t: t, booleans: !strings.Contains(uri, "04")}
	shared := s.object(1)
	s.refs = true
	root := s.object(2)
	root["$schema"] = uri
	root["definitions"] = Object{"d/1": shared}
	return root
}

// keywords has additionalProperties twice, since it matters most.
var keywords = []string{
	"additionalProperties", "additionalProperties", "unevaluatedProperties", "patternProperties", "allOf", "anyOf",
	"oneOf", "if", "items", "$ref", "not", "required", "dependencies", "dependentSchemas",
}

type schemas struct {
	t              *rapid.T
	booleans, refs bool
}

func (s schemas) subschema(depth int) any {
	if depth == 0 {
		return s.leaf()
	}
	kind := rapid.IntRange(0, 3).Draw(s.t, "kind")
	if kind == 0 {
		return s.leaf()
	}
	return s.object(depth)
}

func (s schemas) leaf() any {
	leaves := []any{Object{}, Object{}, Object{"not": Object{}}, Object{"enum": []any{"x"}}, Object{"additionalProperties": false}}
	if s.booleans {
		leaves = append(leaves, true, false)
	}
	return Pick(s.t, leaves...)
}

func (s schemas) object(depth int) Object {
	sub := func() any { return s.subschema(depth - 1) }
	schema := Object{"properties": some(s.t, sub)}
	for range rapid.IntRange(0, 3).Draw(s.t, "keywords") {
		keyword := Pick(s.t, keywords...)
		switch keyword {
		case "additionalProperties", "unevaluatedProperties":
			schema[keyword] = Pick(s.t, false, false, sub())
		case "patternProperties":
			schema[keyword] = Object{Pick(s.t, "^[ab]$", "c"): sub()}
		case "allOf", "anyOf", "oneOf":
			schema[keyword] = []any{sub(), sub()}
		case "if":
			last := Pick(s.t, "else", "then")
			schema["if"] = sub()
			schema["then"] = sub()
			schema[last] = sub()
		case "$ref":
			if s.refs {
				schema[keyword] = "#/definitions/d~11"
			}
		case "required":
			schema[keyword] = []any{Pick(s.t, Names...)}
		case "dependencies", "dependentSchemas":
			schema[keyword] = Object{"a": sub()}
		default:
			schema[keyword] = sub()
		}
	}
	return schema
}

// Catalog returns a catalog whose service "s" has a plan for each pair of create and update schemas,
// named "p1", "p2" and so on. A schema is JSON text; "" leaves it out.
func Catalog(schemas ...string) []byte {
	var plans []any
	for i := 0; i < len(schemas); i += 2 {
		instance := Object{}
		for j, name := range []string{"create", "update"} {
			if schemas[i+j] != "" {
				instance[name] = Object{"parameters": json.RawMessage(schemas[i+j])}
			}
		}
		id := "p" + strconv.Itoa(1+i/2)
		plans = append(plans, Object{"id": id, "name": id + "-name", "schemas": Object{"service_instance": instance}})
	}
	text, err := json.Marshal(Object{"services": []any{Object{"id": "s", "name": "s-name", "plans": plans}}})
	if err != nil {
		panic(err)
	}
	return text
}
