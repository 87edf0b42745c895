package e2e

import (
	"net/http"
	"testing"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestARecordedPlanThatMayBeStaleIsNotFilledIn(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"plan_updateable"}, {"plan_updateable", "instances_retrievable"}} {
		broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema, flags...), rejectsRegion)
		p.Provision("db", sized("eu", 1))
		broker.Seed("db", p.Service, p.OtherPlan, sized("eu", 1)) // Moved around the proxy.
		want(t, p.Update("db", sized("eu", 2)), http.StatusOK)
		equal(t, "plan", broker.Instance("db").Plan, p.OtherPlan)
	}
}

func TestARecordedPlanThatCannotChangeIsFilledIn(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	p.Provision("db", sized("eu", 1))
	want(t, p.Update("db", sized("eu", 2)), http.StatusOK)
	rig.Contains(t, broker.Take(http.MethodPatch)[0].Body, `"plan_id":"p1"`)
}

// updateThatWaits sends an update that the broker puts off for some seconds, and returns once it has.
func updateThatWaits(t *testing.T, broker *sim.Broker, seconds string, send func() rig.Answer) <-chan rig.Answer {
	t.Helper()
	broker.Take()
	broker.SetFault(inTurn(http.MethodPatch, retryAfter(seconds)))
	answer := inBackground(send)
	rig.Eventually(t, "the update is put off", func() bool { return len(broker.Take(http.MethodPatch)) > 0 })
	return answer
}

func TestARetryDoesNotUndoAPlanChangeAtAnotherReplica(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema, "plan_updateable"), rejectsRegion)
	options := server.Options{BrokerURL: host(t, broker), Store: postgresOptions(t, rig.StartPostgres(t))}
	one := run(t, options)
	two := run(t, options)
	one.Offering = genericOffering
	two.Offering = genericOffering
	one.Provision("db", sized("eu", 1))

	resize := updateThatWaits(t, broker, "7", func() rig.Answer { return one.From("cloudfoundry").Update("db", sized("eu", 2)) })
	want(t, two.Send("db", rig.Body{Plan: two.OtherPlan}), http.StatusOK)
	want(t, <-resize, http.StatusOK)
	equal(t, "plan", broker.Instance("db").Plan, two.OtherPlan)
}

func TestARetryDoesNotLandOnAReusedID(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	p.Provision("db", sized("eu", 1))
	resize := updateThatWaits(t, broker, "2", func() rig.Answer { return p.Edit("db", sized("eu", 2)) })

	want(t, p.Delete("db"), http.StatusOK)
	successor := p.Platform
	successor.Plan = p.OtherPlan
	want(t, successor.Provision("db", sized("us", 1)), http.StatusCreated)
	<-resize
	equal(t, "plan", broker.Instance("db").Plan, p.OtherPlan)
	wantStored(t, broker, "db", sized("us", 1))
}

func TestAStrangersDeleteDoesNotEndARetry(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	p.Provision("db", sized("eu", 1))
	resize := updateThatWaits(t, broker, "2", func() rig.Answer { return p.Edit("db", sized("eu", 2)) })
	want(t, p.As(rig.Basic("no:body")).Delete("db"), http.StatusUnauthorized)
	want(t, <-resize, http.StatusOK)
}
