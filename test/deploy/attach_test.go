package deploy

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

type brokerObject struct {
	Metadata struct{ Annotations, Labels map[string]string }
	Spec     struct {
		URL      string
		CABundle []byte
	}
}

func (s *installation) registered() brokerObject {
	return get[brokerObject](s.cluster, "clusterservicebroker azure")
}

func (s *installation) awaitDetached(want float64) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprint("registration_detached is ", want), func() bool { return s.pod.metric("registration_detached", "azure") == want })
}

func (s *installation) awaitCatalog() {
	s.t.Helper()
	rig.Eventually(s.t, "the proxy trusts the broker", func() bool { return s.platform(instance{}).Do(http.MethodGet, "/v2/catalog", "").Succeeded() })
}

func TestAttachAndDetach(t *testing.T) {
	s := install(t)
	s.run(t, "a failed check changes nothing", testFailedChecks)
	s.run(t, "check trusts what the proxy does", testCheckFollowsTheRegistration)
	s.run(t, "detach restores what was there", testRoundTrip)
	s.run(t, "an upgrade points the registration away", testServerSideUpgrade)
	s.run(t, "an upgrade replaces only the authority", testClientSideUpgrade)
}

func testFailedChecks(t *testing.T, s *installation) {
	before := s.registered()
	const attach = "osb-proxy attach azure -n osb"
	s.fails("osb-proxy attach azur -n osb", "there is no registration azur")
	s.fails("osb-proxy attach azure", "no release of the chart in namespace default")
	s.fails("osb-proxy detach azure", "nothing to restore")
	s.fails(attach+" --via 127.0.0.1:"+rig.FreePort(), "no answer from https://osb-proxy.osb.svc:8443/azure")
	s.fails(attach+" --via 8443", "HOST:PORT")
	s.fails(attach+" --via=", "check that its pod is ready") // No pod is behind the Service.
	plain := "osb-proxy attach azure --via= --url " + s.pod.URL
	s.fails(plain+"/azure", "--allow-plaintext")
	s.fails(plain+"/other --allow-plaintext", "404")
	rig.Contains(t, s.sh(plain+"/azure/ --allow-plaintext --dry-run"), "would point at "+s.pod.URL+"/azure (now")

	s.broker.SetUser("someone", "else")
	s.fails(attach, "401")
	s.broker.SetUser(sim.Username, sim.Password)
	s.broker.SetCatalog(sim.CloudCatalog)
	s.fails(attach, "lacks registered plans (basic, general-purpose")
	s.broker.SetCatalog(sim.AzureCatalog)
	trusted := s.broker.certificate.Load()
	s.broker.renew(t)
	s.fails(attach, "certificate")
	s.broker.certificate.Store(trusted)

	rig.Contains(t, s.sh(attach+" --dry-run"), "would point at https://osb-proxy.osb.svc:8443/azure")
	if !reflect.DeepEqual(s.registered(), before) {
		t.Error("the registration was changed")
	}
}

func testCheckFollowsTheRegistration(t *testing.T, s *installation) {
	check := "osb-proxy check --connect --config " + rig.Write(t, t.TempDir(), "azure.yaml", "name: azure\nurl: "+s.broker.URL)
	s.fails(check, "unknown authority", "--in-cluster")
	rig.Contains(t, s.sh(check+` --kubeconfig "$KUBECONFIG"`), "azure: reachable")
}

func testRoundTrip(t *testing.T, s *installation) {
	before := s.registered()
	s.awaitDetached(1)
	rig.Contains(t, s.sh("osb-proxy attach azure -n osb"), "azure now points at https://osb-proxy.osb.svc:8443/azure (was "+s.broker.URL)
	rig.Contains(t, s.sh("osb-proxy attach azure -n osb"), "already points at")
	s.awaitDetached(0)
	s.checkThatBothAreTrusted()
	rig.Contains(t, s.sh("osb-proxy detach azure --dry-run; osb-proxy detach azure"), "would point at "+s.broker.URL, "now points at "+s.broker.URL)
	if after := s.registered(); !reflect.DeepEqual(after, before) {
		t.Errorf("got %+v, want %+v", after, before)
	}
}

func (s *installation) proxyAuthority() []byte {
	return get[struct{ Data map[string][]byte }](s.cluster, "-n osb secret osb-proxy-certificate").Data["ca.crt"]
}

// checkThatBothAreTrusted looks for the proxy's authority, which Service Catalog needs, and the broker's.
func (s *installation) checkThatBothAreTrusted() {
	s.t.Helper()
	bundle := s.registered().Spec.CABundle
	broker, err := os.ReadFile(s.broker.certificate.Load().CertFile)
	rig.Must(s.t, err)
	if bytes.Count(bundle, s.proxyAuthority()) != 1 || bytes.Count(bundle, broker) != 1 {
		s.t.Errorf("caBundle is %s", bundle)
	}
}

func testServerSideUpgrade(t *testing.T, s *installation) {
	s.sh("osb-proxy attach azure -n osb")
	s.awaitDetached(0)
	s.broker.renew(t)
	s.sh("kubectl apply --server-side --field-manager=helm -f " + s.broker.registration(t, "azure")) // It fails on a conflict.
	s.awaitDetached(1)
	s.awaitEvent("clusterservicebroker azure", "ProxyDetached", "osb-proxy attach azure")
	s.awaitCatalog()
	s.sh("osb-proxy attach azure -n osb")
	s.awaitDetached(0)
	s.checkThatBothAreTrusted()
}

func testClientSideUpgrade(t *testing.T, s *installation) {
	upgrade := func() []byte {
		s.broker.renew(t)
		authority, err := os.ReadFile(s.broker.certificate.Load().CertFile)
		rig.Must(t, err)
		s.sh(fmt.Sprintf(`kubectl patch clusterservicebroker azure --type=merge -p '{"spec":{"caBundle":%q}}'`, base64.StdEncoding.EncodeToString(authority)))
		s.awaitCatalog()
		return authority
	}
	upgrade()
	s.checkThatBothAreTrusted()

	// Without the webhook, it is reported, and attach mends it.
	s.sh("kubectl delete mutatingwebhookconfiguration osb-proxy.osb")
	var authority []byte
	rig.Eventually(t, "the webhook is gone", func() bool {
		authority = upgrade()
		return bytes.Equal(s.registered().Spec.CABundle, authority)
	})
	s.awaitDetached(1)
	s.awaitEvent("clusterservicebroker azure", "no longer holds osb-proxy's authority")
	s.sh("osb-proxy attach azure -n osb")
	s.checkThatBothAreTrusted()

	s.sh("osb-proxy detach azure")
	if after := s.registered().Spec; after.URL != s.broker.URL || !bytes.Equal(after.CABundle, authority) {
		t.Errorf("detach left %s with %s", after.URL, after.CABundle)
	}
}
