package e2e

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// mirror answers with what it received.
func mirror(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header()["Content-Type"], w.Header()["Date"], w.Header()["X-Many"] = nil, []string{"then"}, []string{"1", "2"}
	w.WriteHeader(http.StatusTeapot)
	_, _ = fmt.Fprintf(w, "%s %s\n%v\n%s", r.Method, r.RequestURI, r.Header, body)
}

func TestEveryEndpointIsRelayedAsIfDirect(t *testing.T) {
	t.Parallel()
	url := host(t, http.HandlerFunc(mirror)) + "/base%20path"
	p := run(t, server.Options{ConfigPath: brokerFile(t, url+"/", "mount: /mounted")})
	header := http.Header{"X-Unknown": {"a", "b"}, "Traceparent": {"00-1-2-01"}, "X-Forwarded-For": {"192.0.2.7"}, "User-Agent": nil}
	direct := rig.Platform{URL: url, Header: header}
	proxied := rig.Platform{URL: p.URL + "/mounted", Header: header}
	const (
		instance = "/eu/v2/service_instances/a%2Fb%c3%a9"
		binding  = instance + "/service_bindings/(c)"
		body     = `{ "service_id":"s", "plan_id":"p", "x-new":1.0e3, "parameters":{"z":"\u00e9","a":12345678901234567890} }`
	)
	for _, r := range [][3]string{
		{"GET", "/v2/catalog"}, {"GET", "//v2/catalog/"}, {"PUT", instance, body}, {"PATCH", instance + "?accepts_incomplete=true", body},
		{"PATCH", instance + "/", `{"plan_id":"p","parameters":{}}`}, {"PATCH", instance, `not JSON`}, {"PATCH", instance, `{"a":1,"a":2}`},
		{"PATCH", instance}, {"DELETE", instance + "?plan_id=p&service_id=s"}, {"GET", instance},
		{"GET", instance + "/last_operation?operation=a%20b+c;d&&x"}, {"PUT", binding, body}, {"GET", binding}, {"DELETE", binding},
		{"GET", binding + "/last_operation"}, {"POST", instance + "/backups", "\x00\xff"}, {"OPTIONS", "/anything"}, {"HEAD", "/healthz"},
	} {
		if got, want := proxied.Do(r[0], r[1], r[2]), direct.Do(r[0], r[1], r[2]); !reflect.DeepEqual(got, want) || got.Status != http.StatusTeapot {
			t.Errorf("%s %s:\n got %v %s\nwant %v %s", r[0], r[1], got.Header, got, want.Header, want)
		}
	}
	want(t, p.Do(http.MethodGet, "/mountedx/v2/catalog", ""), http.StatusNotFound, "UnknownBroker")
}

// raw sends bytes that Go's client would tidy up.
func raw(t *testing.T, url, request string) *bufio.Reader {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	rig.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, request)
	rig.Must(t, err)
	return bufio.NewReader(conn)
}

func rawAnswer(t *testing.T, url, target, headers string) string {
	t.Helper()
	r := raw(t, url, "DELETE "+target+" HTTP/1.1\r\nHost: x\r\nConnection: close, X-Hop\r\n"+headers+"\r\n")
	answer, _ := io.ReadAll(r)
	return string(answer)
}

func TestNoPathEscapesTheBaseURL(t *testing.T) {
	t.Parallel()
	p := run(t, server.Options{ConfigPath: brokerFile(t, host(t, http.HandlerFunc(mirror))+"/base", "")})
	for _, path := range []string{"/../admin", "/v2/%2e%2e/%2E%2E/admin", "/..%2Fadmin", `/..\admin`, "/..;/admin", "/v2/x/../service_instances/a"} {
		rig.Contains(t, rawAnswer(t, p.URL, path, ""), "400 Bad Request", "InvalidPath")
	}
	rig.Contains(t, rawAnswer(t, p.URL, "http://elsewhere.invalid/x", ""), "DELETE /base/x\n")
	rig.Contains(t, rawAnswer(t, p.URL, `/v2/service_instances/a%2F"b`, ""), "DELETE /base/v2/service_instances/a%2F%22b\n")
	rig.Contains(t, rawAnswer(t, p.URL, "/x", "X-Hop: 1\r\nProxy-Authorization: x\r\nIdempotency-Key: k\r\n"), "\nmap[Idempotency-Key:[k]]\n")
}

func TestRedirectsAreRelayedUnderTheMount(t *testing.T) {
	t.Parallel()
	p := start(t, http.RedirectHandler("/v2/catalog?a=b", http.StatusMovedPermanently), "mount: /azure")
	a := p.Do(http.MethodGet, "/azure//v2/catalog", "")
	want(t, a, http.StatusMovedPermanently)
	equal(t, "location", a.Header.Get("Location"), "/azure/v2/catalog?a=b")
}

func TestAnUnknownEndpointMayStream(t *testing.T) {
	t.Parallel()
	seen := make(chan struct{})
	p := start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "first\n")
		_ = http.NewResponseController(w).Flush()
		<-seen
		panic(http.ErrAbortHandler)
	}), "")
	resp, err := rig.Client.Get(p.URL + "/logs")
	rig.Must(t, err)
	defer func() { _ = resp.Body.Close() }()
	line, _ := bufio.NewReader(resp.Body).ReadString('\n')
	close(seen)
	if _, err := io.ReadAll(resp.Body); line != "first\n" || err == nil {
		t.Errorf("got %q, and the broken stream ended with %v", line, err)
	}
}

func gzipped(data []byte) []byte {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(data)
	_ = w.Close()
	return zipped.Bytes()
}

func TestGzippedAnswersAreRelayedAndUnderstood(t *testing.T) {
	t.Parallel()
	broker := sim.NewOSBA(sim.AzureCatalog)
	p := start(t, broker, "")
	zip := http.Header{"Content-Encoding": {"gzip"}}
	broker.SetFault(failing(http.MethodGet, 1, sim.Fault{Status: http.StatusOK, Header: zip, Body: string(gzipped(sim.AzureCatalog))}))
	equal(t, "catalog", p.Do(http.MethodGet, "/v2/catalog", "").Body, string(gzipped(sim.AzureCatalog)))
	p.Provision("db", rig.Parameters())
	broker.Take()
	want(t, p.Send("db", rig.Body{Parameters: secured}), http.StatusAccepted)
	equal(t, "catalog fetches", len(broker.Take(http.MethodGet)), 0)

	broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Status: http.StatusBadRequest, Header: zip, Body: string(gzipped([]byte(`{"description":"No"}`)))}))
	a := p.Update("db", secured)
	want(t, a, http.StatusBadRequest, "No. Nothing was changed")
	equal(t, "encoding", a.Header.Get("Content-Encoding"), "")
}
