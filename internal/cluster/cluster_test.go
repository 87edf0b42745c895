package cluster

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"osb-proxy/internal/config"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/lifecycle"
	"osb-proxy/internal/osb"
	"osb-proxy/test/rig"
)

// The tests in test/deploy use a real API server. These cover what is hard to bring about there.

func connectTo(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := Connect(Access{Kubeconfig: rig.Write(t, t.TempDir(), "kubeconfig", fmt.Sprintf(`{"apiVersion":"v1","kind":"Config",
		"current-context":"c","clusters":[{"name":"c","cluster":{"server":%q}}],"contexts":[{"name":"c","context":{"cluster":"c"}}]}`, server.URL))})
	rig.Must(t, err)
	return client
}

func startAgent(t *testing.T, handler http.HandlerFunc) *Agent {
	t.Helper()
	agent := NewAgent(AgentOptions{Client: connectTo(t, handler), Log: zap.NewNop(), Metrics: NewMetrics(prometheus.NewRegistry())})
	stopped := make(chan struct{})
	go func() {
		agent.Run(t.Context())
		close(stopped)
	}()
	t.Cleanup(func() { <-stopped })
	return agent
}

func parse(t *testing.T, body string) *osb.Request {
	t.Helper()
	request, err := osb.ParseRequest([]byte(body))
	rig.Must(t, err)
	return request
}

func TestOnlyAPassingFaultIsAnError(t *testing.T) {
	for status, passing := range map[int]bool{401: false, 403: false, 404: false, 429: true, 500: true, 503: true} {
		agent := startAgent(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		for context, asksCluster := range map[string]bool{
			`{}`: true,
			`{"platform":"kubernetes","namespace":"shop","instance_name":"db"}`:    true,
			`{"platform":"kubernetes","namespace":"shop","instance_name":"../db"}`: true,
			`{"platform":"cloudfoundry"}`:                                          false,
		} {
			claim, err := agent.Claim(t.Context(), "id", parse(t, `{"service_id":"s","context":`+context+`}`))
			if claim != nil || (err != nil) != (passing && asksCluster) {
				t.Errorf("%d, %s: %v, %v", status, context, claim, err)
			}
		}
	}
}

func TestTwoObjectsWithOneIDProveNothing(t *testing.T) {
	object := func(name string) string {
		return fmt.Sprintf(`{"metadata":{"namespace":"shop","name":%q},"spec":{"externalID":"id"},"status":{
			"externalProperties":{"servicePlanExternalID":"p"},"inProgressProperties":{"servicePlanExternalID":"p"}}}`, name)
	}
	const neverAccepted = `{"metadata":{"namespace":"other","name":"squatter"},"spec":{"externalID":"id"}}`
	const malformed = `{"metadata":{"namespace":"other","name":"odd"},"spec":{"externalID":7}}`
	for other, proven := range map[string]bool{neverAccepted: true, malformed: true, object("twin"): false} {
		agent := startAgent(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch {
			case r.URL.Query().Has("watch"):
				<-r.Context().Done()
			case strings.HasSuffix(r.URL.Path, "/db"):
				_, _ = io.WriteString(w, object("db"))
			default:
				_, _ = fmt.Fprintf(w, `{"metadata":{"resourceVersion":"1"},"items":[%s,%s]}`, other, object("db"))
			}
		})
		claim, err := agent.Claim(t.Context(), "id", parse(t, `{"service_id":"s"}`))
		if err != nil || (claim != nil) != proven {
			t.Errorf("beside %s: %v, %v", other, claim, err)
		}
	}
}

func TestAServiceIsReachedThroughTheAPIServer(t *testing.T) {
	client := connectTo(t, func(w http.ResponseWriter, r *http.Request) {
		const path = "/api/v1/namespaces/osb/services/https:proxy:8443/proxy/azure/v2/catalog"
		if r.URL.Path != path || r.Header.Get(TunnelledAuthorization) != "Bearer token" || r.Header.Get("Authorization") != "" {
			t.Errorf("got %s with %v", r.URL, r.Header)
		}
		_, _ = io.WriteString(w, `{"services":[]}`)
	})
	_, err := client.fetchCatalog(t.Context(), route{URL: "https://proxy.osb.svc:8443/azure"}, "", "Bearer token")
	rig.Must(t, err)
}

func TestWhereARegistrationLeads(t *testing.T) {
	b, err := config.ForURL("https://osba.osba.svc")
	rig.Must(t, err)
	for _, c := range []struct {
		mount, url string
		want       fault
	}{
		{"", "https://osba.osba.svc.cluster.local:443/", pointsElsewhere},
		{"", "https://OSBA.osba", pointsElsewhere},
		{"", "http://proxy:8080", noFault},
		{"/azure", "http://proxy:8080/azure/", noFault},
		{"/azure", "https://another.example.com", pointsElsewhere},
	} {
		b.Mount = c.mount
		r := new(registration)
		r.Spec.URL = c.url
		if got := r.faultFor(b); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestARegistrationThatWasPatchedByHandDetachesToTheBroker(t *testing.T) {
	r := new(registration)
	r.Spec.URL = "http://osb-proxy.osb.svc.cluster.local:8080/azure"
	attached, err := r.attachedTo(route{URL: "https://osb-proxy.osb.svc:8443/azure", BrokerURL: "https://broker", ca: []byte("proxy")})
	rig.Must(t, err)
	r.Spec.URL = attached.url
	r.Spec.CABundle = attached.caBundle
	r.Metadata.Annotations = map[string]string{attachedAnnotation: attached.attachment}
	if back, err := r.detached(); err != nil || back.url != "https://broker" || len(back.caBundle) > 0 {
		t.Errorf("got %+v, %v", back, err)
	}
}

func TestTheEventsOfAnUpdate(t *testing.T) {
	finding := func(action filter.Action, change filter.Change) []filter.Finding {
		return []filter.Finding{{Path: "location", Action: action, Change: change}}
	}
	for _, c := range []struct {
		report lifecycle.Report
		want   []string
	}{
		{lifecycle.Report{Status: 200}, nil},
		{lifecycle.Report{Status: 202, Findings: finding(filter.Strip, filter.Unchanged)}, []string{"Normal ParametersStripped"}},
		{lifecycle.Report{Status: 503, Findings: finding(filter.Strip, filter.Unchanged)}, nil},
		{lifecycle.Report{Status: 200, Findings: finding(filter.Strip, filter.Changed)}, []string{"Warning ParametersStripped"}},
		{lifecycle.Report{Status: 200, Findings: finding(filter.Strip, filter.Unverified)}, []string{"Warning ParametersUnverified"}},
		{lifecycle.Report{Status: 200, Removed: []string{"location"}}, []string{"Warning ParametersRemoved"}},
		{lifecycle.Report{Status: 400, Findings: finding(filter.Refuse, filter.Added)}, []string{"Warning UpdateRefused"}},
		{lifecycle.Report{Status: 400, Findings: finding(filter.Forward, filter.Changed), Error: filter.CodeChanged}, []string{"Warning UpdateRefused"}},
		{lifecycle.Report{Status: 400, Findings: finding(filter.Forward, filter.Unverified), Unverified: true}, []string{"Warning ParametersUnverified"}},
	} {
		var got []string
		for _, e := range eventsOf(&c.report) {
			got = append(got, e.severity+" "+e.reason)
			rig.Contains(t, e.message, "location")
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q", c.report, got)
		}
	}
}
