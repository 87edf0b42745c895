package server

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"osb-proxy/internal/cluster"
	"osb-proxy/test/rig"
)

func TestClusterFlagsThatDoNotGoTogether(t *testing.T) {
	inCluster := cluster.Access{InCluster: true}
	files := TLSFiles{Cert: "c", Key: "k"}
	for want, o := range map[string]Options{
		"either --kubeconfig or --in-cluster": {Cluster: cluster.Access{InCluster: true, Kubeconfig: "k"}},
		"--webhook-listen needs":              {WebhookListen: ":1", WebhookTLS: files},
		"go together":                         {WebhookListen: ":1", Cluster: inCluster},
		"--tls-listen needs":                  {TLSListen: ":1"},
		"cannot go with --tls-client-ca-file": {TLSListen: ":1", TLS: TLSFiles{Cert: "c", Key: "k", ClientCA: "a"}},
	} {
		rig.Contains(t, fmt.Sprint(Run(t.Context(), o)), want)
	}
}

func TestKUBECONFIGAloneJoinsNoCluster(t *testing.T) {
	t.Setenv("KUBECONFIG", rig.Write(t, t.TempDir(), "kubeconfig", "not a kubeconfig"))
	s := &server{registry: prometheus.NewRegistry()}
	if err := s.joinCluster(); err != nil || s.agent != nil {
		t.Errorf("got %v, %v", s.agent, err)
	}
}

func TestTunnelledCredentialsReachTheProxyAsAuthorization(t *testing.T) {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v2/catalog", nil)
	request.Header.Set(cluster.TunnelledAuthorization, "Bearer token")
	var got http.Header
	untunnel(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r.Header })).ServeHTTP(httptest.NewRecorder(), request)
	if want := (http.Header{"Authorization": {"Bearer token"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
}
