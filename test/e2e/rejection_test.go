package e2e

import (
	"net/http"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func rejectsRegionSaying(description string) sim.Traits {
	return sim.Traits{Update: sim.RejectKeys(sim.Rejection{Status: http.StatusBadRequest, Description: description}, "region")}
}

func TestAKeyThatARejectionNamesIsStrippedIfUnchanged(t *testing.T) {
	t.Parallel()
	for _, description := range []string{
		"unknown keys: region",
		"The value provided for region is invalid: unrecognized field",
		"additional properties are not allowed: region",
		"Additional properties are not allowed ('region' was unexpected)",
		`json: unknown field "region"`,
		"region is immutable",
		"parameter region cannot be updated",
	} {
		t.Run(description, func(t *testing.T) {
			t.Parallel()
			broker, p := startGeneric(t, twoPlans("", ""), rejectsRegionSaying(description))
			p.Provision("db", sized("eu", 1))
			want(t, p.Edit("db", sized("eu", 2)), http.StatusOK)
			want(t, p.Edit("db", sized("us", 3)), http.StatusBadRequest)
			wantStored(t, broker, "db", sized("eu", 2))
		})
	}
}

func TestAKeyThatARejectionOnlyMentionsIsKept(t *testing.T) {
	t.Parallel()
	for _, description := range []string{
		"that size is sold out in this region",
		"unknown keys: subregion",
		"unknown keys: network.region",
		"unknown key: colour. Did you mean region?",
		"size cannot be updated while region is degraded",
	} {
		t.Run(description, func(t *testing.T) {
			t.Parallel()
			broker, p := startGeneric(t, twoPlans("", ""), rejectsRegionSaying(description))
			p.Provision("db", sized("eu", 1))
			want(t, p.Edit("db", sized("eu", 2)), http.StatusBadRequest, description)
			equal(t, "updates", len(broker.Take(http.MethodPatch)), 1)
		})
	}
}

func TestNothingIsStrippedAfterATryThatMayHaveLanded(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans(createSchema, openUpdateSchema), rejectsRegion)
	p.Provision("db", sized("eu", 1))
	broker.SetFault(inTurn(http.MethodPatch, sim.Fault{Status: http.StatusBadGateway}))
	wantFailure(t, p.Edit("db", sized("eu", 2)))
	equal(t, "runs", broker.Instance("db").Runs, 0)
}

// startCSB runs the proxy before cloud-service-broker, which has the instances "recorded" and "older".
func startCSB(t *testing.T, catalog []byte) (*sim.Broker, rig.Platform) {
	t.Helper()
	broker := sim.NewCSB(catalog)
	p := start(t, broker, "")
	p.Offering = sim.Cloud
	p.Provision("recorded", rig.Parameters())
	broker.Seed("older", p.Service, p.Plan, rig.Parameters())
	return broker, p.From("kubernetes")
}

func TestCloudServiceBrokerAsItShipsNeedsNoConfiguration(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"recorded", "older"} {
		broker, platform := startCSB(t, sim.CloudCatalogAsShipped)
		want(t, platform.Update(id, moved), http.StatusBadRequest, sim.CloudRefusal)
		equal(t, "runs after a real change", broker.Instance(id).Runs, 0)
		want(t, platform.Update(id, secured), http.StatusAccepted)
		equal(t, "runs", broker.Instance(id).Runs, 1)
		wantStored(t, broker, id, secured)
	}
}

// failRun makes an update that the broker accepts, and that then fails.
func failRun(t *testing.T, broker *sim.Broker, platform rig.Platform, id string, parameters sim.Object) {
	t.Helper()
	accepted := platform.Send(id, rig.Body{Previous: &rig.Previous{Plan: platform.Plan}, Parameters: parameters})
	want(t, accepted, http.StatusAccepted)
	broker.Finish(id, false)
	want(t, platform.Poll(id, accepted.Field("operation")), http.StatusOK, "failed")
}

// After a failed operation, cloud-service-broker answers a GET with 500 until an update has run.
func TestAFailedInstanceOfCloudServiceBrokerCanBeRepaired(t *testing.T) {
	t.Parallel()
	for _, catalog := range [][]byte{sim.CloudCatalog, sim.CloudCatalogAsShipped} {
		broker, platform := startCSB(t, catalog)
		previous := &rig.Previous{Plan: platform.Plan}
		failRun(t, broker, platform, "recorded", rig.Parameters("storage", 1))
		failRun(t, broker, platform, "older", sim.Object{"storage": 1})
		whole := rig.Body{Previous: previous, Parameters: rig.Parameters("storage", 20)}
		want(t, platform.Send("recorded", whole), http.StatusAccepted)
		// Nothing can prove the older one's values, and a 503 would lock its spec for ever.
		want(t, platform.Send("older", whole), http.StatusBadRequest)
		want(t, platform.Send("older", rig.Body{Previous: previous, Parameters: sim.Object{"storage": 20}}), http.StatusAccepted)
	}
}

func TestALastingErrorOfCloudServiceBrokerLeavesAWayBack(t *testing.T) {
	t.Parallel()
	_, platform := startCSB(t, sim.CloudCatalogWithUpgrades)
	want(t, platform.Edit("recorded", secured), http.StatusBadRequest, "maintenance_info")

	_, platform = startCSB(t, sim.CloudCatalogAsShipped)
	want(t, platform.Edit("recorded", rig.Parameters("storag", 1)), http.StatusBadRequest, "storag")
}

// Neither the request nor a GET gives the plan, and the broker answers 500 without one.
func TestAFailedInstanceOfCloudServiceBrokerWithNoKnownPlanLeavesAWayBack(t *testing.T) {
	t.Parallel()
	broker, platform := startCSB(t, sim.CloudCatalogAsShipped)
	failRun(t, broker, platform, "recorded", sim.Object{"storage": 1})
	want(t, platform.Update("recorded", sim.Object{"storage": 20}), http.StatusBadRequest, "plan")
}

func TestAdviceOnABadValueQuotesNothingFromIt(t *testing.T) {
	t.Parallel()
	const secret = "planted-secret"
	for schema, value := range map[string]any{
		`{"additionalProperties":{"type":"integer"}}`:      sim.Object{secret: secret},
		`{"properties":{},"additionalProperties":false}`:   sim.Object{secret: 1},
		`{"patternProperties":{"^p":{"enum":["a"]}}}`:      sim.Object{secret: secret},
		`{"propertyNames":{"maxLength":2}}`:                sim.Object{secret: 1},
		`{"items":{"additionalProperties":{"maximum":0}}}`: []any{sim.Object{secret: 1}},
	} {
		whole := `{"properties":{"tokens":` + schema + `}}`
		broker, p := startGeneric(t, twoPlans(whole, whole), sim.Traits{})
		p.Provision("db", nil)
		broker.SetFault(failing(http.MethodPatch, -1, sim.Fault{Status: http.StatusInternalServerError, Body: "{}"}))
		a := p.From("kubernetes").Edit("db", sim.Object{"tokens": value})
		want(t, a, http.StatusBadRequest, "tokens")
		p.decision(1)
		if strings.Contains(a.Body+p.log.String(), secret) {
			t.Errorf("under %s, the answer or the log holds the secret: %s", schema, a)
		}
	}
}

// Service Catalog locks the spec on any answer but 400.
func TestAKubernetesUpdateThatCanNeverSucceedGets400(t *testing.T) {
	t.Parallel()
	const schema = `{"properties":{"class":{"enum":["medium","large"]}}}`
	for _, c := range []struct {
		name, class string
		fault       sim.Fault
		status      int
		texts       []string
	}{
		{"422", "large", sim.Fault{Status: 422, Body: `{"description":"its words"}`}, 400, nil},
		{"not repeatable", "large", sim.Fault{Status: 500, Body: `{"description":"its words","update_repeatable":false}`}, 400, nil},
		{"500 for a bad value", "lrage", sim.Fault{Status: 500, Body: `{"description":"its words"}`}, 400, []string{"class", "enum"}},
		{"500 for a good value", "large", sim.Fault{Status: 500, Body: `{"description":"its words"}`}, 500, nil},
		{"503 for a bad value", "lrage", sim.Fault{Status: 503, Body: `{"description":"its words"}`}, 503, nil},
		{"busy", "large", sim.Fault{Status: 422, Body: `{"error":"ConcurrencyError","description":"its words"}`}, 422, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			broker, p := startGeneric(t, twoPlans(schema, schema), sim.Traits{})
			p.Provision("db", sim.Object{"class": "medium"})
			broker.SetFault(failing(http.MethodPatch, -1, c.fault))
			edit := sim.Object{"class": c.class}
			want(t, p.From("kubernetes").Edit("db", edit), c.status, append(c.texts, "its words")...)
			if c.status == http.StatusBadRequest {
				want(t, p.From("cloudfoundry").Edit("db", edit), c.fault.Status, "its words")
			}
		})
	}
}
