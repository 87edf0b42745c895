package e2e

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestACallerWhoMayNotWriteCannotTestAGuess(t *testing.T) {
	t.Parallel()
	for name, mayRead := range map[string]bool{"reader": true, "nobody": false} {
		broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema, "instances_retrievable"), rejectsRegion)
		p := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") == "Bearer "+name {
				if !mayRead || r.Method != http.MethodGet {
					http.Error(w, `{"description":"may not `+r.Method+`"}`, http.StatusForbidden)
					return
				}
				r.SetBasicAuth(sim.Username, sim.Password)
			}
			broker.ServeHTTP(w, r)
		}), "")
		p.Offering = genericOffering
		p.Provision("db", sized("eu", 1))
		want(t, p.Edit("db", sized("eu", 2)), http.StatusOK)

		caller := p.As("Bearer " + name)
		caller.Do(http.MethodGet, "/v2/catalog", "")
		caller.Poll("db", "")
		right := caller.Edit("db", sized("eu", 3))
		wrong := caller.Edit("db", sized("us", 3))
		want(t, wrong, http.StatusForbidden, "may not PATCH")
		equal(t, name+", a right and a wrong guess", right.String(), wrong.String())
	}
}

func TestAStrangerCannotWriteHistory(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	url := host(t, broker)
	p := spawnGeneric(t, t.TempDir(), url)
	p.Provision("db", sized("eu", 1))
	want(t, p.Edit("db", sized("eu", 2)), http.StatusOK)
	p.drain()
	before := p.command("instances", "show", "db", "-o", "json")
	rig.Contains(t, before, "strip")

	p = spawnGeneric(t, p.dataDir, url)
	stranger := p.As(rig.Basic("no:body"))
	// Some brokers look at the request before the credentials, and a gateway fails before both.
	for _, status := range []int{http.StatusUnauthorized, http.StatusBadRequest, http.StatusNotFound, http.StatusNotImplemented} {
		broker.SetFault(failing(http.MethodPatch, -1, sim.Fault{Status: status, Body: "{}"}))
		want(t, stranger.Edit("db", sized("us", 3)), status)
		want(t, stranger.Edit("db", sim.Object{"size": 3}), status)
		want(t, stranger.Do(http.MethodPatch, rig.Path("db"), "not JSON"), status)
	}
	want(t, stranger.Do(http.MethodPatch, rig.Path("db"), strings.Repeat(" ", 5<<20)), http.StatusBadRequest, "RequestTooLarge")
	p.drain()
	equal(t, "the instance", p.command("instances", "show", "db", "-o", "json"), before)
}

func TestTrustSurvivesARestart(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	url := host(t, broker)
	p := spawnGeneric(t, t.TempDir(), url)
	p.Provision("db", sized("eu", 1))
	p.drain()

	p = spawnGeneric(t, p.dataDir, url)
	broker.Take()
	want(t, p.Edit("db", sized("us", 2)), http.StatusBadRequest, refused)
	for _, r := range broker.Take() {
		if !strings.HasSuffix(r.Path, "/catalog") {
			t.Errorf("the refusal took %s %s", r.Method, r.Path)
		}
	}
	want(t, p.As(rig.Basic("no:body")).Edit("db", sized("us", 2)), http.StatusUnauthorized)
}

func TestStrangersCannotCrowdOutThePlatformAfterARestart(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans("", ""), sim.Traits{})
	url := host(t, broker)
	p := spawnGeneric(t, t.TempDir(), url)
	p.Provision("db", sized("eu", 1))
	p.drain()

	p = spawnGeneric(t, p.dataDir, url)
	for turnedAway := false; !turnedAway; {
		answer := raw(t, p.URL, "PATCH "+instancePath+" HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 100\r\n\r\n")
		line, _ := answer.ReadString('\n')
		turnedAway = !strings.Contains(line, "100 Continue")
	}
	want(t, resize(p.Platform), http.StatusOK)
}

// Brokers and gateways put off callers who keep failing to sign in.
func TestAStrangersRetriesDoNotHoldUpThePlatformsUpdate(t *testing.T) {
	t.Parallel()
	broker, p := startPlain(t)
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	stranger := p.As(rig.Basic("no:body")).From("cloudfoundry")
	updateThatWaits(t, broker, "25", func() rig.Answer {
		return stranger.DoContext(ctx, http.MethodPatch, rig.Path("db"), strings.NewReader(`{"service_id":"s","plan_id":"p2"}`))
	})
	want(t, resize(p.Platform), http.StatusOK)
}

func TestKeysInsideAValueAreKeptSecret(t *testing.T) {
	t.Parallel()
	const (
		secret = "planted-token-name"
		create = `{"properties":{"tokens":{"additionalProperties":{"properties":{"scope":{},"ttl":{}}}}}}`
		update = `{"properties":{"tokens":{"additionalProperties":{"properties":{"ttl":{}},"additionalProperties":false}}}}`
	)
	token := func(scope string, ttl int) sim.Object {
		return sim.Object{"tokens": sim.Object{secret: sim.Object{"scope": scope, "ttl": ttl}}}
	}
	p := spawnGeneric(t, t.TempDir(), host(t, sim.NewGeneric(twoPlans(create, update), rejectsAnywhere("scope"))))
	p.Provision("db", token("read", 1))
	want(t, p.Edit("db", token("read", 2)), http.StatusOK)
	refusal := p.Edit("db", token("write", 2))
	want(t, refusal, http.StatusBadRequest, refused, "tokens.*.scope")

	metrics := p.scrape()
	p.drain()
	file, err := os.ReadFile(filepath.Join(p.dataDir, "records.db"))
	rig.Must(t, err)
	for place, text := range map[string]string{
		"refusal": refusal.Body,
		"metrics": metrics,
		"log":     p.log.String(),
		"export":  p.command("instances", "export"),
		"store":   string(file),
	} {
		if text == "" || strings.Contains(text, secret) {
			t.Errorf("the %s is empty, or holds the key", place)
		}
	}
}
