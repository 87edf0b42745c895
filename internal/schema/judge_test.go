package schema

import (
	"encoding/json"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"pgregory.net/rapid"

	"osb-proxy/test/gen"
)

// forbiddenIn returns a path in value that the walk calls forbidden, or "".
func forbiddenIn(w *Walk, place *Parameter, value any) string {
	switch value := value.(type) {
	case gen.Object:
		for name, member := range value {
			child := place.Member(w, name)
			if inner := forbiddenIn(w, child, member); inner != "" || child.Reason == ReasonClosed {
				return "/" + name + inner
			}
		}
	case []any:
		for i, item := range value {
			if inner := forbiddenIn(w, place.Item(w, i), item); inner != "" {
				return "/[]" + inner
			}
		}
	}
	return ""
}

// judge compiles a schema with a validator that the product does not use. It fetches nothing.
func judge(schema string) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource("urn:update", gen.Decode([]byte(schema))); err != nil {
		return nil, err
	}
	return compiler.Compile("urn:update")
}

func TestAForbiddenKeyIsInNoValidUpdate(t *testing.T) {
	valid := 0
	forbidden := 0
	gen.Check(t, func(rt *rapid.T) {
		schema := gen.Text(gen.Schema(rt))
		validator, err := judge(schema)
		if err != nil {
			rt.Fatal(err)
		}
		root := plan(t, "", schema).Root()
		for range 10 {
			update := gen.Members(rt, 2)
			path := forbiddenIn(new(Walk), root, update)
			passes := validator.Validate(update) == nil
			switch {
			case passes && path != "":
				rt.Fatalf("%s is called forbidden, but %s is valid under %s", path, gen.Text(update), schema)
			case passes:
				valid++
			case path != "":
				forbidden++
			}
		}
	})
	if valid < 100 || forbidden < 100 {
		t.Errorf("too few telling cases: %d valid, %d forbidden", valid, forbidden)
	}
}

func FuzzWalk(f *testing.F) {
	f.Add(onlyB, `{"allOf":[{"$ref":"#"},`+onlyA+`]}`, `{"a":{"b":[1]},"b":1}`)
	f.Add(`{"properties":{"a":{"prohibitUpdate":true,"default":1}}}`,
		`{`+d2019+`"unevaluatedProperties":false,"properties":{"a":{"items":`+onlyA+`,"minimum":1}},"patternProperties":{"^c":false}}`, `{"a":[{"a":1}]}`)
	f.Add(``, `{`+d7+`"if":{},"then":`+onlyA+`,"else":{"$ref":"#/then"},"anyOf":[true,`+onlyB+`]}`, `{"a":2}`)
	f.Fuzz(func(t *testing.T, create, update, parameters string) {
		value, isObject := gen.Decode([]byte(parameters)).(gen.Object)
		if !isObject || !json.Valid([]byte(update)) || (create != "" && !json.Valid([]byte(create))) {
			return
		}
		root := plan(t, create, update).Root()
		path := forbiddenIn(new(Walk), root, value)
		for name, member := range value {
			root.Member(new(Walk), name).Violations([]byte(gen.Text(member)))
		}
		if path == "" || hasHugeNumber(value) || hasHugeNumber(gen.Decode([]byte(update))) {
			return
		}
		if validator, err := judge(update); err == nil && validator.Validate(value) == nil {
			t.Fatalf("%s is called forbidden, but the update is valid", path)
		}
	})
}
