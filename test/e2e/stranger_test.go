package e2e

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestACallerWhomTheBrokerRejectsLearnsAndChangesNothing(t *testing.T) {
	t.Parallel()
	for _, personality := range []func(*testing.T, string) (*sim.Broker, *proxy){osba, csb} {
		_, p := personality(t, "")
		p.Provision("db", rig.Parameters())
		p.Update("db", secured)
		p.decision(1)
		before := p.command("instances", "export")
		series := strings.Count(p.scrape(), "\nosb_")

		stranger := p.As("Basic bm86Ym9keQ==")
		versionless := p.Platform
		versionless.Header = http.Header{"X-Broker-Api-Version": nil}
		for _, caller := range []rig.Platform{stranger, versionless} {
			right := caller.Update("db", secured)
			wrong := caller.Update("db", moved)
			equal(t, "a right and a wrong guess", right.String(), wrong.String())
			if wrong.Status != http.StatusUnauthorized && wrong.Status != http.StatusPreconditionFailed {
				t.Errorf("got %s", wrong)
			}
		}
		for i := range 100 {
			made := "made-up-" + strconv.Itoa(i)
			prefixed := stranger
			prefixed.URL += "/" + made
			for _, a := range []rig.Answer{
				stranger.Send("db", rig.Body{Plan: p.OtherPlan}), stranger.Send(made, rig.Body{Plan: made, Parameters: sim.Object{made: 1}}),
				stranger.Provision("db", moved), stranger.Provision(made, moved), stranger.Delete("db"), prefixed.Update("db", moved),
				stranger.Do(http.MethodPatch, rig.Path("db"), "opaque"),
			} {
				want(t, a, http.StatusUnauthorized)
			}
		}
		equal(t, "the store", p.command("instances", "export"), before)
		equal(t, "series", strings.Count(p.scrape(), "\nosb_"), series)
		want(t, p.Update("db", moved), http.StatusBadRequest, refused)
	}
}

func TestAStrangersLostRequestTakesNoProofAway(t *testing.T) {
	t.Parallel()
	broker := unretrievable()
	p := start(t, broker, "retry: {window: 100ms}")
	p.Offering = sim.Cloud
	p.Provision("db", rig.Parameters())
	broker.SetFault(func(r sim.Request) sim.Fault {
		if strings.HasSuffix(r.Path, "catalog") { // Open to anyone.
			return sim.Fault{Status: http.StatusOK, Body: string(sim.CloudCatalog)}
		}
		return sim.Fault{Status: http.StatusBadGateway}
	})
	stranger := p.As("Basic bm86Ym9keQ==")
	stranger.Do(http.MethodPut, rig.Path("db"), "{}")
	stranger.Do(http.MethodPatch, rig.Path("db"), "opaque")
	stranger.Send("db", rig.Body{Parameters: moved})
	stranger.Send("made-up", rig.Body{Parameters: moved})
	broker.SetFault(nil)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
	want(t, p.Update("db", secured), http.StatusAccepted)
	p.wantMetric(1, "osb_proxy_instances")
}

func TestA401ThatNamesThePathGivesNoGuessAway(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "")
	p.Provision("db", rig.Parameters())
	p.Update("db", secured)
	broker.SetFault(func(r sim.Request) sim.Fault { return sim.Fault{Status: http.StatusUnauthorized, Body: r.Path} })
	stranger := p.As("Basic bm86Ym9keQ==")
	equal(t, "a right and a wrong guess", stranger.Update("db", secured).String(), stranger.Update("db", moved).String())
}

func TestAStrangerWhoHangsUpLeavesTheRecordAlone(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans("", ""), sim.Traits{})
	ctx, hangUp := context.WithCancel(t.Context())
	p := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodGet: // Its catalog is open to all.
			r.SetBasicAuth(sim.Username, sim.Password)
		case http.MethodPatch:
			hangUp()
			time.Sleep(100 * time.Millisecond)
		}
		broker.ServeHTTP(w, r)
	}), "")
	p.Offering = genericOffering
	p.Provision("db", sized("eu", 1))
	before := p.command("instances", "show", "db")

	body := rig.Body{Service: p.Service, Plan: p.OtherPlan, Parameters: sized("us", 2)}.String()
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, p.URL+rig.Path("db"), strings.NewReader(body))
	rig.Must(t, err)
	request.Header.Set("X-Broker-Api-Version", "2.14")
	if _, err := rig.Client.Do(request); err == nil {
		t.Fatal("the stranger did not hang up")
	}
	p.decision(1)
	equal(t, "the record", p.command("instances", "show", "db"), before)
}
