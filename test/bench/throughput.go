package main

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"osb-proxy/internal/store"
	"osb-proxy/test/rig"
)

func (b *bench) embedded(name string, workloads ...workload) *target {
	b.seed(store.Options{DataDir: filepath.Join(b.dir, name)}, workloads...)
	return b.proxy(name, nil)
}

func (b *bench) matching(workloads []workload) []workload {
	return slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !strings.Contains(w.name, b.match) })
}

// mostWrites is more records than the first updates of one section can get through.
func (b *bench) mostWrites() int { return 20_000 * (1 + b.rounds*int(b.duration.Seconds())) }

// peers compares the proxy with the other ways to do its job, or part of it.
func (b *bench) peers() {
	small := updates("update, 0.4 kB", 400, firewallRules, 1)
	sizes := []workload{small, updates("update, 6 kB", 6000, firewallRules, 1), updates("update, 60 kB", 60_000, firewallRules, 1)}
	workloads := append(slices.Clone(sizes),
		updates("update, 60 kB of provision-only tags", 60_000, provisionOnlyTags, 1),
		updates("update, 60 kB in one string", 60_000, oneLongText, 1),
		small.polls("poll"),
		workload{name: "catalog, 400 kB", method: http.MethodGet, path: "/v2/catalog"})
	targets := []*target{b.embedded("osb-proxy", workloads...), b.lua(b.brokerURL()), b.caddy()}
	fmt.Printf("Idle, osb-proxy takes %s. Each cell is throughput, p99 and peak resident memory.\n\n", mb(targets[0].memory("VmRSS")))
	header("Workload", "osb-proxy", "nginx + Lua", "Caddy, no filter", "Against Lua", "Against Caddy")
	product := 1.0
	for _, w := range b.matching(workloads) {
		r := b.compare(targets, func(int) workload { return w })
		row(w.name, r[0].String(), r[1].String(), r[2].String(), ratio(r[0], r[1]), ratio(r[0], r[2]))
		if slices.Contains(sizes, w) {
			product *= r[0].perSecond / r[1].perSecond
		}
	}
	if b.match == "" {
		fmt.Printf("\nThe geometric mean of the three update sizes against nginx + Lua is %.2fx.\n", math.Cbrt(product))
	}
}

// paths times the requests on which the proxy has more to do than nginx, which keeps no records and
// makes one try. All are of 0.4 kB.
func (b *bench) paths() {
	small := updates("update, TLS to the broker", 400, firewallRules, 1)
	workloads := b.matching([]workload{
		small.firsts("update that writes", b.mostWrites()),
		small.strict("update sent again after a rejection"),
		small.firsts("", 0).strict("the same for an older instance, with a GET"),
		small.provisions("provision"),
		small.provisions("").strict("provision on a new connection"),
	})
	header("Workload", "osb-proxy", "nginx + Lua", "Against Lua")
	measure := func(workloads []workload, targets ...*target) {
		for _, w := range workloads {
			r := b.compare(targets, func(int) workload { return w })
			row(w.name, r[0].String(), r[1].String(), ratio(r[0], r[1]))
		}
	}
	measure(workloads, b.embedded("osb-proxy", workloads...), b.lua(b.brokerURL()))

	b.seed(store.Options{DataDir: filepath.Join(b.dir, "tls")}, small)
	secure := b.proxy("tls", nil, "--broker-url", b.secureBrokerURL(), "--broker-ca-file", filepath.Join(b.dir, "broker.crt"))
	measure(b.matching([]workload{small}), secure, b.lua(b.secureBrokerURL()))
}

// stores compares the two stores. PostgreSQL shares a core with the load and the broker.
func (b *bench) stores() {
	hot := updates("update, one instance", 400, firewallRules, 1)
	workloads := []workload{
		hot, updates("update, 100,000 instances", 400, firewallRules, 100_000), hot.firsts("update that writes", b.mostWrites()),
		hot.polls("poll"), hot.provisions("provision"),
	}
	server := must(rig.NewPostgres())
	b.cleanUps = append(b.cleanUps, server.Remove)
	o := store.Options{PostgresURL: must(server.NewDatabase()), KeyFile: b.write("key", "a fingerprint key for the benchmark")}
	b.seed(o, workloads...)
	targets := []*target{b.embedded("bbolt", workloads...), b.proxy("PostgreSQL", nil, "--postgres-url", o.PostgresURL, "--key-file", o.KeyFile)}
	header("Workload", "bbolt", "PostgreSQL")
	for _, w := range b.matching(workloads) {
		r := b.compare(targets, func(int) workload { return w })
		row(w.name, r[0].String(), r[1].String())
	}
}

// latency sends updates at a calm pace, in turn to the broker, through the proxy, and through the
// proxy with a write.
func (b *bench) latency() {
	const perSecond = 200
	count := perSecond * b.rounds * int(b.duration.Seconds())
	repeated := updates("", 400, firewallRules, 1)
	first := repeated.firsts("", count)
	direct := rig.Platform{URL: b.brokerURL()}
	proxied := b.embedded("osb-proxy", repeated, first).platform()
	routes := []func(i int) rig.Answer{
		func(int) rig.Answer { return direct.Do(http.MethodPatch, rig.Path("direct"), repeated.body) },
		func(int) rig.Answer {
			return proxied.Do(http.MethodPatch, rig.Path(repeated.prefix+"0"), repeated.body)
		},
		func(i int) rig.Answer {
			return proxied.Do(http.MethodPatch, rig.Path(first.prefix+strconv.Itoa(i)), first.body)
		},
	}
	times := make([][]time.Duration, len(routes))
	ticker := time.NewTicker(time.Second / perSecond)
	defer ticker.Stop()
	for i := range count {
		for r, route := range routes {
			<-ticker.C
			times[r] = append(times[r], timed(func() { expect(route(i), http.StatusOK) }))
		}
	}
	header("0.4 kB updates at 200 a second", "Direct", "Added", "Added with a write")
	for _, p := range []int{50, 99} {
		base := percentile(times[0], p)
		row(fmt.Sprint("p", p), ms(base), ms(percentile(times[1], p)-base), ms(percentile(times[2], p)-base))
	}
}

func expect(a rig.Answer, status int) {
	if a.Status != status {
		check(fmt.Errorf("got %.200s, want %d", a, status))
	}
}
