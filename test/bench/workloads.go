package main

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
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

//go:embed load.lua
var loadScript string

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
	name, method, path, body string
	// provision is the body that the instances were provisioned with.
	provision string
	prefix    string
	// instances is how many are drawn from; with 0, each request is for a new one.
	instances int
}

const instancePath = "/v2/service_instances/%s"

// updates are Service Catalog 0.2.1's: the whole parameter set and no plan, so the proxy has to read the
// record, compare fingerprints, strip, and fill in the plan.
func updates(name string, size int, fill filler, instances int) workload {
	body := rig.Body{Service: sim.Azure.Service, Parameters: rig.Parameters(), Context: sim.Object{
		"platform": "kubernetes", "namespace": "shop", "clusterid": "6f1c8a21-5a41-4a0b-9d53-0d5e7c2f0d6e", "instance_name": "orders-db",
	}}
	fill(body.Parameters, max(0, size-len(body.String())))
	provision := body
	provision.Plan = sim.Azure.Plan
	w := workload{name: name, method: http.MethodPatch, path: instancePath + "?accepts_incomplete=true", provision: provision.String(), instances: instances}
	body.Parameters["sslEnforcement"] = "enabled"
	w.body, w.prefix = body.String(), fmt.Sprintf("%08x-5a41-4a0b-9d53-", rand.Uint32())
	return w
}

func (w workload) polls(name string) workload {
	w.name, w.method, w.path, w.body = name, http.MethodGet, instancePath+"/last_operation?operation=updating", ""
	return w
}

func (w workload) provisions(name string) workload {
	w.name, w.method, w.body, w.instances = name, http.MethodPut, w.provision, 0
	return w
}

// seed writes the records that the workloads' instances have after their provisioning and first update.
func (b *bench) seed(o store.Options, workloads ...workload) {
	ctx, policy, catalog := context.Background(), filter.DefaultPolicy(), must(schema.Parse(sim.AzureCatalog))
	s := must(store.Open(ctx, o))
	defer func() { check(s.Close()) }()
	for _, w := range workloads {
		if w.method != http.MethodPatch {
			continue
		}
		provision, update := must(osb.ParseRequest([]byte(w.provision))), must(osb.ParseRequest([]byte(w.body)))
		var changes []store.Change
		for i := range w.instances {
			key := store.NewKey("default", w.prefix+strconv.Itoa(i))
			in := filter.Input{Request: update, Catalog: catalog, Policy: &policy, Fingerprinter: s.Key().For(key.Instance)}
			in.Known = filter.Provisioned(provision, catalog, &policy, in.Fingerprinter)
			rec := &record.Record{Updated: time.Now(), State: in.Known.Apply(filter.Decide(in).Effect)}
			changes = append(changes, store.Change{Key: key, Edit: func(*record.Record) *record.Record { return rec }})
			if len(changes) == 10_000 || i == w.instances-1 {
				check(s.Apply(ctx, changes...))
				changes = nil
			}
		}
	}
}

type result struct {
	perSecond, memory float64
	p99               time.Duration
}

func (r result) String() string {
	return fmt.Sprintf("%.0f/s, %s, %s", r.perSecond, ms(r.p99), mb(r.memory))
}

// load runs wrk once. It fails on any error, and if the proxy did not do its whole job.
func (b *bench) load(t *target, w workload, duration time.Duration) (r result) {
	if w.instances == 0 {
		w.prefix = fmt.Sprintf("%08x-5a41-4a0b-9d53-", rand.Uint32())
	}
	encode := base64.StdEncoding.EncodeToString
	t.resetPeak()
	output := string(must(exec.Command("wrk", "-t1", "-c32", "--timeout", "10s", "-d", fmt.Sprint(int(duration.Seconds())), "-s", b.write("load.lua", loadScript),
		"-H", "Authorization: Basic "+encode([]byte(sim.Username+":"+sim.Password)), "-H", "X-Broker-API-Version: 2.13", "-H", "Content-Type: application/json",
		"-H", "X-Broker-API-Originating-Identity: kubernetes "+encode([]byte(`{"username":"deployer","uid":"42"}`)),
		t.url, "--", w.method, w.path, b.write("body", w.body), w.prefix, strconv.Itoa(w.instances)).Output()))
	var micros, failures int
	must(fmt.Sscanf(output[strings.LastIndex(output, "result"):], "result %f %d %d", &r.perSecond, &micros, &failures))
	r.p99, r.memory = time.Duration(micros)*time.Microsecond, t.memory("VmHWM")
	if t.statusURL != "" {
		accepted := func(labels ...string) float64 {
			return t.metric("osb_proxy_updates_total", append(labels, "accepted")...)
		}
		failures += int(accepted() - accepted(`outcome="stripped"`) + t.metric("osb_proxy_unverified_strips_total"))
	}
	if failures > 0 {
		check(fmt.Errorf("%s, %s: %d requests went wrong\n%s", t.name, w.name, failures, output))
	}
	check(os.Truncate(t.log, 0))
	return r
}

// compare runs each target's workload in turn, round after round, and returns their medians.
func (b *bench) compare(targets []*target, workloadOf func(i int) workload) []result {
	rates, p99s, medians := make([][]float64, len(targets)), make([][]time.Duration, len(targets)), make([]result, len(targets))
	for round := range b.rounds {
		for i, t := range targets {
			t.process.Signal(syscall.SIGCONT)
			if round == 0 {
				b.load(t, workloadOf(i), time.Second) // To warm up.
			}
			r := b.load(t, workloadOf(i), b.duration)
			rates[i], p99s[i] = append(rates[i], r.perSecond), append(p99s[i], r.p99)
			medians[i] = result{median(rates[i]), max(medians[i].memory, r.memory), median(p99s[i])}
			t.process.Signal(syscall.SIGSTOP) // Its background work must not count against the next target on its core.
		}
	}
	return medians
}
