package e2e

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

const kubernetesWindow = 2 * time.Second

var overloaded = sim.Fault{Status: http.StatusServiceUnavailable, Body: `{"description":"overloaded"}`}

func startPlain(t *testing.T) (*sim.Broker, *proxy) {
	t.Helper()
	broker, p := startGeneric(t, twoPlans("", ""), sim.Traits{})
	p.Provision("db", sized("eu", 1))
	want(t, p.Do(http.MethodGet, "/v2/catalog", ""), http.StatusOK)
	return broker, p
}

func resize(platform rig.Platform) rig.Answer { return platform.Edit("db", sim.Object{"size": 2}) }

// A Retry-After that reaches past the window is relayed, so the answer tells how long the window is.
func TestTheRetryWindowFollowsTheCaller(t *testing.T) {
	t.Parallel()
	bind := func(platform rig.Platform) rig.Answer {
		return platform.Do(http.MethodPut, bindingPath, `{"service_id":"s","plan_id":"p1","context":{"platform":"kubernetes"}}`)
	}
	remove := func(platform rig.Platform) rig.Answer { return platform.Delete("db") }
	var all sync.WaitGroup // They only wait, so they all run at once.
	for _, c := range []struct {
		platform, method string
		send             func(rig.Platform) rig.Answer
		retryAfter       string
		status           int
	}{
		{"kubernetes", http.MethodPatch, resize, "3", http.StatusTooManyRequests},
		{"kubernetes", http.MethodDelete, remove, "3", http.StatusTooManyRequests},
		{"kubernetes", http.MethodPut, bind, "9", http.StatusCreated},
		{"kubernetes", http.MethodPut, bind, "31", http.StatusTooManyRequests},
		{"cloudfoundry", http.MethodPatch, resize, "9", http.StatusOK},
		{"cloudfoundry", http.MethodDelete, remove, "9", http.StatusOK},
		{"cloudfoundry", http.MethodPatch, resize, "31", http.StatusTooManyRequests},
		{"sapcp", http.MethodPatch, resize, "3", http.StatusOK},
		{"sapcp", http.MethodPatch, resize, "9", http.StatusTooManyRequests},
		{"", http.MethodPatch, resize, "9", http.StatusTooManyRequests},
	} {
		broker, p := startPlain(t)
		broker.SetFault(inTurn(c.method, retryAfter(c.retryAfter)))
		all.Go(func() {
			what := fmt.Sprintf("%s from %q, put off for %s s", c.method, c.platform, c.retryAfter)
			equal(t, what, c.send(p.From(c.platform)).Status, c.status)
		})
	}
	all.Wait()
}

func TestAConfiguredWindowHoldsForEveryCaller(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "retry: {window: 20s}")
	p.Provision("db", rig.Parameters())
	broker.SetFault(inTurn(http.MethodPatch, retryAfter("3")))
	want(t, p.From("kubernetes").Edit("db", secured), http.StatusAccepted)
	broker.SetFault(inTurn(http.MethodPatch, retryAfter("21")))
	want(t, p.From("cloudfoundry").Edit("db", secured), http.StatusTooManyRequests)
}

func TestTheWindowCountsFromTheStartOfAnOutage(t *testing.T) {
	t.Parallel()
	broker, p := startPlain(t)
	platform := p.From("kubernetes")
	tries := func(status int) int {
		want(t, resize(platform), status)
		return len(broker.Take(http.MethodPatch))
	}
	broker.SetFault(func(sim.Request) sim.Fault { return overloaded })
	if first := tries(http.StatusServiceUnavailable); first < 2 {
		t.Errorf("the first caller got %d tries", first)
	}
	time.Sleep(kubernetesWindow)
	equal(t, "tries for a late caller", tries(http.StatusServiceUnavailable), 1)

	broker.SetFault(nil)
	equal(t, "tries once the broker is back", tries(http.StatusOK), 1)
	broker.SetFault(inTurn(http.MethodPatch, overloaded))
	equal(t, "tries at the next fault", tries(http.StatusOK), 2)
}

// Service Catalog has five workers for all brokers, so updates that are held starve the others.
func TestThirtyKubernetesUpdatesDoNotEachWaitOutAnOutage(t *testing.T) {
	t.Parallel()
	const updates, workers = 30, 5
	broker := sim.NewOSBA(sim.AzureCatalog)
	port := rig.FreePort()
	upstream := serveOn(t, port, broker)
	p := run(t, server.Options{BrokerURL: upstream.URL})
	platform := p.From("kubernetes")
	for i := range updates {
		platform.Provision(fmt.Sprint(i), rig.Parameters())
	}
	want(t, platform.Do(http.MethodGet, "/v2/catalog", ""), http.StatusOK)
	upstream.Close()

	began := time.Now()
	firstAnswer := sync.OnceValue(time.Now)
	sent := make([]time.Time, updates)
	parallel(updates, workers, func(i int) {
		sent[i] = time.Now()
		equal(t, "status", platform.Update(fmt.Sprint(i), secured).Status, http.StatusServiceUnavailable)
		firstAnswer()
	})
	t.Logf("all were answered in %v", time.Since(began))

	// The outage began before the first answer, so its window is over one window after that.
	tries := map[any]any{}
	for n := range updates {
		line := p.decision(n + 1)
		tries[line["instance"]] = line["tries"]
	}
	for i, at := range sent {
		if at.After(firstAnswer().Add(kubernetesWindow)) {
			equal(t, fmt.Sprint("tries of late update ", i), tries[fmt.Sprint(i)], any(1.0))
		}
	}

	serveOn(t, port, broker)
	want(t, platform.Update("0", secured), http.StatusAccepted)
}

func TestOneInstancesTroubleIsNoOutage(t *testing.T) {
	t.Parallel()
	broker, p := startPlain(t)
	platform := p.From("kubernetes")
	platform.Provision("busy", sized("eu", 1))
	broker.SetFault(onPath("/busy", sim.Fault{Status: http.StatusUnprocessableEntity, Body: `{"error":"ConcurrencyError"}`}))
	want(t, platform.Edit("busy", sim.Object{"size": 2}), http.StatusUnprocessableEntity)
	time.Sleep(kubernetesWindow)

	broker.SetFault(inTurn(http.MethodPatch, overloaded))
	want(t, resize(platform), http.StatusOK)
}

// Service Manager hangs up after ten seconds.
func TestALasting502IsRelayedWithinTheWindow(t *testing.T) {
	t.Parallel()
	broker, p := startPlain(t)
	lasting := sim.Fault{Status: http.StatusBadGateway, Body: `{"description":"quota is used up"}`, Header: http.Header{"Retry-After": {"3"}}}
	broker.SetFault(failing(http.MethodPatch, -1, lasting))
	want(t, resize(p.From("sapcp")), http.StatusBadGateway, "quota is used up")
	if tries := len(broker.Take(http.MethodPatch)); tries > 3 {
		t.Errorf("%d tries, three seconds apart, do not fit in eight seconds", tries)
	}
}

func TestA409IsRetriedWhileTheInstanceIsBusy(t *testing.T) {
	t.Parallel()
	const conflicts = 5 // More than are tried briefly.
	for _, body := range []string{`{"error":"ConcurrencyError"}`, "{}"} {
		broker, p := startPlain(t)
		left := conflicts
		broker.SetFault(func(r sim.Request) sim.Fault {
			switch {
			case left > 0 && r.Method == http.MethodPatch:
				left--
				return sim.Fault{Status: http.StatusConflict, Body: body}
			case left > 0:
				return onPath("/last_operation", sim.Fault{Status: http.StatusOK, Body: `{"state":"in progress"}`})(r)
			}
			return sim.Fault{}
		})
		want(t, resize(p.From("cloudfoundry")), http.StatusOK)
	}
}

func TestAnEmptyErrorGetsADescription(t *testing.T) {
	t.Parallel()
	broker, p := startPlain(t)
	broker.SetFault(failing(http.MethodPatch, -1, sim.Fault{Status: http.StatusConflict, Body: "{}"}))
	a := resize(p.Platform)
	want(t, a, http.StatusConflict)
	if a.Field("description") == "" {
		t.Errorf("got %s", a)
	}
}

func TestARateLimitDoesNotHideTheBrokersReason(t *testing.T) {
	t.Parallel()
	reason := sim.Fault{Status: http.StatusInternalServerError, Body: `{"description":"size must be a multiple of 16"}`}
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		broker, p := startPlain(t)
		later := retryAfter("60")
		later.Status = status
		broker.SetFault(inTurn(http.MethodPatch, reason, later))
		want(t, resize(p.Platform), http.StatusInternalServerError, "multiple of 16")
	}
}
