package sim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

type exchange struct {
	Name    string
	Request *struct {
		Method, Path, Query string
		Headers             map[string]string
		BasicAuth           string `json:"basic_auth"`
		Body                json.RawMessage
	}
	Response struct {
		Status int
		Body   string
	}
	Stored *struct {
		Plan string `json:"planId"`
	} `json:"stored_afterwards"`
}

// The simulated OSBA must answer as the real one was recorded to.
func TestOSBAMatchesItsRecording(t *testing.T) {
	broker := sim.NewOSBA(rig.ReadReference(t, "catalogs/osba.json"))
	broker.SetUser("rig-user", "rig-pass")
	broker.Hold(true)
	server := httptest.NewServer(broker)
	defer server.Close()
	for _, id := range []string{"f", "q"} { // The recording leaves their provisioning out.
		broker.Seed(id, sim.Azure.Service, sim.Azure.Plan, rig.Parameters())
	}
	platform := rig.Platform{URL: server.URL}.As(rig.Basic("rig-user:rig-pass"))
	provision := rig.Body{Service: sim.Azure.Service, Plan: sim.Azure.Plan, Parameters: rig.Parameters()}
	platform.Do(http.MethodPut, rig.Path("p"), provision.String())

	replayed := 0
	for _, e := range rig.ReadRecording[exchange](t, "osba.jsonl") {
		// Its storage faults and its router's redirects are not simulated.
		if e.Request == nil || strings.Contains(e.Name, "Redis") || e.Response.Status == http.StatusMovedPermanently {
			continue
		}
		id := strings.Split(e.Request.Path+"///", "/")[3]
		if !strings.Contains(e.Name, "while") {
			broker.Finish(id, e.Name != "poll failed update")
		}
		header := http.Header{"Authorization": {rig.Basic(e.Request.BasicAuth)}, "X-Broker-Api-Version": {e.Request.Headers["X-Broker-API-Version"]}}
		got := rig.Platform{URL: server.URL, Header: header}.Do(e.Request.Method, e.Request.Path+"?"+e.Request.Query, recordedBody(e.Request.Body))
		want := rig.Answer{Status: e.Response.Status, Body: e.Response.Body}
		if got.Status != want.Status || gist(got) != gist(want) {
			t.Errorf("%s: got %.200s, recorded %s", e.Name, got, want)
		}
		if e.Stored != nil && e.Stored.Plan != broker.Instance(id).Plan {
			t.Errorf("%s: plan %s, recorded %s", e.Name, broker.Instance(id).Plan, e.Stored.Plan)
		}
		replayed++
	}
	if replayed < 90 {
		t.Errorf("replayed only %d exchanges", replayed)
	}
}

// recordedBody returns the bytes of a body, which is recorded as JSON or, if it is none, as a string.
func recordedBody(recorded json.RawMessage) string {
	var text string
	if err := json.Unmarshal(recorded, &text); err != nil {
		return string(recorded)
	}
	return text
}

func gist(a rig.Answer) string {
	text := a.Field("error") + "|" + a.Field("operation") + "|" + a.Field("state")
	if a.Field("error") == "ValidationError" { // Of several unknown fields, the real broker names one at random.
		text += strings.Replace(a.Field("description"), "resourceGroup", "location", 1)
	}
	return text
}
