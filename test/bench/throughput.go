package main

import (
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"slices"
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

// peers compares the proxy with the other ways to do its job, or part of it.
func (b *bench) peers() {
	small := updates("update, 0.4 kB", 400, firewallRules, 1)
	sizes := []workload{small, updates("update, 6 kB", 6000, firewallRules, 1), updates("update, 60 kB", 60_000, firewallRules, 1)}
	workloads := append(slices.Clone(sizes),
		updates("update, 60 kB of provision-only tags", 60_000, provisionOnlyTags, 1), updates("update, 60 kB in one string", 60_000, oneLongText, 1),
		small.polls("poll"), small.provisions("provision"), workload{name: "catalog, 400 kB", method: http.MethodGet, path: "/v2/catalog", instances: 1})
	targets := []*target{
		b.embedded("osb-proxy", workloads...), b.nginx("nginx + Lua", "lua", "0", rig.FreePort()), b.caddy(), b.floor(),
		b.nginx("nginx", "plain", "0", rig.FreePort()),
	}
	fmt.Printf("Idle, osb-proxy takes %s. Each cell is throughput, p99 and peak resident memory.\n\n", mb(targets[0].memory("VmRSS")))
	header("Workload", "osb-proxy", "nginx + Lua", "Caddy, no filter", "Bare net/http", "nginx, no filter", "Against Lua", "Against Caddy")
	product := 1.0
	for _, w := range b.matching(workloads) {
		r := b.compare(targets, func(int) workload { return w })
		row(w.name, r[0].String(), r[1].String(), r[2].String(), r[3].String(), r[4].String(), ratio(r[0], r[1]), ratio(r[0], r[2]))
		if slices.Contains(sizes, w) {
			product *= r[0].perSecond / r[1].perSecond
		}
	}
	if b.match == "" {
		fmt.Printf("\nThe geometric mean of the three update sizes against nginx + Lua is %.2fx.\n", math.Cbrt(product))
	}
}

func ratio(a, b result) string { return fmt.Sprintf("%.2fx", a.perSecond/b.perSecond) }

// stores compares the two stores. PostgreSQL shares a core with the load and the broker.
func (b *bench) stores() {
	hot, spread := updates("update, 0.4 kB, one instance", 400, firewallRules, 1), updates("update, 0.4 kB, 100,000 instances", 400, firewallRules, 100_000)
	workloads := []workload{
		hot, spread, updates("update, 6 kB, one instance", 6000, firewallRules, 1), updates("update, 60 kB, one instance", 60_000, firewallRules, 1),
		hot.polls("poll, one instance"), spread.polls("poll, 100,000 instances"), hot.provisions("provision"),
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

// latency sends updates at a calm pace, alternately to the broker and through the proxy.
func (b *bench) latency() {
	const perSecond = 200
	w := updates("", 400, firewallRules, 1)
	routes := []rig.Platform{{URL: b.brokerURL()}, b.embedded("osb-proxy", w).platform()}
	times := make([][]time.Duration, len(routes))
	ticker := time.NewTicker(time.Second / perSecond / 2)
	defer ticker.Stop()
	for range perSecond * b.rounds * int(b.duration.Seconds()) {
		for i, route := range routes {
			<-ticker.C
			times[i] = append(times[i], timed(func() { expect(route.Do(w.method, rig.Path(w.prefix+"0"), w.body), http.StatusOK) }))
		}
	}
	header("0.4 kB updates at 200 a second", "Direct", "Through osb-proxy", "Added")
	for _, p := range []int{50, 99} {
		direct, proxied := percentile(times[0], p), percentile(times[1], p)
		row(fmt.Sprint("p", p), ms(direct), ms(proxied), ms(proxied-direct))
	}
}

func expect(a rig.Answer, status int) {
	if a.Status != status {
		check(fmt.Errorf("got %.200s, want %d", a, status))
	}
}
