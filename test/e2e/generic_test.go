package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// genericOffering is what a gen.Catalog offers.
var genericOffering = sim.Offering{Service: "s", Plan: "p1", OtherPlan: "p2"}

// Schemas in which region is provision-only.
const (
	createSchema       = `{"properties":{"region":{},"size":{}}}`
	openUpdateSchema   = `{"properties":{"size":{}}}`
	closedUpdateSchema = `{"properties":{"size":{}},"additionalProperties":false}`
)

// rejectsRegion is a broker that takes no update with a region, and does not say why.
var rejectsRegion = sim.Traits{Update: sim.RejectKeys(sim.Rejection{Status: http.StatusBadRequest, Description: "no"}, "region")}

// twoPlans returns a catalog with these schemas on both plans, whose service has these flags set.
func twoPlans(create, update string, flags ...string) []byte {
	catalog := gen.Catalog(create, update, create, update)
	for _, flag := range flags {
		catalog = bytes.Replace(catalog, []byte(`"id":"s",`), []byte(`"id":"s","`+flag+`":true,`), 1)
	}
	return catalog
}

func startGeneric(t *testing.T, catalog []byte, traits sim.Traits) (*sim.Broker, *proxy) {
	t.Helper()
	broker := sim.NewGeneric(catalog, traits)
	p := start(t, broker, "")
	p.Offering = genericOffering
	return broker, p
}

// spawnGeneric runs the binary before the generic broker at url. It can be run again on the same folder.
func spawnGeneric(t *testing.T, dataDir, url string) *proxy {
	t.Helper()
	p := spawn(t, dataDir, "--broker-url", url)
	p.Offering = genericOffering
	return p
}

func sized(region string, size int) sim.Object { return sim.Object{"region": region, "size": size} }

// wantStored checks all the parameters that the broker has for an instance.
func wantStored(t *testing.T, broker *sim.Broker, id string, parameters sim.Object) {
	t.Helper()
	equal(t, "the broker's parameters", gen.Text(broker.Instance(id).Parameters), gen.Text(parameters))
}

// wantFailure checks that an update which the broker cannot apply is not reported as a success.
func wantFailure(t *testing.T, a rig.Answer) {
	t.Helper()
	if a.Err != nil || a.Succeeded() {
		t.Fatalf("got %.400s, want an error status", a)
	}
}

// onPath returns a fault for every request whose path ends in suffix.
func onPath(suffix string, fault sim.Fault) func(sim.Request) sim.Fault {
	return func(r sim.Request) sim.Fault {
		if strings.HasSuffix(r.Path, suffix) {
			return fault
		}
		return sim.Fault{}
	}
}

// inTurn answers the requests with this method from a list, and the rest as usual.
func inTurn(method string, faults ...sim.Fault) func(sim.Request) sim.Fault {
	return func(r sim.Request) sim.Fault {
		if r.Method != method || len(faults) == 0 {
			return sim.Fault{}
		}
		next := faults[0]
		faults = faults[1:]
		return next
	}
}

func retryAfter(seconds string) sim.Fault {
	return sim.Fault{Status: http.StatusTooManyRequests, Body: `{"description":"slow down"}`, Header: http.Header{"Retry-After": {seconds}}}
}

// inBackground sends a request, and returns where its answer will be.
func inBackground(send func() rig.Answer) <-chan rig.Answer {
	answer := make(chan rig.Answer, 1)
	go func() { answer <- send() }()
	return answer
}
