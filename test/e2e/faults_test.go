package e2e

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	client "osb-proxy/internal/broker"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestUpdatesToOSBASucceedWhileThirtyPercentOfTriesFail(t *testing.T) {
	t.Parallel()
	const updates = 10_000
	broker, p := osba(t, "")
	p.Platform = p.From("cloudfoundry")
	parallel(updates, 32, func(i int) { p.Provision(strconv.Itoa(i), rig.Parameters()) })
	broker.SetFault(sim.Flaky(rand.New(rand.NewPCG(1, 1)), 0.3))
	var failed atomic.Int32
	parallel(updates, 400, func(i int) {
		id := strconv.Itoa(i)
		a := p.Send(id, rig.Body{Parameters: secured})
		broker.Finish(id, true)
		if a.Status/100 != 2 {
			failed.Add(1)
		} else if instance := broker.Instance(id); instance.Parameters["sslEnforcement"] != "enabled" || instance.Runs != 1 {
			t.Errorf("%s: %+v", id, instance)
		}
	})
	t.Logf("%d of %d failed, after %v retries", failed.Load(), updates, p.metric("osb_proxy_retries_total"))
	if failed.Load() > updates/1000 || p.metric("osb_proxy_retries_total") < updates/4 {
		t.Fail()
	}
}

func TestCSBNeverStartsASecondRunForOneRequest(t *testing.T) {
	t.Parallel()
	const updates = 2000
	broker, p := csb(t, "")
	p.Platform = p.From("cloudfoundry")
	parallel(updates, 32, func(i int) { p.Provision(strconv.Itoa(i), rig.Parameters()) })
	broker.Hold(true) // Real runs take minutes.
	broker.SetFault(sim.Flaky(rand.New(rand.NewPCG(2, 2)), 0.3))
	var lost atomic.Int32
	parallel(updates, 200, func(i int) {
		a := p.Send(strconv.Itoa(i), rig.Body{Parameters: secured})
		runs := broker.Instance(strconv.Itoa(i)).Runs
		if runs > 1 || (a.Status == http.StatusAccepted && runs == 0) {
			t.Errorf("%d runs for %s", runs, a)
		}
		if runs == 1 && a.Status != http.StatusAccepted {
			lost.Add(1)
		}
	})
	if lost.Load() == 0 {
		t.Error("no reply was lost after acceptance")
	}
}

func TestATotalOutageSeesNoMoreThanTheRetryRate(t *testing.T) {
	t.Parallel()
	const callers = 200
	broker, p := osba(t, "retry: {window: 4s}")
	broker.SetFault(func(sim.Request) sim.Fault { return sim.Fault{Status: http.StatusServiceUnavailable} })
	began := time.Now()
	parallel(callers, callers, func(i int) {
		equal(t, "status", p.Poll(strconv.Itoa(i), "updating").Status, http.StatusServiceUnavailable)
	})
	retries := len(broker.Take()) - callers
	allowed := int(client.RetriesPerSecond * (time.Since(began).Seconds() + 1))
	if retries > allowed || retries == 0 || p.metric("osb_proxy_retried_requests_total", "over_limit") == 0 {
		t.Errorf("%d retries, where %d are allowed", retries, allowed)
	}
}

// unretrievable is cloud-service-broker with nothing to learn from, so that the record is all there is.
// Its catalog says that plans cannot change, so the recorded one is filled in.
func unretrievable() *sim.Broker {
	return sim.NewCSB([]byte(strings.NewReplacer(`"instances_retrievable": true`, `"instances_retrievable": false`,
		`"plan_updateable": true`, `"plan_updateable": false`).Replace(string(sim.CloudCatalog))))
}

func (p *proxy) recordedPlan(id string) string {
	p.t.Helper()
	return rig.Answer{Body: p.command("instances", "show", id, "-o", "json")}.Field("plan_id")
}

func TestALatePollDoesNotSettleTheNextUpdate(t *testing.T) {
	t.Parallel()
	broker := unretrievable()
	p := start(t, broker, "")
	p.Offering = sim.Cloud
	p.Provision("db", rig.Parameters())
	want(t, p.Send("db", rig.Body{Parameters: secured}), http.StatusAccepted)
	answered := make(chan struct{})
	release := make(chan struct{})
	done := make(chan rig.Answer)
	broker.SetFault(failing(http.MethodGet, 1, sim.Fault{Then: func() { close(answered); <-release }}))
	go func() { done <- p.Poll("db", "tf:db:") }()
	<-answered
	broker.Hold(true)
	want(t, p.Send("db", rig.Body{Plan: p.OtherPlan}), http.StatusAccepted)
	close(release)
	want(t, <-done, http.StatusOK, "succeeded")
	equal(t, "the plan while it changes", p.recordedPlan("db"), "")

	broker.Finish("db", true)
	p.Poll("db", "another-operation")
	equal(t, "the plan after another operation's poll", p.recordedPlan("db"), "")
	for range 2 {
		p.Poll("db", "tf:db:")
		equal(t, "the plan", p.recordedPlan("db"), p.OtherPlan)
	}
}

func TestAFilledPlanNeverUndoesARacingPlanChange(t *testing.T) {
	t.Parallel()
	broker := unretrievable()
	p := start(t, broker, "")
	p.Offering = sim.Cloud
	p.Provision("db", rig.Parameters())
	p.Update("db", secured)
	broker.Take()
	broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Status: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"1"}}}))
	done := make(chan rig.Answer)
	go func() { done <- p.Send("db", rig.Body{Parameters: secured}) }()
	rig.Eventually(t, "the first update backs off", func() bool { return len(broker.Take(http.MethodPatch)) > 0 })
	want(t, p.Send("db", rig.Body{Plan: p.OtherPlan}), http.StatusAccepted)
	want(t, <-done, http.StatusAccepted)
	equal(t, "plan", broker.Instance("db").Plan, p.OtherPlan)
}

func TestAnAcceptedOpaqueUpdateLeavesNothingKnown(t *testing.T) {
	t.Parallel()
	_, p := csb(t, "")
	p.Provision("db", rig.Parameters())
	want(t, p.Await("db", p.Do(http.MethodPatch, rig.Path("db"), `{"service_id":"service-db","PLAN_ID":"plan-large"}`)), http.StatusAccepted)
	equal(t, "plan", p.recordedPlan("db"), "")
}

func TestARepeatedProvisionLeavesTheRecordRight(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	p.Provision("db", rig.Parameters())
	want(t, p.Provision("db", rig.Parameters()), http.StatusOK)
	want(t, p.Provision("db", moved), http.StatusConflict)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
	equal(t, "probes", p.decision(1)["probes"], nil)

	rig.Platform{URL: host(t, broker), Offering: sim.Azure}.Delete("db")
	want(t, p.Provision("db", moved), http.StatusAccepted)
	want(t, p.Update("db", moved), http.StatusOK)
}
