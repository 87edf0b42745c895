package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestAValueWithoutProofIsNeverStripped(t *testing.T) {
	t.Parallel()
	for _, schema := range []string{openUpdateSchema, closedUpdateSchema} {
		broker, p := startGeneric(t, twoPlans(createSchema, schema), rejectsRegion)
		p.Provision("other", sized("eu", 1)) // Advice is for callers whom the broker has accepted.
		broker.Seed("older", p.Service, p.Plan, sized("eu", 1))

		want(t, p.Edit("older", sized("us", 2)), http.StatusBadRequest, "region")
		wantStored(t, broker, "older", sized("eu", 1))

		// The rejected value was not learned, so the true one is not taken for a change.
		back := p.Edit("older", sized("eu", 2))
		want(t, back, http.StatusBadRequest)
		equal(t, "the error on the way back", back.Field("error"), "")
		want(t, p.Edit("older", sim.Object{"size": 2}), http.StatusOK)
	}
}

func TestABrokerThatReplacesParametersLosesNone(t *testing.T) {
	t.Parallel()
	replaces := sim.Traits{Update: func(u sim.Update) (sim.Object, *sim.Rejection) { return u.Sent, nil }}
	broker, p := startGeneric(t, twoPlans(createSchema, openUpdateSchema), replaces)
	p.Provision("db", sized("eu", 1))
	want(t, p.Edit("db", sized("eu", 2)), http.StatusOK)
	wantStored(t, broker, "db", sized("eu", 2))
}

func TestAValueThatAnUpdateLeftOutIsNoLongerProven(t *testing.T) {
	t.Parallel()
	const (
		create = `{"properties":{"size":{},"network":{"properties":{"cidr":{}}}}}`
		update = `{"properties":{"size":{},"network":{"additionalProperties":false}}}`
	)
	replaces := sim.Traits{Update: func(u sim.Update) (sim.Object, *sim.Rejection) {
		if strings.Contains(gen.Text(u.Sent), "cidr") {
			return nil, &sim.Rejection{Status: http.StatusBadRequest, Description: "unknown keys: network"}
		}
		return u.Sent, nil
	}}
	for name, catalog := range map[string][]byte{"schemas": twoPlans(create, update), "none": twoPlans("", "")} {
		t.Run(name, func(t *testing.T) {
			_, p := startGeneric(t, catalog, replaces)
			whole := sim.Object{"size": 1, "network": sim.Object{"cidr": "10/8"}}
			p.Provision("db", whole)
			want(t, p.Edit("db", sim.Object{"size": 2}), http.StatusOK) // The broker drops the network.
			wantFailure(t, p.Edit("db", whole))
		})
	}
}

func TestAPositionInAnArrayProvesNothing(t *testing.T) {
	t.Parallel()
	const (
		create = `{"properties":{"size":{},"nodes":{"items":{"properties":{"name":{},"stopped":{}}}}}}`
		update = `{"properties":{"size":{},"nodes":{"items":{"properties":{"name":{}},"additionalProperties":false}}}}`
	)
	withNode := func(name string, size int) sim.Object {
		return sim.Object{"size": size, "nodes": []any{sim.Object{"name": name, "stopped": true}}}
	}
	_, p := startGeneric(t, twoPlans(create, update), rejectsAnywhere("stopped"))
	p.Provision("db", withNode("a", 1))
	want(t, p.Edit("db", withNode("b", 1)), http.StatusBadRequest)
	want(t, p.Edit("db", withNode("a", 2)), http.StatusOK)
}

// rejectsAnywhere is a broker that takes no update with a member of this name, at any depth.
func rejectsAnywhere(member string) sim.Traits {
	return sim.Traits{Update: func(u sim.Update) (sim.Object, *sim.Rejection) {
		if strings.Contains(gen.Text(u.Sent), `"`+member+`":`) {
			return nil, &sim.Rejection{Status: http.StatusBadRequest, Description: "no"}
		}
		return sim.Merge(u.Stored, u.Sent), nil
	}}
}

func TestAChangePastAnInternalLimitIsNotDropped(t *testing.T) {
	t.Parallel()
	const (
		createDisk = `{"properties":{"kind":{},"gb":{}}}`
		updateDisk = `{"properties":{"gb":{}},"additionalProperties":false}`
	)
	disk := func(kind string) sim.Object { return sim.Object{"kind": kind, "gb": 1} }

	for _, width := range []int{2_000, 30_000} {
		list := func(item string) string { return `{"properties":{"disks":{"items":` + item + `}}}` }
		endingIn := func(kind string) sim.Object {
			return sim.Object{"disks": append(slices.Repeat([]any{disk("ssd")}, width), disk(kind))}
		}
		_, p := startGeneric(t, twoPlans(list(createDisk), list(updateDisk)), rejectsAnywhere("kind"))
		p.Provision("db", endingIn("ssd"))
		want(t, p.Edit("db", endingIn("hdd")), http.StatusBadRequest)
	}

	for _, depth := range []int{9, 40} {
		nest := func(leaf string) string {
			return strings.Repeat(`{"properties":{"in":`, depth) + leaf + strings.Repeat("}}", depth)
		}
		holding := func(kind string) sim.Object {
			value := disk(kind)
			for range depth {
				value = sim.Object{"in": value}
			}
			return value
		}
		_, p := startGeneric(t, twoPlans(nest(createDisk), nest(updateDisk)), rejectsAnywhere("kind"))
		p.Provision("db", holding("ssd"))
		want(t, p.Edit("db", holding("hdd")), http.StatusBadRequest)
	}
}

func TestASchemaDefaultProvesNothing(t *testing.T) {
	t.Parallel()
	const create = `{"properties":{"size":{},"region":{"default":"us","prohibitUpdate":true}}}`
	broker, p := startGeneric(t, twoPlans(create, ""), rejectsRegion)
	p.Provision("db", sim.Object{"size": 1}) // Its region is the operator's default, whatever that is.
	want(t, p.Edit("db", sized("us", 2)), http.StatusBadRequest)
	sent := broker.Take(http.MethodPatch)
	if len(sent) != 1 || !strings.Contains(sent[0].Body, `"region":"us"`) {
		t.Errorf("the broker did not get to decide on the region: %v", sent)
	}
}

func TestEmptiedParametersAreSentAsAnEmptyObject(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	p.Provision("db", sized("eu", 1))
	want(t, p.Edit("db", sim.Object{"region": "eu"}), http.StatusOK)
	rig.Contains(t, broker.Take(http.MethodPatch)[0].Body, `"parameters":{}`)
}

func TestARecordProvesNothingUnderAnotherPrefix(t *testing.T) {
	t.Parallel()
	catalog := twoPlans(createSchema, closedUpdateSchema)
	production := sim.NewGeneric(catalog, rejectsRegion)
	staging := sim.NewGeneric(catalog, rejectsRegion)
	mux := http.NewServeMux()
	mux.Handle("/production/", production)
	mux.Handle("/staging/", staging)
	p := start(t, mux, "")
	toProduction := rig.Platform{URL: p.URL + "/production", Offering: sim.Offering{Service: "s", Plan: "p1"}}
	toStaging := rig.Platform{URL: p.URL + "/staging", Offering: sim.Offering{Service: "s", Plan: "p2"}}
	toProduction.Provision("db", sized("eu", 1))
	toStaging.Provision("db", sized("us", 1))

	want(t, toProduction.Edit("db", sized("us", 2)), http.StatusBadRequest)
	if a := toProduction.Edit("db", sized("eu", 2)); a.Field("error") == refused {
		t.Errorf("an unchanged region got %s", a)
	}
	want(t, toProduction.Update("db", sim.Object{"size": 3}), http.StatusOK)
	equal(t, "plan", production.Instance("db").Plan, "p1")
}

func TestKymaShowsItsValuesOneLevelDown(t *testing.T) {
	t.Parallel()
	cluster := func(region string, nodes int) sim.Object { return sim.Object{"region": region, "autoScalerMax": nodes} }
	broker := sim.NewKyma()
	p := start(t, broker, "")
	p.Offering = sim.Kyma
	broker.Seed("older", p.Service, p.Plan, cluster("eu-central-1", 5))

	want(t, p.Edit("older", cluster("us-east-1", 6)), http.StatusBadRequest)
	wantStored(t, broker, "older", cluster("eu-central-1", 5))
	want(t, p.Edit("older", cluster("eu-central-1", 6)), http.StatusAccepted)
	wantStored(t, broker, "older", cluster("eu-central-1", 6))
}

func TestAFetchNeverProvesAChange(t *testing.T) {
	t.Parallel()
	masks := sim.Traits{Show: func(sim.Object) sim.Object { return sim.Object{"region": "***"} }}
	broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema, "instances_retrievable"), masks)
	p.Provision("other", sized("eu", 1))
	broker.Seed("older", p.Service, p.Plan, sized("eu", 1))
	want(t, p.Update("older", sized("eu", 2)), http.StatusOK) // It names no plan, so the instance is fetched.
	wantStored(t, broker, "older", sized("eu", 2))
}

func TestAnUpdateDoesNotWaitForACatalogThatIsDown(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	broker.SetFault(onPath("/catalog", sim.Fault{Status: http.StatusInternalServerError}))
	p.Provision("db", sized("eu", 1))
	p.Provision("other", sized("eu", 1))
	want(t, p.Edit("other", sim.Object{"size": 2}), http.StatusOK)

	// The catalog might have rescued this one, and a passing fault must not earn a 400.
	want(t, p.Edit("db", sized("eu", 3)), http.StatusServiceUnavailable)
	broker.SetFault(nil)
	rig.Eventually(t, "the catalog is read", func() bool { return p.Edit("db", sized("eu", 3)).Succeeded() })
}

func TestCatalogsThatVaryByCallerDoNotReplaceEachOther(t *testing.T) {
	t.Parallel()
	for _, header := range []http.Header{
		{"X-Broker-Api-Version": {"2.17"}},
		{"Authorization": {rig.Basic("other:made-up")}},
	} {
		// To the other caller, region is updatable.
		strict := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
		lenient := sim.NewGeneric(twoPlans(createSchema, createSchema), sim.Traits{})
		p := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			user, _, _ := r.BasicAuth()
			if user == sim.Username && r.Header.Get("X-Broker-Api-Version") != "2.17" {
				strict.ServeHTTP(w, r)
				return
			}
			r.SetBasicAuth(sim.Username, sim.Password)
			lenient.ServeHTTP(w, r)
		}), "")
		p.Offering = genericOffering
		other := p.Platform
		other.Header = header
		p.Provision("strict", sized("eu", 1))
		other.Provision("lenient", sized("eu", 1))

		for i, region := range []string{"us", "asia"} {
			want(t, p.Do(http.MethodGet, "/v2/catalog", ""), http.StatusOK)
			want(t, other.Edit("lenient", sized(region, 1)), http.StatusOK)
			wantStored(t, lenient, "lenient", sized(region, 1))
			want(t, other.Do(http.MethodGet, "/v2/catalog", ""), http.StatusOK)
			want(t, p.Edit("strict", sized("eu", 2+i)), http.StatusOK)
		}
	}
}
