package e2e

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

const (
	instancePath = "/v2/service_instances/db"
	bindingPath  = instancePath + "/service_bindings/b"
	plainBody    = `{"service_id":"s","plan_id":"p","previous_values":{"plan_id":"p"}}`
)

// scripted answers requests from a script, and then with 200. It notes each as its method's first
// letter or, for a look at last_operation, as "l".
type scripted struct {
	mu           sync.Mutex
	script, look []sim.Fault
	seen, bodies string
}

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	queue := &s.script
	letter := r.Method[:1]
	switch {
	case strings.HasSuffix(r.URL.Path, "/catalog"):
		queue = &[]sim.Fault{{Status: http.StatusNotFound}}
		letter = ""
	case strings.HasSuffix(r.URL.Path, "/last_operation"):
		queue = &s.look
		letter = "l"
	default:
		body, _ := io.ReadAll(r.Body)
		s.bodies += r.Header.Get("X-Broker-Api-Request-Identity") + string(body)
	}
	next := sim.Fault{Status: http.StatusOK, Body: `{"state":"succeeded"}`}
	s.seen += letter
	if len(*queue) > 0 {
		next, *queue = (*queue)[0], (*queue)[1:]
	}
	if next.Reset {
		sim.Reset(w)
		return
	}
	w.Header().Set("Connection", "close") // On a reused connection, net/http repeats a dropped GET by itself.
	maps.Copy(w.Header(), next.Header)
	w.WriteHeader(next.Status)
	_, _ = io.WriteString(w, next.Body)
}

func (s *scripted) play(script, look []sim.Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
	s.look = look
	s.seen = ""
	s.bodies = ""
}

func (s *scripted) received() (seen, bodies string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen, s.bodies
}

func answers(statuses ...int) (faults []sim.Fault) {
	for _, status := range statuses {
		faults = append(faults, sim.Fault{Status: status, Reset: status == 0})
	}
	return faults
}

type endpoint struct{ method, path, body string }

// The columns of the table, for instances and for bindings.
var columns = [][]endpoint{
	{{"GET", instancePath, ""}, {"GET", bindingPath, ""}},
	{{"DELETE", instancePath, ""}, {"DELETE", bindingPath, ""}},
	{{"PATCH", instancePath, plainBody}},
	{{"PUT", instancePath, plainBody}, {"PUT", bindingPath, plainBody}},
}

func TestEachCellOfTheRetryTable(t *testing.T) {
	t.Parallel()
	// In these, x is the request and l a look.
	const no, yes, briefly, looks = "x", "xxxxx", "xxx", "xlxlxlxlx"
	for _, row := range []struct {
		name, config string
		fault        sim.Fault
		cells        [4]string
	}{
		{"408", "", sim.Fault{Status: 408}, [4]string{yes, yes, yes, yes}},
		{"429", "", sim.Fault{Status: 429}, [4]string{yes, yes, yes, yes}},
		{"the broker's 503", "", sim.Fault{Status: 503, Body: "{}"}, [4]string{yes, yes, yes, yes}},
		{"a sidecar's 503", "", sim.Fault{Status: 503}, [4]string{yes, looks, looks, no}},
		{"ConcurrencyError", "", sim.Fault{Status: 422, Body: `{"error":"ConcurrencyError"}`}, [4]string{yes, yes, yes, yes}},
		{"409", "", sim.Fault{Status: 409}, [4]string{no, "xlxlxl", "xlxlxl", no}},
		{"500", "", sim.Fault{Status: 500}, [4]string{briefly, briefly, briefly, no}},
		{"502", "", sim.Fault{Status: 502}, [4]string{yes, looks, looks, no}},
		{"504", "", sim.Fault{Status: 504}, [4]string{yes, looks, looks, no}},
		{"reset", "", sim.Fault{Reset: true}, [4]string{yes, "xlxlx", "xlxlx", no}},
		{"replay_creates", "retry: {replay_creates: true}", sim.Fault{Status: 502}, [4]string{yes, looks, looks, yes}},
		{"profile osba", "profile: osba", sim.Fault{Status: 502}, [4]string{yes, yes, yes, yes}},
		{"another 422", "", sim.Fault{Status: 422, Body: `{"error":"AsyncRequired"}`}, [4]string{no, no, no, no}},
		{"501", "", sim.Fault{Status: 501}, [4]string{no, no, no, no}},
		{"not repeatable", "", sim.Fault{Status: 503, Body: `{"update_repeatable":false}`}, [4]string{no, no, no, no}},
		{"Retry-After past the window", "", sim.Fault{Status: 429, Header: http.Header{"Retry-After": {"120"}}}, [4]string{no, no, no, no}},
	} {
		// The subtests mostly wait, so they all run at once.
		var all sync.WaitGroup
		for column, endpoints := range columns {
			for _, e := range endpoints {
				broker := new(scripted)
				p := start(t, broker, row.config)
				p.Header = http.Header{"X-Broker-Api-Request-Identity": {"id"}, "Idempotency-Key": {"k"}}
				broker.play([]sim.Fault{row.fault, row.fault, row.fault, row.fault}, nil)
				all.Go(func() {
					a := p.Do(e.method, e.path, e.body)
					cell := row.cells[column]
					tries := strings.Count(cell, "x")
					status := cmp.Or(row.fault.Status, http.StatusServiceUnavailable)
					if tries == 5 {
						status = http.StatusOK
					}
					seen, bodies := broker.received()
					if strings.ReplaceAll(seen, e.method[:1], "x") != cell || a.Status != status || bodies != strings.Repeat("id"+e.body, tries) {
						t.Errorf("%s, %s %s: the broker saw %s, want %s; the caller got %s", row.name, e.method, e.path, seen, cell, a)
					}
				})
			}
		}
		all.Wait()
	}
}

func TestSequencesOfFailures(t *testing.T) {
	t.Parallel()
	running := []sim.Fault{{Status: http.StatusOK, Body: `{"state":"in progress"}`}}
	patch := columns[2][0]
	put := columns[3][0]
	remove := columns[1][0]
	for _, c := range []struct {
		name, config string
		endpoint
		script, look []sim.Fault
		seen         string
		status       int
	}{
		{"a run in progress is not repeated", "", patch, answers(502), running, "Pl", 502},
		{"nor after a reset", "", remove, answers(0), running, "Dl", 503},
		{"a look that fails is repeated", "", patch, answers(502), append(answers(503, 0), running...), "Plll", 502},
		{"a repeated delete finds it gone", "", remove, answers(0, 410), answers(410), "DlD", 410},
		{"a later 4xx hides no orphan", "profile: osba", put, answers(504, 409), nil, "PP", 504},
		{"nor after a reset", "profile: osba", put, answers(0, 409), nil, "PP", 503},
		{"nor does an earlier one", "", put, answers(429, 0), nil, "PP", 503},
		{"a 4xx stands if nothing landed", "", put, answers(429, 409), nil, "PP", 409},
		{"the last answer is relayed", "", patch, answers(429, 500, 409, 500), nil, "PPPlP", 500},
		{"drops among other failures go on", "profile: osba", patch, answers(0, 503, 0, 0), nil, "PPPPP", 200},
		{"an unknown endpoint is not resent", "profile: osba", endpoint{"POST", "/x", "{}"}, answers(429), nil, "P", 429},
	} {
		broker := new(scripted)
		broker.play(c.script, c.look)
		a := start(t, broker, c.config).Do(c.method, c.path, c.body)
		if seen, _ := broker.received(); seen != c.seen || a.Status != c.status {
			t.Errorf("%s: the broker saw %s, and the caller got %s", c.name, seen, a)
		}
	}
}

func TestRetriesAreLoggedAndCounted(t *testing.T) {
	t.Parallel()
	broker := new(scripted)
	p := start(t, broker, "")
	broker.play(answers(429, 500), nil)
	want(t, p.Do(http.MethodPatch, instancePath, plainBody), http.StatusOK)
	equal(t, "first failure", p.decision(1)["first_failure"], any("status 429"))
	lines := p.log.Lines("retry")
	if len(lines) != 2 || lines[1]["cause"] != "server_error" || lines[1]["first_failure"] != "status 429" || lines[1]["try"] != 3.0 {
		t.Errorf("got %v", lines)
	}
	broker.play(answers(500, 500, 500), nil)
	p.Do(http.MethodGet, instancePath, "")
	p.wantMetric(4, "osb_proxy_retries_total")
	p.wantMetric(1, "osb_proxy_retried_requests_total", "recovered")
	p.wantMetric(1, "osb_proxy_retried_requests_total", "exhausted")
}

func serveOn(t *testing.T, port string, handler http.Handler) *httptest.Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	rig.Must(t, err)
	s := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func TestABrokerRestartOfTenSecondsIsRiddenOut(t *testing.T) {
	t.Parallel()
	port := rig.FreePort()
	broker := new(scripted)
	first := serveOn(t, port, broker)
	p := run(t, server.Options{BrokerURL: first.URL})
	want(t, p.Do(http.MethodPatch, instancePath, plainBody), http.StatusOK)
	first.Close()
	p.Header = http.Header{"X-Api-Info-Location": {"api.example.com/v2/info"}} // Cloud Foundry sends it.
	broker.play(nil, nil)
	var all sync.WaitGroup
	for _, e := range slices.Concat(columns...) {
		path := strings.Replace(e.path, instancePath, instancePath+e.method, 1) // A deletion would end an update's retries.
		all.Go(func() { equal(t, e.method+" "+path, p.Do(e.method, path, e.body).Status, http.StatusOK) })
	}
	time.Sleep(10 * time.Second)
	serveOn(t, port, broker)
	all.Wait()
	seen, _ := broker.received()
	equal(t, "requests", len(seen), 7)
}

func TestWithNoAnswerToRelay(t *testing.T) {
	t.Parallel()
	p := run(t, server.Options{ConfigPath: brokerFile(t, "http://127.0.0.1:"+rig.FreePort(), "retry: {window: 200ms}")})
	const kubernetes = `{"context":{"platform":"kubernetes"}}`
	want(t, p.Do(http.MethodGet, instancePath+"/last_operation", ""), http.StatusServiceUnavailable, `"error":"BrokerUnavailable"`)
	want(t, p.Do(http.MethodPut, instancePath, kubernetes), http.StatusServiceUnavailable, "was not sent")
	want(t, p.Do(http.MethodPut, bindingPath, `{"context":{"platform":"cloudfoundry"}}`), http.StatusServiceUnavailable)
	if a := p.Do(http.MethodPut, bindingPath, kubernetes); a.Err == nil {
		t.Errorf("a Kubernetes bind got %s, which fails it for good", a)
	}
	rig.Contains(t, p.log.String(), "connection refused")
}

func TestRetriesStopWhenTheCallerHangsUp(t *testing.T) {
	t.Parallel()
	broker := new(scripted)
	p := start(t, broker, "")
	broker.play([]sim.Fault{{Status: 503, Header: http.Header{"Retry-After": {"7"}}}}, nil)
	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		rig.Await(time.Minute, func() bool { seen, _ := broker.received(); return seen != "" })
		time.Sleep(200 * time.Millisecond)
		hangUp()
	}()
	p.DoContext(ctx, http.MethodPut, instancePath, strings.NewReader(plainBody))
	p.wantMetric(1, "osb_proxy_requests_total", `code="none"`)
	seen, _ := broker.received()
	equal(t, "requests", seen, "P")
}
