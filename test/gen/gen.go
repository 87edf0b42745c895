// Package gen generates JSON and JSON Schemas for property tests.
package gen

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var seed = sync.OnceFunc(func() {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "20", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if !given[name] {
			_ = flag.Set(name, value)
		}
	}
})

// Check runs a property with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	seed()
	rapid.Check(t, property)
}

// Object is free-form JSON.
type Object = map[string]any

// Names are few, so that schemas and values often meet.
var Names = []string{"a", "b", "c", "é\"/"}

// Pick draws one of the choices.
func Pick[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

// Value draws JSON that nests at most depth levels.
func Value(t *rapid.T, depth int) any {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth == 0 || kind == 0:
		return Pick[any](t, nil, true, "x", "y", `}],"{`, json.Number("1"), json.Number("2.50"), json.Number("12345678901234567890123"))
	case kind == 1:
		return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) any { return Value(t, depth-1) }), 0, 2).Draw(t, "items")
	}
	return Members(t, depth)
}

// Members draws an object.
func Members(t *rapid.T, depth int) Object {
	return some(t, func() any { return Value(t, depth-1) })
}

func some(t *rapid.T, value func() any) Object {
	object := Object{}
	for _, name := range Names {
		if rapid.Bool().Draw(t, name) {
			object[name] = value()
		}
	}
	return object
}

// Spell writes a value with members in any order and whitespace anywhere.
func Spell(t *rapid.T, value any) string {
	space := func() string { return Pick(t, "", "", " ", "\r\n\t") }
	var parts []string
	switch value := value.(type) {
	case Object:
		for _, name := range rapid.Permutation(slices.Sorted(maps.Keys(value))).Draw(t, "order") {
			parts = append(parts, space()+Spell(t, name)+space()+":"+space()+Spell(t, value[name])+space())
		}
		return "{" + strings.Join(parts, ",") + space() + "}"
	case []any:
		for _, item := range value {
			parts = append(parts, space()+Spell(t, item)+space())
		}
		return "[" + strings.Join(parts, ",") + "]"
	case string:
		if value == "a" {
			return Pick(t, `"a"`, `"\u0061"`)
		}
	}
	text, _ := json.Marshal(value)
	return string(text)
}

// Schema draws a whole schema of any supported draft, with references that do not loop.
func Schema(t *rapid.T) Object {
	uri := Pick(t, "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-06/schema#", "http://json-schema.org/draft-07/schema#",
		"https://json-schema.org/draft/2019-09/schema", "https://json-schema.org/draft/2020-12/schema")
	s := schemas{t: t, booleans: !strings.Contains(uri, "04")}
	shared := s.object(1)
	s.refs = true
	root := s.object(2)
	root["$schema"], root["definitions"] = uri, Object{"d/1": shared}
	return root
}

type schemas struct {
	t              *rapid.T
	booleans, refs bool
}

func (s schemas) any(depth int) any {
	if depth == 0 || rapid.IntRange(0, 3).Draw(s.t, "leaf") == 0 {
		leaves := []any{Object{}, Object{}, Object{"not": Object{}}, Object{"enum": []any{"x"}}, Object{"additionalProperties": false}}
		if s.booleans {
			leaves = append(leaves, true, false)
		}
		return Pick(s.t, leaves...)
	}
	return s.object(depth)
}

func (s schemas) object(depth int) Object {
	sub := func() any { return s.any(depth - 1) }
	schema := Object{"properties": some(s.t, sub)}
	for range rapid.IntRange(0, 3).Draw(s.t, "keywords") {
		switch keyword := Pick(s.t, "additionalProperties", "additionalProperties", "unevaluatedProperties", "patternProperties", "allOf", "anyOf",
			"oneOf", "if", "items", "$ref", "not", "required", "dependencies", "dependentSchemas"); keyword {
		case "additionalProperties", "unevaluatedProperties":
			schema[keyword] = Pick(s.t, false, false, sub())
		case "patternProperties":
			schema[keyword] = Object{Pick(s.t, "^[ab]$", "c"): sub()}
		case "allOf", "anyOf", "oneOf":
			schema[keyword] = []any{sub(), sub()}
		case "if":
			schema["if"], schema["then"], schema[Pick(s.t, "else", "then")] = sub(), sub(), sub()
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
		id := "p" + string(rune('1'+i/2))
		plans = append(plans, Object{"id": id, "name": id + "-name", "schemas": Object{"service_instance": instance}})
	}
	text, err := json.Marshal(Object{"services": []any{Object{"id": "s", "name": "s-name", "plans": plans}}})
	if err != nil {
		panic(err)
	}
	return text
}

// Text is the compact JSON of a value.
func Text(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Decode reads JSON and keeps the spelling of numbers. It returns nil for anything else.
func Decode(text []byte) any {
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	var value any
	if !json.Valid(text) || decoder.Decode(&value) != nil {
		return nil
	}
	return value
}
