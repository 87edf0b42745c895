package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestEachTryGetsASpan(t *testing.T) {
	t.Parallel()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	var exported rig.Log
	collector := host(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&exported, r.Body) }))
	broker := sim.NewOSBA(sim.AzureCatalog)
	dir := t.TempDir()
	cmd := exec.Command(binary(t), "serve", "--data-dir", dir, "--broker-url", host(t, broker))
	cmd.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT="+collector)
	p := spawnCommand(t, dir, cmd)
	p.Provision("db", rig.Parameters())
	p.Header = http.Header{"Traceparent": {"00-" + traceID + "-b7ad6b7169203331-01"}, "Baggage": {"a=b"}}
	broker.SetFault(failing(http.MethodPatch, 2, sim.Fault{Status: http.StatusServiceUnavailable}))
	want(t, p.Update("db", secured), http.StatusAccepted)
	p.drain()

	parents := map[string]bool{}
	for _, r := range broker.Take(http.MethodPatch) {
		rig.Contains(t, r.Header.Get("Traceparent")+r.Header.Get("Baggage"), traceID, "a=b")
		parents[r.Header.Get("Traceparent")] = true
	}
	equal(t, "parents that the broker saw", len(parents), 3)
	spans := exported.String() // Protobuf holds text as it is.
	equal(t, "spans of tries", strings.Count(spans, "try update"), 3)
	equal(t, "spans of the request", strings.Count(spans, "osb update"), 1)
	equal(t, "a value in a span", strings.Contains(spans, "eastus"), false)
	equal(t, "trace id", p.decision(1)["trace_id"], any(traceID))
}
