package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestListedClientsUseTheBrokersOwnCredentials(t *testing.T) {
	t.Parallel()
	broker := sim.NewOSBA(sim.AzureCatalog)
	path := brokerFile(t, host(t, broker), `auth:
  clients: [{username: k8s, password_file: old}, {username: k8s, password_file: new}, {token_file: token}]
  broker: {username: `+sim.Username+`, password_file: broker}`)
	dir := filepath.Dir(path)
	for name, secret := range map[string]string{"old": "old-password\n", "new": "new-password", "token": "a-token\r\n", "broker": sim.Password} {
		rig.Write(t, dir, name, secret)
	}
	p := run(t, server.Options{ConfigPath: path})
	want(t, p.As(rig.Basic("k8s:old-password")).Provision("db", rig.Parameters()), http.StatusAccepted)
	want(t, p.As(rig.Basic("k8s:new-password")).Update("db", secured), http.StatusAccepted)
	want(t, p.As("bearer a-token").Update("db", moved), http.StatusBadRequest, refused)
	broker.Take()
	for _, header := range []string{"", "Bearer ", "Bearer old-password", rig.Basic(":a-token"), rig.Basic("k8s:"), rig.Basic(sim.Username + ":" + sim.Password)} {
		want(t, p.As(header).Update("db", secured), http.StatusUnauthorized)
	}
	equal(t, "requests from strangers", len(broker.Take()), 0)

	broker.SetUser(sim.Username, "rotated")
	rig.Write(t, dir, "broker", "rotated")
	rig.Eventually(t, "the new password is used", func() bool { return p.As("Bearer a-token").Update("db", secured).Status == http.StatusOK })
}

func TestOAuth2TokensAreCachedAndReplacedWhenRevoked(t *testing.T) {
	t.Parallel()
	var issued, valid atomic.Int32
	issuer := host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "proxy" || secret != "client-secret" || r.FormValue("scope") != "osb" || valid.Load() < 0 {
			http.Error(w, "rejected client-secret", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		valid.Store(issued.Add(1))
		_, _ = fmt.Fprintf(w, `{"access_token":"access-%d","token_type":"bearer","expires_in":3600}`, issued.Load())
	}))
	path := brokerFile(t, host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer access-", valid.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})), "auth:\n  clients: [{token_file: secret}]\n  broker:\n    oauth2: {token_url: '"+issuer+"', client_id: proxy, client_secret_file: secret, scopes: [osb]}")
	rig.Write(t, filepath.Dir(path), "secret", "client-secret")
	p := run(t, server.Options{ConfigPath: path})
	poll := func() rig.Answer { return p.As("Bearer client-secret").Poll("db", "") }
	for range 5 {
		want(t, poll(), http.StatusOK)
	}
	equal(t, "tokens", issued.Load(), 1)
	valid.Store(0)
	want(t, poll(), http.StatusOK)
	equal(t, "tokens after one was revoked", issued.Load(), 2)
	valid.Store(-1)
	want(t, poll(), http.StatusServiceUnavailable)
	if log := p.log.String(); !strings.Contains(log, "token endpoint answered 401") || strings.Contains(log, "client-secret") || strings.Contains(log, "access-") {
		t.Error(log)
	}
}
