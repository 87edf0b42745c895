package profile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// simulated is the instance db at a simulated broker, reached without a socket.
type simulated struct{ broker *sim.Broker }

func (s simulated) do(ctx context.Context, method, path string, body []byte) *osb.Answer {
	r := httptest.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	r.SetBasicAuth(sim.Username, sim.Password)
	r.Header.Set(osb.HeaderVersion, "2.14")
	w := httptest.NewRecorder()
	s.broker.ServeHTTP(w, r)
	return &osb.Answer{Status: w.Code, Header: w.Header(), Body: w.Body.Bytes()}
}

func (s simulated) Fetch(ctx context.Context) (*osb.Answer, error) {
	return s.do(ctx, http.MethodGet, rig.Path("db"), nil), nil
}

func (s simulated) LastOperation(ctx context.Context) (string, error) {
	return s.do(ctx, http.MethodGet, "/v2/service_instances/db/last_operation?operation=updating", nil).Reply().State, nil
}

func (s simulated) Probe(ctx context.Context, body []byte) (*osb.Answer, error) {
	return s.do(ctx, http.MethodPatch, rig.Path("db"), body), nil
}

// fetches is an instance that only answers a GET.
type fetches struct {
	Instance
	answer osb.Answer
}

func (f fetches) Fetch(context.Context) (*osb.Answer, error) { return &f.answer, nil }

// behindPage is an instance whose probes get a gateway's page.
type behindPage struct{ Instance }

func (behindPage) Probe(context.Context, []byte) (*osb.Answer, error) {
	return &osb.Answer{Status: http.StatusOK, Body: []byte("<html>maintenance</html>")}, nil
}

func TestAGatewaysPageProvesNothing(t *testing.T) {
	catalog, err := schema.Parse(sim.AzureCatalog)
	rig.Must(t, err)
	update := request(t, rig.Body{Service: sim.Azure.Service, Parameters: sim.Object{"location": "westus"}})
	q := Question{Request: update, Service: catalog.Service(sim.Azure.Service), Plan: sim.Azure.Plan, Unproven: update.Parameters}
	if lesson, err := (osba{}).Learn(t.Context(), behindPage{}, q); err == nil || len(lesson.Reported) > 0 {
		t.Errorf("got %+v, %v", lesson, err)
	}
}

func request(t *testing.T, body rig.Body) *osb.Request {
	t.Helper()
	r, err := osb.ParseRequest([]byte(body.String()))
	rig.Must(t, err)
	return r
}

// summary is a lesson, or the code of an error.
func summary(lesson Lesson, err error) string {
	if own, ok := errors.AsType[*osb.Error](err); ok {
		return own.Code
	}
	if err != nil {
		return err.Error()
	}
	words := []string{map[string]string{sim.Azure.Plan: "basic", sim.Azure.OtherPlan: "other", "p": "p"}[lesson.Plan]}
	for _, v := range lesson.Reported {
		words = append(words, "="+v.Name)
	}
	for _, name := range lesson.Differs {
		words = append(words, "!"+name)
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

func TestSelect(t *testing.T) {
	for _, c := range []struct {
		setting string
		clues   Clues
		want    string
	}{
		{Auto, Clues{}, "generic"},
		{Auto, Clues{ServiceID: sim.Azure.Service}, "osba"},
		{Auto, Clues{ServiceID: kymaService}, "kyma"},
		{Auto, Clues{Description: "attempt to update parameter that " + csbProhibited}, "cloud-service-broker"},
		{"generic", Clues{ServiceID: sim.Azure.Service}, "generic"},
		{"osba", Clues{}, "osba"},
	} {
		if got := Select(c.setting, c.clues).Name(); got != c.want {
			t.Errorf("%s with %+v is %s, want %s", c.setting, c.clues, got, c.want)
		}
	}
}

func TestWhatAGETTeaches(t *testing.T) {
	const nested = `{"plan_id":"p","parameters":{"ers_context":{},"parameters":{"region":"east"}}}`
	for _, c := range []struct {
		profile     Profile
		retrievable bool
		status      int
		body, want  string
	}{
		{generic{}, true, 200, `{"plan_id":"p","parameters":{"region":"east"}}`, "p =region"},
		{generic{}, false, 200, `{"plan_id":"p"}`, ""},
		{generic{}, true, 200, `<html>`, ""},
		{generic{}, true, 404, `{"plan_id":"p"}`, ""},
		{cloudServiceBroker{}, true, 500, `{}`, ""},
		{kyma{}, true, 200, nested, "p =region"},
		{kyma{}, true, 200, `{"plan_id":"p","parameters":{"region":"the broker's own"}}`, "p"},
	} {
		instance := fetches{answer: osb.Answer{Status: c.status, Body: []byte(c.body)}}
		got := summary(c.profile.Learn(t.Context(), instance, Question{Service: &schema.Service{Retrievable: c.retrievable}}))
		if got != c.want {
			t.Errorf("%s learns %q from %d %s, want %q", c.profile.Name(), got, c.status, c.body, c.want)
		}
	}
}

func TestOSBA(t *testing.T) {
	catalog, err := schema.Parse(sim.AzureCatalog)
	rig.Must(t, err)
	basic := sim.Azure.Plan
	other := sim.Azure.OtherPlan
	edit := rig.Parameters("sslEnforcement", "enabled")
	for _, c := range []struct {
		name string
		// The instance is on plan on, and its last operation is in this state.
		on, state string
		body      rig.Body
		// answered is the update's status for Review, or 0 for Learn.
		answered int
		want     string
	}{
		{name: "an older instance", on: other, body: rig.Body{Parameters: edit}, want: "other =location =resourceGroup"},
		{name: "a changed value", on: basic, body: rig.Body{Parameters: rig.Parameters("location", "westus")}, want: "basic =resourceGroup !location"},
		{name: "no parameters", on: basic, want: ""},
		{name: "a hidden plan", on: "hidden", body: rig.Body{Parameters: edit}, want: CodePlanUnknown},
		{name: "a busy instance", on: basic, state: osb.InProgress, body: rig.Body{Parameters: edit}, want: osb.ConcurrencyError},
		{name: "a failed instance", on: basic, state: osb.Failed, body: rig.Body{Parameters: edit}, want: CodeInstanceFailed},

		{name: "409 for a stale record", on: other, body: rig.Body{Parameters: edit}, answered: 409, want: "other"},
		{name: "409 for the platform's wrong plan", on: other, body: rig.Body{Parameters: edit, Previous: &rig.Previous{Plan: basic}}, answered: 409, want: CodePlanMismatch},
		{name: "409 on the way back", on: other, body: rig.Body{Plan: other, Previous: &rig.Previous{Plan: basic}}, answered: 409, want: "other"},
		{name: "200 for a plan change alone", on: basic, body: rig.Body{Plan: other}, answered: 200, want: CodePlanChangeIgnored},
		{name: "200 for the plan that it is on", on: other, body: rig.Body{Plan: other}, answered: 200, want: ""},
	} {
		broker := sim.NewOSBA(sim.AzureCatalog)
		broker.Seed("db", sim.Azure.Service, c.on, rig.Parameters())
		instance := simulated{broker}
		if c.state != "" {
			broker.Hold(true)
			running := rig.Body{Service: sim.Azure.Service, Plan: c.on, Parameters: sim.Object{"storage": 99}}
			instance.do(t.Context(), http.MethodPatch, rig.Path("db"), []byte(running.String()))
		}
		if c.state == osb.Failed {
			broker.Finish("db", false)
		}
		before := fmt.Sprint(broker.Instance("db"))

		c.body.Service = sim.Azure.Service
		q := Question{Request: request(t, c.body), Service: catalog.Service(sim.Azure.Service)}
		q.Unproven = q.Request.Parameters
		got := summary(osba{}.Learn(t.Context(), instance, q))
		if c.answered != 0 {
			got = summary(osba{}.Review(t.Context(), instance, q, Attempt{Answer: &osb.Answer{Status: c.answered}}))
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
		if after := fmt.Sprint(broker.Instance("db")); after != before {
			t.Errorf("%s: the probes changed the instance from %s to %s", c.name, before, after)
		}
	}
}

func TestHopeless(t *testing.T) {
	for _, c := range []struct {
		profile Profile
		status  int
		body    string
		want    bool
	}{
		{generic{}, 500, `{"description":"the database is down"}`, false},
		{generic{}, 500, `{"description":"unknown key: location"}`, true},
		{generic{}, 503, `{"description":"unknown key: location"}`, false},
		{generic{}, 500, `{"update_repeatable":false}`, true},
		{generic{}, 422, `{"error":"MaintenanceInfoConflict"}`, true},
		{cloudServiceBroker{}, 500, `{"description":"` + csbMaintenance + ` mismatch"}`, true},
		{cloudServiceBroker{}, 500, `{"description":"` + csbFixedByPlan + `: size"}`, true},
		{cloudServiceBroker{}, 500, `{"description":"plan ID \"\" could not be found"}`, true},
		{cloudServiceBroker{}, 500, `{"description":"the database is down"}`, false},
	} {
		_, got := c.profile.Hopeless(request(t, rig.Body{Parameters: rig.Parameters()}), &osb.Answer{Status: c.status, Body: []byte(c.body)})
		if got != c.want {
			t.Errorf("%s takes %d %s for hopeless: %v", c.profile.Name(), c.status, c.body, got)
		}
	}
}
