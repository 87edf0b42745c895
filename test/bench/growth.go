package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// growth shows how cost follows the number of records and brokers, and the size of bodies and catalogs.
func (b *bench) growth() {
	header("From", "To", "Cost")
	counts := []workload{updates("", 400, firewallRules, 1000), updates("", 400, firewallRules, 1_000_000)}
	few := b.embedded("few", counts[0])
	many := b.embedded("many", counts[1])
	r := b.compare([]*target{few, many}, func(i int) workload { return counts[i] })
	row(fmt.Sprintf("updates over 1,000 records: %.0f/s", r[0].perSecond), fmt.Sprintf("1,000,000: %.0f/s", r[1].perSecond), ratio(r[0], r[1]))
	many.process.Signal(syscall.SIGCONT)
	heap := many.metric("go_memstats_heap_sys_bytes")
	many.process.Stop(syscall.SIGTERM)

	sizes := []workload{updates("", 60_000, firewallRules, 1), updates("", 600_000, firewallRules, 1)}
	t := b.embedded("sizes", sizes...)
	r = b.compare([]*target{t, t}, func(i int) workload { return sizes[i] })
	row(fmt.Sprintf("updates of 60 kB: %.0f/s", r[0].perSecond), fmt.Sprintf("600 kB: %.0f/s", r[1].perSecond), ratio(r[0], r[1]))

	t.process.Signal(syscall.SIGCONT)
	var learn [2][]time.Duration
	for round := range 3 * b.rounds {
		for i, size := range []int{400_000, 4_000_000} {
			prefix := fmt.Sprintf("new%d_%d", round, i)
			b.write(prefix+".json", catalogOf(size))
			learn[i] = append(learn[i], timed(func() { expect(t.platform().Do(http.MethodGet, "/"+prefix+"/v2/catalog", ""), http.StatusOK) }))
		}
	}
	row("relaying and learning a new 400 kB catalog: "+ms(median(learn[0])), "4 MB: "+ms(median(learn[1])),
		fmt.Sprintf("%.2fx", median(learn[1]).Seconds()/median(learn[0]).Seconds()))

	fmt.Printf("\nWith 1,000,000 records: start-up %s, and %s of heap at most.\n", ms(many.startUp), mb(heap))
	b.manyBrokers()
}

func (b *bench) manyBrokers() {
	configure := func(window string) {
		for i := range 200 {
			b.write(fmt.Sprintf("brokers/%d.yaml", i), fmt.Sprintf("name: b%d\nmount: /b%[1]d\nurl: %s\nretry: {window: %s}\n", i, b.brokerURL(), window))
		}
	}
	configure("10s")
	t := b.proxy("brokers-data", nil, "--config", filepath.Join(b.dir, "brokers"))
	configure("20s")
	reload := timed(func() {
		t.process.Signal(syscall.SIGHUP)
		for deadline := time.Now().Add(time.Minute); !strings.Contains(string(must(os.ReadFile(t.log))), "reloaded") && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
	})
	fmt.Printf("With 200 brokers: start-up %s, a reload that changes all of them %s, and %s resident.\n", ms(t.startUp), ms(reload), mb(t.memory("VmRSS")))
}

// limits sends input at and past each limit to a proxy whose memory is capped at 256 MiB.
func (b *bench) limits() {
	b.write("huge.json", strings.Repeat(" ", 65<<20)+catalogOf(0))
	t := b.proxy("osb-proxy", []string{"prlimit", "--data=268435456"})
	members := func(n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, `"%x":0,`, i)
		}
		return text.String() + `"":0`
	}
	update := func(parameters string) string {
		return `{"service_id":"` + sim.Azure.Service + `","previous_values":{"plan_id":"` + sim.Azure.Plan + `"},"parameters":{` + parameters + `}}`
	}
	header("Input", "Status", "Alone", "Slowest of 32 at once", "Of those, 503", "Peak memory")
	for _, c := range []struct {
		name, method, path, body string
		status                   int
	}{
		{"update of 4 MiB and a byte", http.MethodPatch, rig.Path("a"), strings.Repeat(" ", 4<<20+1), 400},
		{"provision of 100 MiB", http.MethodPut, rig.Path("a"), strings.Repeat(" ", 100<<20), 413},
		{"update nested 2,000,000 deep", http.MethodPatch, rig.Path("a"), update(`"tags":` + strings.Repeat("[", 2e6) + strings.Repeat("]", 2e6)), 400},
		{"update of just under 4 MiB", http.MethodPatch, rig.Path("b"), updates("", 4_000_000, firewallRules, 1).body, 200},
		{"update with 60,000 parameters", http.MethodPatch, rig.Path("c"), update(members(60_000)), 200},
		{"update with 400,000 members in one parameter", http.MethodPatch, rig.Path("d"), update(`"tags":{` + members(400_000) + `}`), 200},
		{"provision with 400,000 members in one parameter", http.MethodPut, rig.Path("e"), update(`"tags":{` + members(400_000) + `}`), 201},
		{"catalog of 65 MiB", http.MethodGet, "/huge/v2/catalog", "", 200},
	} {
		t.resetPeak()
		alone := timed(func() { expect(t.platform().Do(c.method, c.path, c.body), c.status) })
		statuses := make([]int, connections)
		var all sync.WaitGroup
		slowest := timed(func() {
			for i := range statuses {
				all.Go(func() { statuses[i] = t.platform().Do(c.method, c.path, c.body).Status })
			}
			all.Wait()
		})
		busy := 0
		for _, status := range statuses {
			if status == http.StatusServiceUnavailable {
				busy++
			} else {
				expect(rig.Answer{Status: status}, c.status)
			}
		}
		row(c.name, fmt.Sprint(c.status), ms(alone), ms(slowest), fmt.Sprint(busy), mb(t.memory("VmHWM")))
	}
}
