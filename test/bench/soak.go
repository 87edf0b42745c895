package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// soakTest runs whole lifecycles against a flaky broker, with strangers, callers who hang up and reloads.
func (b *bench) soakTest() {
	broker := sim.NewOSBA(sim.AzureCatalog)
	broker.SetFault(sim.Flaky(rand.New(rand.NewPCG(5, 5)), 0.05))
	server := httptest.NewServer(broker)
	defer server.Close()
	configure := func(n int) string {
		return b.write("broker.yaml", fmt.Sprintf("name: default\nurl: %s\nretry: {window: %ds}\n", server.URL, 20+n))
	}
	t := b.proxy("osb-proxy", nil, "--config", configure(0))
	ctx, stop := context.WithTimeout(context.Background(), b.soak+time.Minute)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for worker := range 32 {
		workers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				lifecycle(ctx, t.platform(), fmt.Sprint(worker, "-", i))
			}
		})
	}
	header("Time", "Requests", "Retries", "Resident", "Goroutines", "File descriptors", "Records")
	const samples = 10
	for i := 1; i <= samples; i++ {
		for range 20 {
			time.Sleep(b.soak / samples / 20)
			broker.Take()
		}
		count := func(name string) string { return fmt.Sprintf("%.0f", t.metric(name)) }
		row((b.soak / samples * time.Duration(i)).String(), count("osb_proxy_requests_total"), count("osb_proxy_retries_total"), mb(t.memory("VmRSS")),
			count("go_goroutines"), count("process_open_fds"), count("osb_proxy_instances"))
		check(os.Truncate(t.log, 0))
		configure(i)
		t.process.Signal(syscall.SIGHUP)
	}
}

func lifecycle(ctx context.Context, p rig.Platform, id string) {
	parameters := rig.Parameters()
	firewallRules(parameters, []int{0, 0, 6000, 60_000}[rand.IntN(4)])
	p.Provision(id, parameters)
	parameters["sslEnforcement"] = "enabled"
	p.Update(id, parameters)
	p.Update(id, rig.Parameters("location", "westus"))
	p.Await(id, p.Send(id, rig.Body{Plan: p.OtherPlan, Parameters: rig.Parameters("storage", 20)}))
	p.Do(http.MethodPut, "/v2/service_instances/"+id+"/service_bindings/b", "{}")
	p.Do(http.MethodGet, "/"+id+"/v2/catalog", "")
	p.As("Bearer "+id).Update(id, parameters)
	impatient, hangUp := context.WithTimeout(ctx, time.Millisecond)
	defer hangUp()
	p.DoContext(impatient, http.MethodPatch, rig.Path(id), strings.NewReader(rig.Body{Service: p.Service}.String()))
	for ctx.Err() == nil && p.Delete(id).Status != http.StatusGone {
		p.Poll(id, "updating")
	}
}
