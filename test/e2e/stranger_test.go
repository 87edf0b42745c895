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

func TestACallerWhomTheBrokerRejectsLearnsAndChangesNothing(t *testing.T) {
	t.Parallel()
	for _, personality := range []func(*testing.T, string) (*sim.Broker, *proxy){osba, csb} {
		_, p := personality(t, "")
		p.Provision("db", rig.Parameters())
		p.Update("db", secured)
		p.decision(1)
		before, series := p.command("instances", "export"), strings.Count(p.scrape(), "\nosb_")

		stranger := p.As("Basic bm86Ym9keQ==")
		versionless := p.Platform
		versionless.Header = http.Header{"X-Broker-Api-Version": nil}
		for _, caller := range []rig.Platform{stranger, versionless} {
			right, wrong := caller.Update("db", secured), caller.Update("db", moved)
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

func TestNoRefusalIsGivenUnlessTheBrokerVouchesForTheCaller(t *testing.T) {
	t.Parallel()
	broker, p := csb(t, "retry: {window: 200ms}")
	p.Provision("db", rig.Parameters())
	p.Update("db", secured)
	onPoll := func(status int) {
		broker.SetFault(func(r sim.Request) (f sim.Fault) {
			if strings.HasSuffix(r.Path, "last_operation") {
				f.Status = status
			}
			return f
		})
	}
	onPoll(http.StatusServiceUnavailable)
	want(t, p.Update("db", moved), http.StatusServiceUnavailable)
	onPoll(http.StatusNotFound) // A broker without the endpoint says so before it checks credentials.
	want(t, p.As("Basic bm86Ym9keQ==").Update("db", moved), http.StatusUnauthorized)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)
}

func TestAStrangersLostRequestLeavesTheRecordAlone(t *testing.T) {
	t.Parallel()
	broker := unretrievable()
	p := start(t, broker, "retry: {window: 100ms}")
	p.Offering = sim.Cloud
	p.Provision("db", rig.Parameters())
	before, stranger := p.command("instances", "export"), p.As("Basic bm86Ym9keQ==")
	for _, onPoll := range []int{http.StatusBadGateway, http.StatusForbidden} {
		broker.SetFault(func(r sim.Request) sim.Fault {
			switch {
			case strings.HasSuffix(r.Path, "catalog"): // Open to anyone.
				return sim.Fault{Status: http.StatusOK, Body: `{"services":[]}`}
			case r.Method == http.MethodGet:
				return sim.Fault{Status: onPoll}
			}
			return sim.Fault{Status: http.StatusBadGateway}
		})
		stranger.Do(http.MethodGet, "/v2/catalog", "")
		stranger.Do(http.MethodPut, rig.Path("db"), "{}")
		stranger.Do(http.MethodPatch, rig.Path("db"), "opaque")
		stranger.Send("db", rig.Body{Plan: p.OtherPlan})
		stranger.Send("db", rig.Body{Parameters: sim.Object{"sslEnforcement": "enabled"}})
	}
	recordOf := func(export string) string {
		return gen.Text(gen.Decode([]byte(strings.Split(export, "\n")[1])).(sim.Object)["record"])
	}
	equal(t, "the record", recordOf(p.command("instances", "export")), recordOf(before))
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
