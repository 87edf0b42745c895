package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/store"
	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// catalogOf returns the simulated catalog, with copies of its service up to about this size.
func catalogOf(size int) string {
	catalog, _ := gen.Decode(sim.AzureCatalog).(gen.Object)
	list, _ := catalog["services"].([]any)
	services := []string{gen.Text(list[0])}
	for i := 1; (i+1)*len(services[0]) <= size; i++ {
		services = append(services, strings.ReplaceAll(services[0], `"id":"`, fmt.Sprintf(`"id":"%d-`, i)))
	}
	return `{"services":[` + strings.Join(services, ",") + `]}`
}

// A filler makes parameters about size bytes larger.
type filler func(parameters sim.Object, size int)

func firewallRules(parameters sim.Object, size int) {
	rules, _ := parameters["firewallRules"].([]any)
	for i := range size / 80 {
		rules = append(rules, sim.Object{
			"name": fmt.Sprintf("rule-%04d", i), "startIPAddress": fmt.Sprintf("192.0.2.%d", i%200), "endIPAddress": fmt.Sprintf("192.0.2.%d", i%200+50),
		})
	}
	parameters["firewallRules"] = rules
}

func provisionOnlyTags(parameters sim.Object, size int) {
	tags := sim.Object{}
	for i := range size / 36 {
		tags[fmt.Sprintf("label-%05d", i)] = fmt.Sprintf("cost centre %07d", i*7919)
	}
	parameters["tags"] = tags
}

func oneLongText(parameters sim.Object, size int) {
	parameters["firewallRules"] = []any{sim.Object{"name": strings.Repeat("MIIDdzCCAl+gAwIBAgIEAgAAuTANBgkqhkiG9w0BAQUFADBaMQswCQYDVQQGEwJJ\n", size/66)}}
}

// workload is one kind of request, to instances whose ids are prefix and a number.
type workload struct {
	name, method, body string
	// scope is the path before /v2, and path the rest.
	scope, path string
	// provision is the body that the instances were provisioned with.
	provision string
	prefix    string
	// records is how many instances the store has at the start.
	records int
	// once sends each request to the next instance, where others pick one of the records at random.
	once bool
}

const instancePath = "/v2/service_instances/%s"

// updates are Service Catalog 0.2.1's: the whole parameter set and no plan, so the proxy has to read the
// record, compare fingerprints, strip, and fill in the plan.
func updates(name string, size int, fill filler, records int) workload {
	body := rig.Body{Service: sim.Azure.Service, Parameters: rig.Parameters(), Context: sim.Object{
		"platform": "kubernetes", "namespace": "shop", "clusterid": "6f1c8a21-5a41-4a0b-9d53-0d5e7c2f0d6e", "instance_name": "orders-db",
	}}
	fill(body.Parameters, max(0, size-len(body.String())))
	provision := body
	provision.Plan = sim.Azure.Plan
	w := workload{name: name, method: http.MethodPatch, path: instancePath + "?accepts_incomplete=true", records: records}
	w.provision = provision.String()
	body.Parameters["sslEnforcement"] = "enabled"
	w.body = body.String()
	return w.apart(name)
}

// apart returns the workload on instances of its own.
func (w workload) apart(name string) workload {
	w.name = name
	w.prefix = fmt.Sprintf("%08x-5a41-4a0b-9d53-", rand.Uint32())
	return w
}

func (w workload) polls(name string) workload {
	return workload{name: name, method: http.MethodGet, path: instancePath + "/last_operation?operation=updating", prefix: w.prefix, records: w.records}
}

// firsts are the first updates of this many recorded instances, and then of unrecorded ones.
func (w workload) firsts(name string, records int) workload {
	w.records = records
	w.once = true
	return w.apart(name)
}

func (w workload) provisions(name string) workload {
	w.method = http.MethodPut
	w.body = w.provision
	return w.firsts(name, 0)
}

// strictCatalog has no schemas. Its broker names the keys that it rejects, and answers a GET.
const strictCatalog = `{"services":[{"id":"strict","name":"strict","instances_retrievable":true,"plans":[{"id":"` + strictPlan + `","name":"only"}]}]}`

const strictPlan = "strict-plan"

// strict returns the workload at the broker of strictCatalog.
func (w workload) strict(name string) workload {
	ids := strings.NewReplacer(sim.Azure.Service, "strict", sim.Azure.Plan, strictPlan)
	w.scope = "/strict"
	w.body = ids.Replace(w.body)
	w.provision = ids.Replace(w.provision)
	return w.apart(name)
}

// seed writes the workloads' records.
func (b *bench) seed(o store.Options, workloads ...workload) {
	ctx := context.Background()
	s := must(store.Open(ctx, o))
	defer func() { check(s.Close()) }()
	for _, w := range workloads {
		if w.method != http.MethodPatch {
			continue
		}
		recordOf := w.recorder()
		var changes []store.Change
		for i := range w.records {
			key := store.NewKey("default", w.prefix+strconv.Itoa(i))
			rec := recordOf(s.Key().For(key.Instance))
			changes = append(changes, store.Change{Key: key, Edit: func(*record.Record) *record.Record { return rec }})
			if len(changes) == 10_000 || i == w.records-1 {
				check(s.Apply(ctx, changes...))
				changes = nil
			}
		}
	}
}

// recorder returns what makes an instance's record, as provisioning leaves it.
func (w workload) recorder() func(record.Fingerprinter) *record.Record {
	policy := filter.DefaultPolicy()
	catalog := must(schema.Parse(sim.AzureCatalog))
	provision := must(osb.ParseRequest([]byte(w.provision)))
	identity := record.Identity{Service: provision.ServiceID, Name: provision.Context().Name, Prefix: osb.Route{Prefix: w.scope}.Scope()}
	update := must(osb.ParseRequest([]byte(w.body)))
	return func(f record.Fingerprinter) *record.Record {
		state := filter.Provisioned(provision, catalog, &policy, f)
		if !w.once { // It has had its first update too.
			in := filter.Input{Request: update, Catalog: catalog, Policy: &policy, Fingerprinter: f, Evidence: filter.Evidence{Known: state}}
			state = state.Apply(filter.Decide(in).Effect)
		}
		return &record.Record{Identity: identity, Updated: time.Now(), State: state}
	}
}
