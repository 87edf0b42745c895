package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestARejectedUpdateGoesThroughAndARealChangeIsRefused(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	want(t, p.Provision("db", rig.Parameters()), http.StatusAccepted)
	p.Header = http.Header{
		"X-Broker-Api-Request-Identity":     {"request-1"},
		"X-Broker-Api-Originating-Identity": {"kubernetes " + base64.StdEncoding.EncodeToString([]byte(`{"username":"deployer\n"}`))},
	}
	want(t, p.Update("db", secured), http.StatusAccepted)
	equal(t, "sslEnforcement", broker.Instance("db").Parameters["sslEnforcement"], any("enabled"))
	line := p.decision(1)
	for key, value := range (rig.Line{
		"broker": "default", "instance": "db", "service": "azure-postgresql-9-6", "plan": "basic", "plan_source": "record", "plan_filled": true,
		"outcome": "stripped", "request_identity": "request-1", "user": "deployer\n", "broker_status": 202.0, "tries": 1.0,
	}) {
		equal(t, key, line[key], value)
	}
	rig.Contains(t, gen.Text(line), `"duration_ms":`,
		`{"action":"strip","class":"forbidden","path":"location","reason":"the update schema does not admit it","value":"unchanged"}`)

	broker.Take()
	want(t, p.Update("db", rig.Parameters("location", "westus", "tags", sim.Object{})), http.StatusBadRequest,
		refused, "location", "tags", `"instance_usable":true,"update_repeatable":false`)
	equal(t, "updates at the broker", len(broker.Take(http.MethodPatch)), 0)
	want(t, p.Update("db", secured), http.StatusOK)
	want(t, p.Update("db", nil), http.StatusOK)
	want(t, p.Update("db", rig.Parameters("sslEnforcment", "x")), http.StatusBadRequest, "sslEnforcment is invalid")

	p.wantMetric(3, "osb_proxy_parameters_stripped_total", `parameter="location"`)
	p.wantMetric(2, "osb_proxy_parameters_refused_total")
	p.wantMetric(5, "osb_actions_total", `action="update"`)
	p.wantMetric(1, "osb_proxy_instances")
	rig.Contains(t, p.command("instances", "show", "db"), "refuse location (changed)", `deployer\u000a`)
	p.Delete("db")
	p.wantMetric(0, "osb_proxy_instances")
}

func TestRequestShapesOfOtherPlatforms(t *testing.T) {
	t.Parallel()
	const (
		parameters = `"parameters":{"location":"eastus","sslEnforcement":"enabled"}`
		stripped   = `"parameters":{"sslEnforcement":"enabled"}`
	)
	for name, shape := range map[string]string{
		"Cloud Foundry": `{"service_id":"$S","plan_id":"$P",` + parameters + `,"context":{"platform":"cloudfoundry","instance_name":"db"},` +
			`"previous_values":{"plan_id":"$P","service_id":"$S","organization_id":"o","space_id":"s","maintenance_info":{}}}`,
		"Service Manager": `{"service_id":"$S","plan_id":"$P",` + parameters + `,"previous_values":{"plan_id":"$P"},` +
			`"context":{"platform":"service-manager", "z":1.0,"a":"\u003c","signature":"c2lnbmVk"}}`,
	} {
		for _, personality := range []func(*testing.T, string) (*sim.Broker, *proxy){osba, csb} {
			broker, p := personality(t, "")
			p.Provision("db", rig.Parameters())
			body := strings.NewReplacer("$S", p.Service, "$P", p.Plan).Replace(shape)
			want(t, p.Do(http.MethodPatch, rig.Path("db"), body), http.StatusAccepted)
			equal(t, name, broker.Take(http.MethodPatch)[0].Body, strings.Replace(body, parameters, stripped, 1))
		}
	}
}

type recordedAction struct {
	Name      string
	Exchanges []struct {
		Request struct {
			Method, Path, Query, Body string
			Headers                   http.Header
		}
	}
}

func TestRecordedServiceCatalogUpdatesSucceed(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"0.3", "0.2.1"} {
		for _, killed := range []bool{false, true} {
			broker := sim.NewOSBA(rig.ReadReference(t, "catalogs/osba.json"))
			broker.SetUser("rig-user", "rig-pass")
			url := host(t, broker)
			dir := t.TempDir()
			p := spawn(t, dir, "--broker-url", url)
			id := ""
			for _, action := range rig.ReadRecording[recordedAction](t, "service-catalog-"+version+".jsonl") {
				isUpdate := strings.HasPrefix(action.Name, "postgresql: sslEnforcement changed")
				if isUpdate && killed {
					p.kill()
					p = spawn(t, dir, "--broker-url", url)
				}
				for _, e := range action.Exchanges {
					r := e.Request
					p.Header = r.Headers
					if p.Do(r.Method, r.Path+"?"+r.Query, r.Body).Status/100 != 2 {
						t.Fatalf("%s, %s: %s", version, action.Name, p.log)
					}
					id = filepath.Base(r.Path)
				}
				if isUpdate {
					break
				}
			}
			broker.Finish(id, true)
			equal(t, version, broker.Instance(id).Parameters["sslEnforcement"], any("enabled"))
			equal(t, "probes", p.decision(1)["probes"], nil)
		}
	}
}

func TestAnUnchangedValueOutsideTheUpdateSchemaIsStripped(t *testing.T) {
	t.Parallel()
	broker := sim.NewOSBA(rig.ReadReference(t, "catalogs/osba.json"))
	p := start(t, broker, "")
	p.Offering = sim.Offering{Service: "9a3e28fe-8c02-49da-9b35-1b054eb06c95", Plan: "bc4f766a-c372-479c-b0b4-bd9d0546b3ef"}
	account := func(tier string) sim.Object {
		return sim.Object{"location": "eastus", "resourceGroup": "shop", "accountType": "Standard_ZRS", "accessTier": tier}
	}
	p.Provision("blobs", account("Hot"))
	want(t, p.Update("blobs", account("Cool")), http.StatusAccepted)
	rig.Contains(t, gen.Text(p.decision(1)), `"class":"narrowed","path":"accountType"`)
}

func TestRulesServeBrokersWithoutSchemas(t *testing.T) {
	t.Parallel()
	broker := sim.NewCSB(gen.Catalog("", ""))
	p := start(t, broker, "parameters:\n  rules:\n    - {service: s-*, provision_only: [location]}\n    - {service: misspelt, keep: [x]}")
	p.Offering = sim.Offering{Service: "s", Plan: "p1"}
	p.Provision("db", rig.Parameters())
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
	want(t, p.Update("db", sim.Object{"location": "eastus", "size": 2}), http.StatusAccepted)
	rig.Contains(t, broker.Take(http.MethodPatch)[0].Body, `"parameters":{"size":2}`)
	rig.Contains(t, p.log.String(), `"msg":"a rule matches no plan","broker":"default","rule":"parameters.rules[1]"`)
	p.wantMetric(1, "osb_proxy_rules_unmatched")
}

func TestObserveModeTouchesNothingAndStillKeepsRecords(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "mode: observe")
	p.Provision("db", rig.Parameters())
	broker.Seed("old", p.Service, p.Plan, rig.Parameters())
	for i, c := range []struct {
		id      string
		body    rig.Body
		outcome string
	}{
		{"db", rig.Body{Service: p.Service, Parameters: secured}, "stripped"},
		{"db", rig.Body{Service: p.Service, Parameters: moved}, "refused"},
		{"old", rig.Body{Service: p.Service, Parameters: secured}, "unknown"},
		{"old", rig.Body{Service: p.Service, Parameters: sim.Object{"big": strings.Repeat("x", 5<<20)}}, "opaque"},
	} {
		a := p.Send(c.id, c.body)
		sent := broker.Take(http.MethodPatch)
		if a.Status != http.StatusBadRequest || !strings.HasSuffix(a.Field("description"), "unrecognized field") || len(sent) != 1 || sent[0].Body != c.body.String() {
			t.Errorf("update %d: %s after %d requests", i, a, len(sent))
		}
		equal(t, "outcome", p.decision(i + 1)["outcome"], any(c.outcome))
	}
	p.wantMetric(1, "osb_proxy_updates_total", `mode="observe"`, `outcome="refused"`)
	broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Status: http.StatusServiceUnavailable}))
	want(t, p.Update("db", nil), http.StatusServiceUnavailable)
}

func TestNoSecretLeaks(t *testing.T) {
	t.Parallel()
	const secret = "Planted-Secret-7"
	broker := sim.NewOSBA(sim.AzureCatalog)
	p := spawn(t, t.TempDir(), "--config", brokerFile(t, host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.URL.Path, "garbled") {
			broker.ServeHTTP(w, r)
		} else if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = conn.Write([]byte(secret + " is not HTTP\r\n\r\n"))
			_ = conn.Close()
		}
	})), "retry: {window: 1s}"))
	with := func(password string) sim.Object {
		return rig.Parameters("resourceGroup", secret, "tags", sim.Object{secret: secret}, "adminAccountSettings", sim.Object{"adminPassword": password})
	}
	p.Provision("db", with(secret))
	own := []rig.Answer{
		p.Update("db", with(secret+"-changed")),
		p.Do(http.MethodPatch, rig.Path("db"), `{"parameters":{"a":"`+secret+`","b":`+strings.Repeat("[", 200)),
		p.Do(http.MethodPatch, rig.Path("db"), `{"parameters":{"a":`+secret),
		p.Do(http.MethodGet, "/garbled?token="+secret, ""),
	}
	want(t, own[0], http.StatusBadRequest, refused)
	want(t, own[3], http.StatusServiceUnavailable)
	want(t, p.Do(http.MethodPut, "/v2/service_instances/db/service_bindings/b", "{}"), http.StatusCreated, "made-up-binding-password")
	for _, status := range []int{http.StatusBadRequest, http.StatusInternalServerError, http.StatusAccepted} {
		quoting, _ := json.Marshal(map[string]string{"error": secret, "description": secret, "operation": secret})
		broker.SetFault(failing(http.MethodPatch, 3, sim.Fault{Status: status, Body: string(quoting)}))
		want(t, p.Send("db", rig.Body{Plan: p.OtherPlan, Parameters: with(secret)}), status, secret)
	}
	places := map[string]string{"errors": gen.Text(own), "metrics": p.scrape(), "export": p.command("instances", "export")}
	p.drain()
	records, err := os.ReadFile(filepath.Join(p.dataDir, "records.db"))
	rig.Must(t, err)
	places["store"], places["log"] = string(records), p.log.String()
	for place, text := range places {
		for _, planted := range []string{secret, sim.Password, "made-up-binding-password", base64.StdEncoding.EncodeToString([]byte(sim.Username + ":" + sim.Password))} {
			if strings.Contains(text, planted) || text == "" {
				t.Errorf("%s holds %q", place, planted)
			}
		}
	}
}
