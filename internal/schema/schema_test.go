package schema

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
)

func plan(t testing.TB, create, update string) *Plan {
	t.Helper()
	catalog, err := Parse(gen.Catalog(create, update))
	rig.Must(t, err)
	return catalog.Service("s").Plan("p1")
}

// at follows a path such as a.0.b, where a number is an array index.
func at(p *Plan, w *Walk, path string) *Parameter {
	place := p.Root()
	for name := range strings.SplitSeq(path, ".") {
		if index, err := strconv.Atoi(name); err == nil {
			place = place.Item(w, index)
		} else {
			place = place.Member(w, name)
		}
	}
	return place
}

const (
	d4     = `"$schema":"http://json-schema.org/draft-04/schema#",`
	d6     = `"$schema":"http://json-schema.org/draft-06/schema#",`
	d7     = `"$schema":"http://json-schema.org/draft-07/schema#",`
	d2019  = `"$schema":"https://json-schema.org/draft/2019-09/schema",`
	d2020  = `"$schema":"https://json-schema.org/draft/2020-12/schema",`
	closed = `"additionalProperties":false`
	onlyA  = `{"properties":{"a":{}},` + closed + `}`
	onlyB  = `{"properties":{"b":{}},` + closed + `}`
)

func TestForbidden(t *testing.T) {
	for _, c := range []struct{ name, update, forbidden, admitted string }{
		{"absent", ``, "", "a"},
		{"null", `null`, "", "a"},
		{"empty", `{}`, "", "a"},
		{"closed", onlyA, "b A", "a"},
		{"closed with no properties", `{` + closed + `}`, "a b", ""},
		{"open", `{"properties":{"a":{}},"additionalProperties":{"type":"string"}}`, "", "a b"},
		{"unanchored pattern", `{"patternProperties":{"x-":{}},` + closed + `}`, "a", "ax-b"},
		{"lookahead pattern", `{"patternProperties":{"^(?!a)":{}},` + closed + `}`, "", "a b"},
		{"false", `{` + d6 + `"properties":{"a":false,"b":{"readOnly":true}}}`, "a", "b c"},
		{"false in draft 4", `{` + d4 + `"properties":{"a":false}}`, "", "a"},
		{"not anything", `{` + d4 + `"properties":{"a":{"not":{}},"b":{"not":{"type":"string"}}}}`, "a", "b"},
		{"escaped reference", `{"$ref":"#/definitions/a~1b~0%20","definitions":{"a/b~ ":` + onlyA + `}}`, "b", "a"},
		{"siblings ignored", `{` + d7 + `"$ref":"#/definitions/x","definitions":{"x":{}},` + closed + `}`, "", "a"},
		{"siblings apply", `{` + d2019 + `"$ref":"#/$defs/x","$defs":{"x":{}},` + closed + `}`, "a", ""},
		{"dangling reference", `{"$ref":"#/nowhere"}`, "", "a"},
		{"remote reference", `{"$ref":"other.json#/a"}`, "", "a"},
		{"reference loop", `{"allOf":[{"$ref":"#"},` + onlyA + `]}`, "b", "a"},
		{"pure loop", `{"$ref":"#"}`, "", "a"},
		{"recursion", `{"properties":{"a":{"$ref":"#"}},` + closed + `}`, "b a.a.a.b", "a.a.a"},
		{"allOf sees only siblings", `{"allOf":[` + onlyA + `,{"properties":{"b":{}}}]}`, "b", "a"},
		{"anyOf", `{"anyOf":[` + onlyA + `,` + onlyB + `]}`, "c", "a b"},
		{"oneOf with an open branch", `{"oneOf":[` + onlyA + `,{}]}`, "", "c"},
		{"both outcomes", `{` + d7 + `"if":{},"then":` + onlyA + `,"else":` + onlyB + `}`, "c", "a b"},
		{"missing outcome", `{` + d7 + `"if":{},"then":` + onlyA + `}`, "", "c"},
		{"if before draft 7", `{` + d6 + `"if":{},"then":` + onlyA + `,"else":` + onlyB + `}`, "", "c"},
		{"dependencies and not", `{"dependencies":{"a":` + onlyA + `},"not":{"required":["b"]}}`, "", "b"},
		{"unevaluated", `{` + d2019 + `"unevaluatedProperties":false,"anyOf":[{"properties":{"a":{}}},{}],"if":{"properties":{"b":{}}}}`, "c", "a b"},
		{"unevaluated before 2019", `{` + d7 + `"unevaluatedProperties":false}`, "", "a"},
		{"unevaluated beside a dynamic reference", `{` + d2020 + `"unevaluatedProperties":false,"$dynamicRef":"#x"}`, "", "a"},
		{"propertyNames", `{` + d7 + `"propertyNames":{"enum":["a"]}}`, "", "b"},
		{"nested id", `{` + d7 + `"properties":{"a":{"$id":"urn:x",` + closed + `}}}`, "", "a.b"},
		{"a property called id", `{` + d4 + `"properties":{"a":{"properties":{"id":{}},` + closed + `}}}`, "a.b", "a.id"},
		{"unknown draft", `{"$schema":"urn:mine",` + closed + `}`, "", "a"},
		{"malformed", `{"properties":[],` + closed + `}`, "", "a"},
		{"array items", `{"properties":{"l":{"items":` + onlyA + `}}}`, "l.0.b l.9.b", "l.0.a"},
		{"tuple", `{` + d4 + `"properties":{"l":{"items":[` + onlyA + `]}}}`, "l.0.b", "l.1.b"},
		{"prefixItems", `{` + d2020 + `"properties":{"l":{"prefixItems":[{}],"items":` + onlyA + `}}}`, "l.1.b", "l.0.b"},
		{"nested choice", `{"anyOf":[{"properties":{"o":` + onlyA + `}},{"properties":{"o":` + onlyB + `}}]}`, "o.c", "o.a o.b"},
	} {
		p := plan(t, "", c.update)
		for paths, want := range map[string]bool{c.forbidden: true, c.admitted: false} {
			for path := range strings.FieldsSeq(paths) {
				if got := at(p, new(Walk), path).Class; (got == Forbidden) != want {
					t.Errorf("%s: %s is %v", c.name, path, got)
				}
			}
		}
	}
}

func TestOtherClasses(t *testing.T) {
	const create = `{"properties":{"a":{"enum":[1,2],"title":"A"},"b":{},"o":{"properties":{"x":{},"y":{"prohibitUpdate":true}}}}}`
	for _, c := range []struct {
		name, update, path string
		want               Class
	}{
		{"left out", `{"properties":{"a":{}}}`, "b", Omitted},
		{"never declared", `{"properties":{"a":{}}}`, "z", Updatable},
		{"the update schema names nothing", `{"type":"object"}`, "b", Updatable},
		{"named in a branch", `{"properties":{"a":{}},"anyOf":[{"properties":{"b":{}}},{}]}`, "b", Updatable},
		{"perhaps named behind a dangling reference", `{"properties":{"a":{}},"allOf":[{"$ref":"#/x"}]}`, "b", Updatable},
		{"another member depends on it", `{"properties":{"a":{}},"dependencies":{"a":["b"]}}`, "b", Updatable},
		{"inner members are never omitted", `{"properties":{"o":{"properties":{"y":{}}}}}`, "o.x", Updatable},
		{"marked", `null`, "o.y", Forbidden},
		{"fewer values", `{"properties":{"a":{"enum":[1]}}}`, "a", Narrowed},
		{"only annotations differ", `{"properties":{"a":{"enum":[1,2],"default":1}}}`, "a", Updatable},
	} {
		if got := at(plan(t, create, c.update), new(Walk), c.path).Class; got != c.want {
			t.Errorf("%s: %s is %v, want %v", c.name, c.path, got, c.want)
		}
	}
}

// diamond refers to each of n definitions twice, so that there are 2^n ways to the last.
func diamond(n int, last string) string {
	var definitions []string
	for i := range n {
		definitions = append(definitions, fmt.Sprintf(`"d%d":{"anyOf":[{"$ref":"#/definitions/d%d"},{"allOf":[{"$ref":"#/definitions/d%[2]d"}]}]}`, i, i+1))
	}
	return fmt.Sprintf(`"definitions":{%s,"d%d":%s}`, strings.Join(definitions, ","), n, last)
}

func TestCostIsLinearInRepeatedReferences(t *testing.T) {
	steps := func(n int) int {
		var w Walk
		p := plan(t, "", `{"$ref":"#/definitions/d0",`+diamond(n, `{"properties":{"o":`+onlyA+`},`+closed+`}`)+`}`)
		if at(p, &w, "b").Class != Forbidden || at(p, &w, "o.b").Class != Forbidden {
			t.Errorf("with %d definitions, b is not forbidden", n)
		}
		return w.steps
	}
	if small, large := steps(100), steps(1000); large > 11*small {
		t.Errorf("ten times the schema takes %d steps rather than %d", large, small)
	}
}

func TestASpentBudgetKeepsParameters(t *testing.T) {
	p := plan(t, onlyB, onlyA)
	if got := at(p, &Walk{steps: maxSteps}, "b").Class; got != Updatable {
		t.Errorf("with no budget, b is %v", got)
	}
	if got := at(p, new(Walk), "b").Class; got != Forbidden {
		t.Errorf("afterwards, b is %v", got)
	}
}

func TestViolations(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a reference was fetched") }))
	defer server.Close()
	file := rig.Write(t, t.TempDir(), "schema.json", `{"type":"string"}`)
	for _, c := range []struct {
		name, property, value string
		fails                 bool
	}{
		{"enum", `{"enum":["x"]}`, `"secret"`, true},
		{"passing", `{"type":"integer","minimum":1}`, `2`, false},
		{"local reference", `{"$ref":"#/definitions/d3"}`, `1`, true},
		{"lookahead", `{"pattern":"^(?!s)"}`, `"secret"`, false},
		{"URL", `{"$ref":"` + server.URL + `"}`, `1`, false},
		{"file", `{"$ref":"file://` + file + `"}`, `1`, false},
		{"loop", `{"allOf":[{"$ref":"#/properties/a"}]}`, `1`, false},
		{"huge exponent in the value", `{"maximum":1}`, `1e999999999`, false},
		{"huge exponent in the schema", `{"minimum":1e999999999}`, `1`, false},
	} {
		p := plan(t, "", `{"properties":{"a":`+c.property+`},`+diamond(3, `{"type":"string"}`)+`}`)
		got := at(p, new(Walk), "a").Violations([]byte(c.value))
		if (len(got) > 0) != c.fails || strings.Contains(fmt.Sprint(got), "secret") {
			t.Errorf("%s: %q", c.name, got)
		}
	}
	exponential := plan(t, "", `{"properties":{"a":{"$ref":"#/definitions/d0"}},`+diamond(200, `{"type":"string"}`)+`}`)
	if got := at(exponential, new(Walk), "a").Violations([]byte("1")); got != nil {
		t.Errorf("a schema too large to expand should decide nothing: %q", got)
	}
}

func TestOneBadSchemaAffectsOnlyItsPlan(t *testing.T) {
	catalog, err := Parse(gen.Catalog(`7`, `"nonsense"`, "", onlyA))
	rig.Must(t, err)
	bad := catalog.Service("s").Plan("p1")
	good := catalog.Service("s").Plan("p2")
	if at(bad, new(Walk), "b").Class != Updatable || len(bad.Problems()) != 2 || at(good, new(Walk), "b").Class != Forbidden {
		t.Errorf("problems: %q", bad.Problems())
	}
}

func TestWithdrawnPlansAreKept(t *testing.T) {
	earlier, _ := Parse(gen.Catalog("", onlyA, "", onlyA))
	later, _ := Parse(gen.Catalog("", onlyB))
	later.KeepWithdrawn(earlier)
	service := later.Service("s")
	if at(service.Plan("p1"), new(Walk), "b").Class == Forbidden || at(service.Plan("p2"), new(Walk), "b").Class != Forbidden {
		t.Error("p1 should have its new rules, and p2 its old ones")
	}
}

func TestEveryRealCatalogLoads(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(rig.Reference(t, "catalogs"), "*.json"))
	plans := 0
	for _, path := range paths {
		catalog, err := Parse(rig.ReadReference(t, "catalogs/"+filepath.Base(path)))
		rig.Must(t, err)
		for _, service := range catalog.Services {
			for _, p := range service.Plans {
				plans++
				if len(p.Problems()) > 0 != strings.Contains(path, "cloud-logging") {
					t.Errorf("%s %s: problems %q", service.Name, p.Name, p.Problems())
				}
			}
		}
	}
	if plans < 200 {
		t.Errorf("only %d plans", plans)
	}
}
