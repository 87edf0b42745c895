package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// A sidecar says 503 in plain text when the broker's connection ends after the request was sent.
func TestASidecars503DoesNotRepeatACreate(t *testing.T) {
	t.Parallel()
	broker, p := startPlain(t)
	sidecar := sim.Fault{Applied: true, Status: http.StatusServiceUnavailable, Body: "upstream reset", Header: http.Header{"Content-Type": {"text/plain"}}}
	for _, path := range []string{rig.Path("new"), bindingPath} {
		broker.Take()
		broker.SetFault(inTurn(http.MethodPut, sidecar))
		want(t, p.Do(http.MethodPut, path, `{"service_id":"s","plan_id":"p1"}`), http.StatusServiceUnavailable)
		equal(t, "tries", len(broker.Take(http.MethodPut)), 1)
	}
}

func TestALostUpdateIsResentOnlyIfAPollShowsNoOperation(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		poll  sim.Fault
		tries int
	}{
		{sim.Fault{Status: 200, Body: `{"state":"succeeded"}`}, 2},
		{sim.Fault{Status: 200, Body: `{"state":"failed"}`}, 2},
		{sim.Fault{Status: 404}, 2},
		{sim.Fault{Status: 410}, 2},
		{sim.Fault{Status: 200, Body: `{"state":"in progress"}`}, 1},
		{sim.Fault{Status: 200, Body: `{"state":"pending"}`}, 1},
		{sim.Fault{Status: 200, Body: "<html>"}, 1},
		{sim.Fault{Status: 400, Body: `{"description":"operation is missing"}`}, 1},
		{sim.Fault{Status: 403}, 1},
		{sim.Fault{Status: 501}, 1},
	} {
		t.Run(fmt.Sprint(c.poll.Status, c.poll.Body), func(t *testing.T) {
			t.Parallel()
			broker, p := startPlain(t)
			lose := inTurn(http.MethodPatch, sim.Fault{Applied: true, Reset: true})
			broker.SetFault(func(r sim.Request) sim.Fault {
				if r.Method == http.MethodPatch {
					return lose(r)
				}
				return onPath("/last_operation", c.poll)(r)
			})
			resize(p.From("cloudfoundry"))
			equal(t, "tries", len(broker.Take(http.MethodPatch)), c.tries)
		})
	}
}

// The broker's close and the proxy's next request cross on the wire, every time.
func TestACreateNeverFailsForAConnectionThatTheBrokerClosed(t *testing.T) {
	t.Parallel()
	p := start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		conn, pending, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 201 Created\r\nContent-Length: 2\r\n\r\n{}")
		_, _ = pending.ReadByte()
		_ = conn.Close()
	}), "")
	for range 5 {
		want(t, p.Poll("db", ""), http.StatusCreated)
		want(t, p.Do(http.MethodPut, bindingPath, `{"service_id":"s","plan_id":"p1"}`), http.StatusCreated)
	}

	// A create for OSBA can be repeated, so it may meet several such connections, idle for a while.
	time.Sleep(time.Second)
	want(t, p.Provision("db", nil), http.StatusCreated)
}

// Over HTTP/2, one silent connection blocks every request, and net/http repeats a reset stream unseen.
func TestBrokersAreSpokenToInHTTP1(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"protocol":%q}`, r.Proto)
	}))
	certificate := rig.NewCertificate(t, t.TempDir(), "broker")
	upstream.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}, NextProtos: []string{"h2", "http/1.1"}}
	upstream.EnableHTTP2 = true
	upstream.StartTLS()
	t.Cleanup(upstream.Close)
	p := run(t, server.Options{ConfigPath: brokerFile(t, upstream.URL, "tls: {ca_file: "+certificate.CertFile+"}")})
	equal(t, "a poll", p.Poll("db", "").Field("protocol"), "HTTP/1.1")
	equal(t, "a provision", p.Provision("db", nil).Field("protocol"), "HTTP/1.1")
	equal(t, "another path", p.Do(http.MethodGet, "/other", "").Field("protocol"), "HTTP/1.1")
}

func TestALapsedTokenIsReplacedBeforeThePlatformSeesA401(t *testing.T) {
	t.Parallel()
	var issued, oldestValid atomic.Int32
	issuer := host(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":"%d","token_type":"bearer"}`, issued.Add(1))
	}))
	upstream := host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var token int32
		_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer %d", &token)
		if token < oldestValid.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	path := brokerFile(t, upstream, `auth:
  clients: [{token_file: secret}]
  broker: {oauth2: {token_url: "`+issuer+`", client_id: proxy, client_secret_file: secret}}`)
	rig.Write(t, filepath.Dir(path), "secret", "made-up-secret")
	platform := run(t, server.Options{ConfigPath: path}).As("Bearer made-up-secret")
	bind := func() rig.Answer { return platform.Do(http.MethodPut, bindingPath, "{}") }

	want(t, bind(), http.StatusOK)
	oldestValid.Store(2)
	want(t, bind(), http.StatusOK)
	oldestValid.Store(100) // No token will do.
	wantFailure(t, bind())
	equal(t, "tokens", issued.Load(), 3)
}

func TestTheBrokerIsAskedOnlyForEncodingsThatTheProxyReads(t *testing.T) {
	t.Parallel()
	broker, p := startGeneric(t, twoPlans("", ""), sim.Traits{})
	p.Header = http.Header{"Accept-Encoding": {"br, zstd, gzip"}}
	p.Do(http.MethodGet, "/v2/catalog", "")
	p.Provision("db", sized("eu", 1))
	p.Poll("db", "")
	want(t, resize(p.Platform), http.StatusOK)
	for _, r := range broker.Take() {
		if asked := r.Header.Get("Accept-Encoding"); !slices.Contains([]string{"", "identity", "gzip"}, asked) {
			t.Errorf("%s %s asks for %s", r.Method, r.Path, asked)
		}
	}
}
