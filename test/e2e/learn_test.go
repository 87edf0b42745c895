package e2e

import (
	"net/http"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// neverWithoutPlan fails the test if OSBA got an update with parameters and no plan_id.
func neverWithoutPlan(t *testing.T, broker *sim.Broker) {
	t.Helper()
	for _, r := range broker.Take(http.MethodPatch) {
		if body, _ := gen.Decode([]byte(r.Body)).(sim.Object); body["parameters"] != nil && body["plan_id"] == nil {
			t.Errorf("sent %s", r.Body)
		}
	}
}

func TestAnOldOSBAInstanceUpdatesWithNoOperatorStep(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	for _, id := range []string{"updated", "moved"} {
		broker.Seed(id, p.Service, p.OtherPlan, rig.Parameters())
	}
	want(t, p.Update("updated", secured), http.StatusAccepted)
	equal(t, "plan source", p.decision(1)["plan_source"], any("probe"))
	equal(t, "plan", broker.Instance("updated").Plan, p.OtherPlan)
	want(t, p.Update("updated", moved), http.StatusBadRequest, refused)
	equal(t, "probes the second time", p.decision(2)["probes"], nil)

	a := p.Update("moved", moved)
	want(t, a, http.StatusBadRequest, refused, "provisioning: location.")
	equal(t, "runs", broker.Instance("moved").Runs, 0)
	want(t, p.Update("moved", secured), http.StatusAccepted)
	want(t, p.Update("missing", secured), http.StatusBadRequest)
	p.wantMetric(0, "osb_proxy_unverified_strips_total")
	neverWithoutPlan(t, broker)
}

func TestProbesHoldOnlyWhatTheClosedSchemaForbids(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "parameters: {rules: [{provision_only: [storage]}]}")
	broker.Seed("db", p.Service, p.Plan, rig.Parameters("storage", 10))
	p.Update("db", rig.Parameters("storage", 20, "sslEnforcement", "enabled"))
	for _, r := range broker.Take(http.MethodPatch) {
		if strings.Contains(r.Body, "storage") && !strings.Contains(r.Body, "sslEnforcement") {
			t.Errorf("sent %s", r.Body)
		}
	}
	equal(t, "runs", broker.Instance("db").Runs, 1)
}

func TestBusyAndFailedOSBAInstances(t *testing.T) {
	t.Parallel()
	broker := sim.NewOSBA(sim.AzureCatalog)
	p := start(t, broker, "")
	direct := rig.Platform{URL: host(t, broker), Offering: sim.Azure}
	p.Provision("recorded", rig.Parameters())
	broker.Hold(true)
	for _, id := range []string{"old", "recorded"} {
		broker.Seed(id, p.Service, p.Plan, rig.Parameters())
		want(t, direct.Send(id, rig.Body{Plan: p.Plan, Parameters: sim.Object{"storage": 20}}), http.StatusAccepted)
	}
	want(t, p.Update("old", secured), http.StatusUnprocessableEntity, "ConcurrencyError")
	want(t, p.Update("recorded", secured), http.StatusConflict)
	for _, id := range []string{"old", "recorded"} {
		broker.Finish(id, false)
		want(t, p.Update(id, secured), http.StatusBadRequest, "InstanceFailedAtBroker", "Create a new instance")
	}
	neverWithoutPlan(t, broker)
}

func TestAnInstanceOnAHiddenPlanIsNeverSentWithoutOne(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	broker.Seed("db", p.Service, "hidden", rig.Parameters())
	want(t, p.Update("db", secured), http.StatusBadRequest, "PlanUnknown", "adopt")
	want(t, p.Update("db", nil), http.StatusOK)
	neverWithoutPlan(t, broker)
}

func TestAStaleRecordIsRelearned(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	p.Provision("db", rig.Parameters())
	broker.Seed("db", p.Service, p.OtherPlan, rig.Parameters()) // Moved behind the proxy's back.
	want(t, p.Update("db", secured), http.StatusAccepted)
	equal(t, "plan", broker.Instance("db").Plan, p.OtherPlan)
	rig.Contains(t, p.command("instances", "list"), p.OtherPlan)
}

func TestAPlanChangeThatOSBAIgnoresLeavesAWayBack(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	p.Provision("db", rig.Parameters())
	believed := &rig.Previous{Plan: p.OtherPlan}
	want(t, p.Send("db", rig.Body{Plan: p.OtherPlan, Previous: &rig.Previous{Plan: p.Plan}}), http.StatusBadRequest, "PlanChangeIgnored")
	equal(t, "outcome", p.decision(1)["outcome"], any("refused"))
	rig.Contains(t, p.command("instances", "list"), p.Plan)
	want(t, p.Send("db", rig.Body{Previous: believed, Parameters: secured}), http.StatusBadRequest, "PlanMismatch", `back to \"basic\"`)
	want(t, p.Send("db", rig.Body{Previous: believed}), http.StatusOK)
	want(t, p.Send("db", rig.Body{Plan: p.Plan, Previous: believed, Parameters: secured}), http.StatusAccepted)
	equal(t, "plan", broker.Instance("db").Plan, p.Plan)
}

func TestAnOSBAPlanChangeWhoseReplyIsLostSucceeds(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	p.Provision("db", rig.Parameters())
	broker.Hold(true)
	broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Applied: true, Reset: true}))
	want(t, p.Send("db", rig.Body{Plan: p.OtherPlan, Previous: &rig.Previous{Plan: p.Plan}, Parameters: secured}), http.StatusAccepted)
	equal(t, "runs", broker.Instance("db").Runs, 1)
}

func TestARetrievableInstanceIsFetched(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "retry: {window: 200ms}")
	for _, id := range []string{"updated", "moved", "down"} {
		broker.Seed(id, p.Service, p.OtherPlan, rig.Parameters())
	}
	want(t, p.Update("updated", secured), http.StatusAccepted)
	equal(t, "plan", broker.Instance("updated").Plan, p.OtherPlan)
	equal(t, "plan source", p.decision(1)["plan_source"], any("broker"))
	want(t, p.Update("moved", moved), http.StatusBadRequest, "Could not be checked", "location") // A GET never proves a change.

	broker.Seed("partial", p.Service, p.Plan, sim.Object{"location": "eastus"})
	want(t, p.Update("partial", secured), http.StatusBadRequest, "Could not be checked", "resourceGroup")
	p.wantMetric(2, "osb_proxy_unverified_updates_total")

	broker.SetFault(failing(http.MethodGet, -1, sim.Fault{Status: http.StatusServiceUnavailable}))
	want(t, p.Send("down", rig.Body{Plan: p.OtherPlan, Parameters: secured}), http.StatusServiceUnavailable)
	want(t, p.Send("down", rig.Body{Plan: p.OtherPlan, Parameters: sim.Object{"storage": 2}}), http.StatusAccepted)
}

func TestA400GetsAdviceAndKeepsItsBody(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "")
	p.Provision("db", rig.Parameters())
	for body, advised := range map[string]string{
		`{"error":"E", "description":"plan update not possible", "x":1.0}`: `{"error":"E", "description":"plan update not possible. ` +
			`The instance is still on plan \"small\": set the plan back to that and send the update again to recover.", "x":1.0}`,
		`<html>`: `<html>`,
	} {
		broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Status: http.StatusBadRequest, Body: body}))
		equal(t, "answer", p.Send("db", rig.Body{Plan: p.OtherPlan, Previous: &rig.Previous{Plan: p.Plan}}).String(), "400 "+advised)
		want(t, p.Update("db", nil), http.StatusAccepted)
		equal(t, "plan", broker.Instance("db").Plan, p.Plan)
	}
}

func TestAnAssumptionIsCheckedBeforeItIsGroundForARefusal(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "parameters: {on_unverified: strip}")
	broker.Seed("db", p.Service, p.Plan, rig.Parameters())
	broker.SetFault(func(r sim.Request) (f sim.Fault) {
		if r.Method == http.MethodGet && strings.HasSuffix(r.Path, "/db") {
			f.Status = http.StatusNotFound
		}
		return f
	})
	want(t, p.Await("db", p.Send("db", rig.Body{Previous: &rig.Previous{Plan: p.Plan}, Parameters: moved})), http.StatusAccepted) // westus is now assumed.
	p.wantMetric(2, "osb_proxy_unverified_strips_total")
	broker.SetFault(nil)
	want(t, p.Update("db", secured), http.StatusAccepted)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
}

func TestAdoptSaysHowToSettleAnAssumedValue(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	p := start(t, broker, "parameters: {on_unverified: strip}")
	p.Offering = genericOffering
	broker.Seed("db", p.Service, p.Plan, sized("eu", 1))
	want(t, p.Edit("db", sized("eu", 2)), http.StatusOK)

	listed := rig.Write(t, t.TempDir(), "list.jsonl", `{"instance_id":"db","parameters":{"region":"eu"}}`)
	rig.Contains(t, p.command("adopt", listed, "--dry-run"), "another value of region", "instances forget")
	p.command("instances", "forget", "db")
	p.command("adopt", listed)
	rig.Contains(t, strings.Join(strings.Fields(p.command("instances", "show", "db")), " "), "region proven")
}

func TestAnOSBAPlanChangeSucceedsOnlyIfItStartedARun(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	change := rig.Body{Plan: p.OtherPlan, Parameters: secured}
	p.Provision("idle", rig.Parameters())
	want(t, p.Await("idle", p.Send("idle", change)), http.StatusAccepted)
	equal(t, "plan", p.recordedPlan("idle"), p.OtherPlan)

	p.Provision("running", rig.Parameters())
	broker.Hold(true)
	want(t, p.Send("running", rig.Body{Parameters: secured}), http.StatusAccepted)
	want(t, p.Send("running", change), http.StatusUnprocessableEntity, "ConcurrencyError")
	equal(t, "plan", p.recordedPlan("running"), p.Plan)
}
