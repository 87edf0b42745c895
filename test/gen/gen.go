// Package gen generates JSON and JSON Schemas for property tests.
package gen

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// setDefaults makes runs repeatable, unless flags say otherwise.
var setDefaults = sync.OnceFunc(func() {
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
	setDefaults()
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
	kind := rapid.IntRange(0, 3).Draw(t, "kind")
	switch {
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
		present := rapid.Bool().Draw(t, name)
		if present {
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

// Text is the compact JSON of a value.
func Text(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

// Decode reads JSON and keeps the spelling of numbers. It returns nil for anything else.
func Decode(text []byte) any {
	if !json.Valid(text) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	_ = decoder.Decode(&value) // It is valid.
	return value
}
