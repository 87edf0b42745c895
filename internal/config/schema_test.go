package config

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"osb-proxy/test/rig"
)

var update = flag.Bool("update", false, "rewrite the JSON Schemas")

type jsonSchema struct {
	Draft       string                 `json:"$schema,omitempty"`
	Ref         string                 `json:"$ref,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        string                 `json:"type,omitempty"`
	Enum        []string               `json:"enum,omitempty"`
	Pattern     string                 `json:"pattern,omitempty"`
	Default     any                    `json:"default,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Required    []string               `json:"required,omitempty"`
	Additional  *bool                  `json:"additionalProperties,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
}

func schemaOf(defaults reflect.Value, tag reflect.StructTag) *jsonSchema {
	s := &jsonSchema{Description: tag.Get("doc"), Type: "string", Enum: choices[tag.Get("yaml")]}
	t := defaults.Type()
	switch {
	case t.Kind() == reflect.Pointer:
		return schemaOf(reflect.Zero(t.Elem()), tag)
	case t.Kind() == reflect.Slice:
		s.Type = "array"
		s.Items = schemaOf(reflect.Zero(t.Elem()), "")
	case t.Kind() == reflect.Struct:
		s.Type = "object"
		s.Additional = new(false)
		s.Properties = map[string]*jsonSchema{}
		for _, field := range fields(t) {
			name := field.Tag.Get("yaml")
			s.Properties[name] = schemaOf(defaults.FieldByIndex(field.Index), field.Tag)
			if field.Tag.Get("required") != "" {
				s.Required = append(s.Required, name)
			}
		}
	case t.Kind() == reflect.Bool:
		s.Type = "boolean"
		s.Default = defaults.Bool()
	case tag.Get("yaml") == "window":
		s.Pattern = `^([0-9.]+(ms|s|m))+$`
	case !defaults.IsZero():
		s.Default = defaults.String()
	}
	return s
}

func keepInStep(t *testing.T, name string, schema any) {
	t.Helper()
	want, err := json.MarshalIndent(schema, "", "  ")
	rig.Must(t, err)
	path := filepath.Join(rig.Root(), name)
	if *update {
		rig.Must(t, os.WriteFile(path, append(want, '\n'), 0o600))
	}
	if got, _ := os.ReadFile(path); strings.TrimSpace(string(got)) != string(want) {
		t.Errorf("%s is out of date; run: go test ./internal/config -update", name)
	}
}

func TestTheJSONSchemaFollowsTheTypes(t *testing.T) {
	schema := schemaOf(reflect.ValueOf(Defaults()), `doc:"An osb-proxy broker file."`)
	schema.Draft = "http://json-schema.org/draft-07/schema#"
	keepInStep(t, "docs/broker.schema.json", schema)
}

func TestTheChartsSchemaFollowsTheTypes(t *testing.T) {
	const name = "charts/osb-proxy/values.schema.json"
	broker := schemaOf(reflect.ValueOf(Defaults()), `doc:"A broker file, less its name and plus its registration."`)
	delete(broker.Properties, "name")
	broker.Required = []string{"url"}
	broker.Properties["mount"].Default = nil
	broker.Properties["registration"] = &jsonSchema{Ref: "#/definitions/registration"}

	text, err := os.ReadFile(filepath.Join(rig.Root(), name))
	rig.Must(t, err)
	var values, definitions map[string]json.RawMessage
	rig.Must(t, json.Unmarshal(text, &values))
	rig.Must(t, json.Unmarshal(values["definitions"], &definitions))
	definitions["broker"], _ = json.Marshal(broker)
	values["definitions"], _ = json.Marshal(definitions)
	keepInStep(t, name, values)
}

func TestTheReferenceListsEveryKeyWithItsDefault(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(rig.Root(), "docs", "configuration.md"))
	rig.Must(t, err)
	var check func(key string, s *jsonSchema)
	check = func(key string, s *jsonSchema) {
		s = cmp.Or(s.Items, s)
		for name, property := range s.Properties {
			check(strings.TrimPrefix(key+"."+name, "."), property)
		}
		want := "`" + key + "` | `" + fmt.Sprint(s.Default) + "`"
		if s.Default == nil {
			want = key[strings.LastIndex(key, ".")+1:] + "`"
		}
		if s.Properties == nil && !strings.Contains(string(page), want) {
			t.Errorf("docs/configuration.md lacks %s", want)
		}
	}
	check("", schemaOf(reflect.ValueOf(Defaults()), ""))
}
