package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"osb-proxy/internal/filter"
	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// layeredCatalog has a provision-only member inside an updatable value, which goes only in a second try.
const layeredCatalog = `{"services": [{"id": "b43b4bba-5741-4d98-a10b-17dc5cee0175", "name": "db", "plans": [{"id": "p", "name": "p",
	"schemas": {"service_instance": {
	"create": {"parameters": {"type": "object", "additionalProperties": false, "properties": {"location": {"type": "string"}, "storage": {"type": "integer"},
		"disk": {"type": "object", "additionalProperties": false, "properties": {"type": {"type": "string"}, "gb": {"type": "integer"}}}}}},
	"update": {"parameters": {"type": "object", "additionalProperties": false, "properties": {"storage": {"type": "integer", "minimum": 5},
		"disk": {"type": "object", "additionalProperties": false, "properties": {"gb": {"type": "integer"}}}}}}}}}]}]}`

// Where explain has no doubt, the update has that outcome through a running proxy, and the broker
// gets the parameters that explain keeps.
func TestExplainAgreesWithARunningProxy(t *testing.T) {
	disk := func(kind string, gb int) any { return sim.Object{"type": kind, "gb": gb} }
	for name, c := range map[string]struct {
		catalog  []byte
		broker   func([]byte) *sim.Broker
		offering sim.Offering
		// choices has a parameter's value at provisioning first. Nil leaves it out.
		choices map[string][]any
	}{
		"OSBA": {sim.AzureCatalog, sim.NewOSBA, sim.Azure, map[string][]any{
			"location": {"eastus", "eastus", "westus", nil}, "tags": {nil, nil, nil, sim.Object{"a": "b"}},
			"storage": {10, 20, 30, 1}, "backupRedundancy": {nil, nil, nil, "local"}, "storge": {nil, nil, nil, nil, 1},
		}},
		"an inner member": {[]byte(layeredCatalog), sim.NewOSBA, sim.Offering{Service: sim.Azure.Service, Plan: "p"}, map[string][]any{
			"location": {"eastus", "eastus", "westus"}, "storage": {10, 20}, "disk": {disk("ssd", 1), disk("ssd", 2), disk("ssd", 3), disk("hdd", 1)},
		}},
		"cloud-service-broker": {sim.CloudCatalog, sim.NewCSB, sim.Cloud, map[string][]any{
			"location": {"eastus", "eastus", "westus"}, "resourceGroup": {"shop", nil}, "storage": {10, 20, 30},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			broker := c.broker(c.catalog)
			platform := throughProxy(t, broker, c.offering)
			dir := t.TempDir()
			catalog := rig.Write(t, dir, "catalog.json", string(c.catalog))
			random := rand.New(rand.NewPCG(1, 2))
			before := pick(c.choices, func(int) int { return 0 })
			sure := map[bool]int{}
			for i := range 25 {
				after := pick(c.choices, random.IntN)
				report := resultOf[explanation](t, "explain", "--catalog", catalog, "--plan", c.offering.Plan,
					rig.Write(t, dir, "old.json", gen.Text(before)), rig.Write(t, dir, "new.json", gen.Text(after))).Updates[0]
				if len(report.Doubts) > 0 || gen.Text(after) == gen.Text(before) {
					continue
				}
				sure[report.OK]++
				id := fmt.Sprint(i)
				platform.Provision(id, before)
				answer := platform.Edit(id, after)
				if answer.Succeeded() != report.OK {
					t.Fatalf("%v got %s, but explain says %s", after, answer, gen.Text(report))
				}
				if patches := broker.Take(http.MethodPatch); report.OK {
					checkKept(t, report.Parameters, patches[len(patches)-1].Body)
				}
			}
			if sure[true] < 3 || sure[false] < 3 {
				t.Errorf("it was sure of only %d passes and %d failures", sure[true], sure[false])
			}
		})
	}
}

func pick(choices map[string][]any, index func(n int) int) sim.Object {
	parameters := sim.Object{}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		if value := choices[name][index(len(choices[name]))]; value != nil {
			parameters[name] = value
		}
	}
	return parameters
}

func checkKept(t *testing.T, findings []filter.Finding, body string) {
	t.Helper()
	var sent struct{ Parameters sim.Object }
	rig.Must(t, json.Unmarshal([]byte(body), &sent))
	for _, f := range findings {
		name, inner, nested := strings.Cut(f.Path, ".")
		value := sent.Parameters[name]
		if nested {
			value = value.(sim.Object)[inner]
		}
		if (value != nil) != (f.Action == filter.Forward) {
			t.Errorf("explain says %s %s, but the broker got %s", f.Action, f.Path, body)
		}
	}
}
