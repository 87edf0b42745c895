package e2e

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestInputPastALimitNeverReachesTheBroker(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	sized := func(n int) string { return `{"x":"` + strings.Repeat("x", n-len(`{"x":""}`)) + `"}` }
	nested := func(n int) string {
		return `{"service_id":"` + p.Service + `","plan_id":"` + p.Plan + `","parameters":{"location":` + strings.Repeat("[", n-2) + strings.Repeat("]", n-2) + `}}`
	}
	for _, e := range []struct {
		method, path string
		status       int
	}{{"PATCH", instancePath, 400}, {"PUT", instancePath, 413}} {
		for _, body := range []string{sized(4<<20 + 1), sized(30 << 20), nested(129), nested(1 << 20)} {
			want(t, p.Do(e.method, e.path, body), e.status, "RequestTooLarge")
			want(t, p.DoContext(t.Context(), e.method, e.path, io.MultiReader(strings.NewReader(body))), e.status) // Chunked.
		}
		equal(t, "requests past a limit", len(broker.Take(e.method)), 0)
		for _, body := range []string{sized(4 << 20), nested(128)} {
			p.Do(e.method, e.path, body)
			equal(t, "requests at a limit", len(broker.Take(e.method)), 1)
		}
	}
	r := raw(t, p.URL, "PATCH "+instancePath+" HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999999\r\n\r\n")
	line, _ := r.ReadString('\n')
	rig.Contains(t, line, "400") // Without waiting for the body.
}

func TestAHugeCatalogIsRelayedButNotRead(t *testing.T) {
	t.Parallel()
	huge := append(bytes.Repeat([]byte(" "), 8<<20), sim.CloudCatalog...)
	p := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(huge) }), "")
	if a := p.Do(http.MethodGet, "/v2/catalog", ""); a.Body != string(huge) {
		t.Errorf("got %d of %d bytes", len(a.Body), len(huge))
	}
	p.wantMetric(1, "osb_proxy_catalog_reads_total", "unreadable")
}

func TestSlowClientsAreCutOff(t *testing.T) {
	t.Parallel()
	broker, p := osba(t, "")
	slowHeader := raw(t, p.URL, "PATCH "+instancePath+" HTTP/1.1\r\nHost: x\r\n")
	slowBody := raw(t, p.URL, "PATCH "+instancePath+" HTTP/1.1\r\nHost: x\r\nContent-Length: 100\r\n\r\n{")
	want(t, p.Provision("other", rig.Parameters()), http.StatusAccepted)
	_, _ = io.ReadAll(slowHeader) // Both end only when the proxy closes the connection.
	answer, _ := io.ReadAll(slowBody)
	rig.Contains(t, string(answer), "408 Request Timeout")
	equal(t, "updates", len(broker.Take(http.MethodPatch)), 0)
}
