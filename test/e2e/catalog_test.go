package e2e

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

const marked = `{"properties":{"region":{"prohibitUpdate":true},"size":{}}}`

func catalogFetches(requests []sim.Request) (n int) {
	for _, r := range requests {
		if strings.HasSuffix(r.Path, "/v2/catalog") {
			n++
		}
	}
	return n
}

func onCatalog(fault sim.Fault) func(sim.Request) sim.Fault {
	return func(r sim.Request) sim.Fault {
		if strings.HasSuffix(r.Path, "/v2/catalog") {
			return fault
		}
		return sim.Fault{}
	}
}

func TestAnUpdateThatDependsOnACatalogThatIsDownGets503(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "retry: {window: 300ms}")
	broker.SetFault(onCatalog(sim.Fault{Status: http.StatusBadGateway}))
	want(t, p.Provision("db", rig.Parameters()), http.StatusAccepted)
	want(t, p.Update("db", moved), http.StatusServiceUnavailable, "CatalogUnavailable")
	want(t, p.Update("db", sim.Object{"storage": 20}), http.StatusAccepted)
	broker.SetFault(nil)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
}

func TestAMissingOrUnreadableCatalogSaysNothing(t *testing.T) {
	t.Parallel()
	for _, fault := range []sim.Fault{{Status: http.StatusNotFound}, {Status: http.StatusNotImplemented}, {Status: http.StatusOK, Body: "<html>"}} {
		broker, p := csb(t, "")
		broker.SetFault(onCatalog(fault))
		p.Provision("db", rig.Parameters())
		want(t, p.Await("db", p.Send("db", rig.Body{Plan: p.Plan, Parameters: sim.Object{"storage": 2}})), http.StatusAccepted)
		want(t, p.Send("db", rig.Body{Plan: p.Plan, Parameters: moved}), http.StatusBadRequest, "data loss")
		parallel(50, 1, func(int) { p.Update("db", secured) })
		if n := catalogFetches(broker.Take()); n > 10 {
			t.Errorf("%d fetches of a catalog that answers %d", n, fault.Status)
		}
	}
}

func TestCatalogChangesAreFollowed(t *testing.T) {
	t.Parallel()
	broker := sim.NewCSB(gen.Catalog(marked, ""))
	p := start(t, broker, "")
	p.Offering = sim.Offering{Service: "s", Plan: "p2"}
	relist := func() { want(t, p.Do(http.MethodGet, "/v2/catalog", ""), http.StatusOK) }
	relist()
	broker.SetCatalog(gen.Catalog(marked, "", marked, ""))
	p.Provision("db", sim.Object{"region": "eu"})
	want(t, p.Update("db", sim.Object{"region": "eu", "size": 1}), http.StatusAccepted) // A new plan is fetched.

	for _, later := range []string{string(gen.Catalog(marked, "")), "garbage"} { // Its rules outlive it.
		broker.SetCatalog([]byte(later))
		relist()
		want(t, p.Update("db", sim.Object{"region": "us"}), http.StatusBadRequest, refused)
	}
}

func TestEachPrefixHasItsOwnCatalog(t *testing.T) {
	t.Parallel()
	strict := sim.NewCSB(gen.Catalog(marked, ""))
	lax := sim.NewCSB(gen.Catalog("", ""))
	mux := http.NewServeMux()
	mux.Handle("/strict/", strict)
	mux.Handle("/lax/", lax)
	p := start(t, mux, "")
	for prefix, status := range map[string]int{"strict": http.StatusBadRequest, "lax": http.StatusAccepted} {
		platform := rig.Platform{URL: p.URL + "/" + prefix, Offering: sim.Offering{Service: "s", Plan: "p1"}}
		platform.Provision(prefix, sim.Object{"region": "eu"})
		want(t, platform.Update(prefix, sim.Object{"region": "us"}), status)
	}
}

func TestUnknownPlansCannotHammerTheCatalog(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "retry: {window: 0s}")
	parallel(200, 20, func(i int) { p.Send("db", rig.Body{Plan: "made-up-" + strconv.Itoa(i), Parameters: secured}) })
	if n := catalogFetches(broker.Take()); n == 0 || n > 20 {
		t.Errorf("%d catalog fetches for 200 updates", n)
	}
}

func TestAWithdrawnPlanIsLeftOutIfTheBrokerRejectsIt(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	p.Provision("db", rig.Parameters())
	p.Update("db", secured)
	broker.SetCatalog([]byte(strings.Replace(string(sim.AzureCatalog), p.Plan, "successor", 1)))
	p.Do(http.MethodGet, "/v2/catalog", "")
	want(t, p.Update("db", nil), http.StatusOK)
	want(t, p.Update("db", rig.Parameters("storage", 20)), http.StatusBadRequest, "InvalidPlanId")
	neverWithoutPlan(t, broker)
}
