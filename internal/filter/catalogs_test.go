package filter

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
)

// realPlan is a plan of a captured catalog, read without the schema package.
type realPlan struct {
	ID, Name string
	Schemas  struct {
		Instance struct {
			Create, Update struct {
				Parameters struct{ Properties map[string]json.RawMessage }
			}
		} `json:"service_instance"`
	}
}

type sender func(provisioned, updated gen.Object) Decision

func eachPlan(t *testing.T, file string, check func(realPlan, sender)) int {
	t.Helper()
	raw := rig.ReadReference(t, "catalogs/"+file)
	var catalog struct {
		Services []struct {
			ID    string
			Plans []realPlan
		}
	}
	rig.Must(t, json.Unmarshal(raw, &catalog))
	i := provision(t, raw, DefaultPolicy(), "")
	plans := 0
	for _, service := range catalog.Services {
		for _, plan := range service.Plans {
			body := func(parameters gen.Object) string {
				return rig.Body{Service: service.ID, Plan: plan.ID, Parameters: parameters}.String()
			}
			check(plan, func(provisioned, updated gen.Object) Decision {
				i.Known = Provisioned(parse(t, body(provisioned)), i.Catalog, i.Policy, fingerprinter)
				i.Rejection = new(Rejection)
				d, _ := i.send(body(updated))
				return d
			})
			plans++
		}
	}
	return plans
}

func createOnly(p realPlan) (names []string, parameters gen.Object) {
	parameters = gen.Object{}
	for name := range p.Schemas.Instance.Create.Parameters.Properties {
		if p.Schemas.Instance.Update.Parameters.Properties[name] == nil {
			parameters[name] = "first"
		}
	}
	return slices.Sorted(maps.Keys(parameters)), parameters
}

func TestCreateOnlyParametersOfRealPlans(t *testing.T) {
	for file, want := range map[string]int{"osba.json": 96, "kyma-environment-broker.json": 6} {
		plans := eachPlan(t, file, func(p realPlan, send sender) {
			names, parameters := createOnly(p)
			if d := send(parameters, parameters); !slices.Equal(d.Paths(Strip), names) {
				t.Errorf("%s %s: stripped %q, want %q", file, p.Name, d.Paths(Strip), names)
			}
			for _, name := range names {
				changed := maps.Clone(parameters)
				changed[name] = "second"
				if d := send(parameters, changed); d.Outcome != Refused || !slices.Equal(d.Paths(Refuse), []string{name}) {
					t.Errorf("%s %s: changing %s refused %q", file, p.Name, name, d.Paths(Refuse))
				}
			}
		})
		if plans != want {
			t.Errorf("%s has %d plans, want %d", file, plans, want)
		}
	}
}

func TestHANAKeysUnderData(t *testing.T) {
	data := func(memory int, edition string) gen.Object {
		return gen.Object{"data": gen.Object{"memory": memory, "edition": edition, "systempassword": "Made-up-1"}}
	}
	checked := 0
	eachPlan(t, "sap-btp-hana-cloud.json", func(p realPlan, send sender) {
		if p.Name == "hana" {
			same := send(data(32, "cloud"), data(64, "cloud"))
			changed := send(data(32, "cloud"), data(64, "orange"))
			expect(t, gen.Text(same.Paths(Strip))+gen.Text(changed.Paths(Refuse)), `["data.edition","data.systempassword"]["data.edition"]`)
			checked++
		}
	})
	if checked != 1 {
		t.Error("no hana plan")
	}
}

func TestPlansWhoseSchemasSayNothingPassUntouched(t *testing.T) {
	for _, file := range []string{"aws-servicebroker.json", "sap-btp-cloud-logging.json"} {
		eachPlan(t, file, func(p realPlan, send sender) {
			_, parameters := createOnly(p)
			parameters["anything"] = 1
			if d := send(parameters, parameters); d.Outcome != Untouched || len(d.Edits) > 0 {
				t.Errorf("%s %s: %+v", file, p.Name, d.Findings)
			}
		})
	}
}
