package main

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

//go:embed load.lua
var loadScript string

const connections = 32

type result struct {
	perSecond, memory float64
	p99               time.Duration
}

func (r result) String() string {
	return fmt.Sprintf("%.0f/s, %s, %s", r.perSecond, ms(r.p99), mb(r.memory))
}

func ratio(a, b result) string { return fmt.Sprintf("%.2fx", a.perSecond/b.perSecond) }

// load runs wrk once. It fails on any error, and if the proxy did not do its whole job.
func (b *bench) load(t *target, w workload, duration time.Duration) result {
	drawn := w.records
	if w.once {
		drawn = 0
	}
	user := base64.StdEncoding.EncodeToString([]byte(`{"username":"deployer","uid":"42"}`))
	wrk := exec.Command("wrk", "-t1", "-c", strconv.Itoa(connections), "--timeout", "10s", "-d", strconv.Itoa(int(duration.Seconds())),
		"-s", b.write("load.lua", loadScript),
		"-H", "Authorization: "+rig.Basic(sim.Username+":"+sim.Password), "-H", "X-Broker-API-Version: 2.13",
		"-H", "Content-Type: application/json", "-H", "X-Broker-API-Originating-Identity: kubernetes "+user,
		t.url, "--", w.method, w.scope+w.path, b.write("body", w.body), w.prefix, strconv.Itoa(drawn), strconv.Itoa(t.lastID[w.prefix]))
	t.resetPeak()
	output := string(must(wrk.Output()))

	var requests, took, p99, failures int
	must(fmt.Sscanf(output[strings.LastIndex(output, "result"):], "result %d %d %d %d", &requests, &took, &p99, &failures))
	t.lastID[w.prefix] += requests + 2*connections // Some were still under way.
	if t.statusURL != "" {
		accepted := t.metric("osb_proxy_updates_total", "accepted")
		failures += int(accepted - t.metric("osb_proxy_updates_total", "accepted", `outcome="stripped"`))
	}
	if failures > 0 {
		check(fmt.Errorf("%s, %s: %d requests went wrong\n%s", t.name, w.name, failures, output))
	}
	check(os.Truncate(t.log, 0))
	return result{perSecond: float64(requests) / float64(took) * 1e6, memory: t.memory("VmHWM"), p99: time.Duration(p99) * time.Microsecond}
}

// compare runs each target's workload in turn, round after round, and returns their medians.
func (b *bench) compare(targets []*target, workloadOf func(i int) workload) []result {
	rates := make([][]float64, len(targets))
	p99s := make([][]time.Duration, len(targets))
	medians := make([]result, len(targets))
	for round := range b.rounds {
		for i, t := range targets {
			t.process.Signal(syscall.SIGCONT)
			if round == 0 {
				b.load(t, workloadOf(i), time.Second) // To warm up.
			}
			r := b.load(t, workloadOf(i), b.duration)
			rates[i] = append(rates[i], r.perSecond)
			p99s[i] = append(p99s[i], r.p99)
			medians[i] = result{perSecond: median(rates[i]), memory: max(medians[i].memory, r.memory), p99: median(p99s[i])}
			t.process.Signal(syscall.SIGSTOP) // Its background work must not count against the next target on its core.
		}
	}
	return medians
}
