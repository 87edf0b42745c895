package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

const chart = "charts/osb-proxy"

func TestLint(t *testing.T) {
	helm := rig.Program(t, "helm")
	rig.Run(t, rig.Root(), helm, "lint", chart)
	for _, values := range []string{"default", "replicated"} {
		rig.Run(t, rig.Root(), helm, "lint", "--strict", chart, "-f", chart+"/ci/"+values+"-values.yaml")
	}
}

func TestUnsafeValuesFailAtRenderTime(t *testing.T) {
	const broker = "brokers.a.url=http://a,"
	for set, want := range map[string]string{
		"replicaCount=1":                                    "no broker to serve",
		broker + "replicaCount=2":                           "the embedded store is for one replica",
		broker + "postgres.existingSecret=x":                "needs fingerprintKey.existingSecret",
		broker + "brokers.b.url=http://b,brokers.b.mount=a": "both mounted at /a",
		broker + "brokers.a.auth.broker.token_file=x":       "needs auth.clients",
		broker + "brokers.a.mod=observe":                    "mod",
		"brokers.a.url=broker.svc":                          "not an http or https URL",
		"brokers.a.url=http://a/v2/":                        "without /v2",
		broker + "brokers.a.mount=/v2":                      "must be a path",
		broker + "brokers.a.tls.ca_file=/secrets/ca/ca.crt": "list the Secret",
		broker + "brokers.a.retry.window=301s":              "at most 5m",
		broker + "cluster.enabled=yes":                      "enabled",
		broker + "replicas=2":                               "replicas",
	} {
		output, err := exec.Command(rig.Program(t, "helm"), "template", filepath.Join(rig.Root(), chart), "--set", set).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("--set %s: %v: %.300s", set, err, output)
		}
	}
}

func TestTheClusterIsLeftAloneWithoutServiceCatalog(t *testing.T) {
	render := func(more ...string) string {
		return rig.Run(t, rig.Root(), rig.Program(t, "helm"), append([]string{"template", chart, "--set", "brokers.a.url=https://a"}, more...)...)
	}
	const served = "--api-versions=servicecatalog.k8s.io/v1beta1"
	for _, manifests := range []string{render(), render(served, "--set", "cluster.enabled=false")} {
		for _, part := range []string{"ClusterRole", "WebhookConfiguration", "--in-cluster", "automountServiceAccountToken: true"} {
			if strings.Contains(manifests, part) {
				t.Errorf("the manifests have %s", part)
			}
		}
	}
	// Such a rendering makes a new certificate each time, so attach must not be led to it.
	rig.Contains(t, render(served), "--in-cluster", `\"url\":\"http://`)
}

// install installs or upgrades the release, runs its pod and its test pod, and returns the pod and the notes.
func (c *cluster) install(binary, root, flags string) (*pod, string) {
	c.t.Helper()
	notes := c.sh("helm upgrade --install osb-proxy " + chart + " -n osb " + flags)
	raw := c.sh("kubectl get -n osb deployment osb-proxy -o 'jsonpath={.spec.template.spec}'")
	asPod := rig.Write(c.t, root, "pod.json", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":`+raw+`}`)
	admitted := c.sh("kubectl create -n osb --dry-run=server -f " + asPod + "; helm get hooks -n osb osb-proxy | kubectl apply -f -")
	if strings.Contains(notes+admitted, "PodSecurity") {
		c.t.Errorf("there were warnings:\n%s%s", notes, admitted)
	}
	rig.Contains(c.t, raw, `"terminationGracePeriodSeconds":75`, `"204MiB"`)

	proxy := c.startPod(binary, root)
	testPod := get[struct{ Spec podSpec }](c, "-n osb pod osb-proxy-test").Spec
	test := c.command(binary, root, testPod, "osb-proxy.osb.svc:8080", strings.TrimPrefix(proxy.URL, "http://"))
	if output, err := test.CombinedOutput(); err != nil || !strings.Contains(string(output), "azure: reachable") {
		c.t.Errorf("the test pod: %v: %s", err, output)
	}
	c.sh("kubectl delete -n osb pod osb-proxy-test")
	return proxy, notes
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	binary := build(t)
	t.Run("newest", func(t *testing.T) {
		c := startCluster(t)
		c.sh(`kubectl create namespace osb
			kubectl label namespace osb pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted`)
		c.fails("kubectl run -n osb lax --image=x --dry-run=server", "violates PodSecurity")
		installUpgradeAndUninstall(t, c, binary)
	})
	t.Run("oldest", func(t *testing.T) {
		c := startClusterOn(t, "kube-apiserver-1.20")
		c.sh("kubectl create namespace osb")
		installUpgradeAndUninstall(t, c, binary)
	})
}

func installUpgradeAndUninstall(t *testing.T, c *cluster, binary string) {
	t.Helper()
	_, brokerURL := startBroker(t)
	registeredURL := func(what string) string { return c.sh("kubectl get -o 'jsonpath={.spec.url}' " + what) }
	kept := func() string {
		return c.sh("kubectl get -n osb pvc/osb-proxy secret/osb-proxy-certificate -o 'jsonpath={.items[*].metadata.uid} {.items[1].data}'")
	}

	// The default values. The records and the certificate outlive the release.
	volume := t.TempDir()
	flags := "--set brokers.azure.url=" + brokerURL
	proxy, notes := c.install(binary, volume, flags)
	rig.Contains(t, notes, "osb-proxy attach azure -n osb", "osb-proxy detach azure")
	mainJob(t, rig.Platform{URL: proxy.URL + "/azure"}, "db")
	proxy.Stop(os.Kill)
	first := kept()
	c.sh("helm uninstall -n osb osb-proxy")
	proxy, _ = c.install(binary, volume, flags)
	moved := rig.Platform{URL: proxy.URL + "/azure", Offering: sim.Azure}.Update("db", rig.Parameters("location", "westus"))
	rig.Contains(t, moved.Body, "ProvisionOnlyParameterChanged")

	// An upgrade to the replicated values, which register the brokers.
	database, err := rig.StartPostgres(t).NewDatabase()
	rig.Must(t, err)
	certificate := rig.NewCertificate(t, t.TempDir(), "proxy")
	c.sh(fmt.Sprintf(`kubectl create secret generic -n osb records --from-literal=url='%s' --from-literal=key=a-fingerprint-key-for-tests
		kubectl create secret generic -n osb logins --from-literal=token=a-token --from-literal=password=%s
		kubectl create secret generic -n osb serving --from-file=tls.crt=%s --from-file=ca.crt=%[3]s --from-file=tls.key=%s`,
		database, sim.Password, certificate.CertFile, certificate.KeyFile))
	proxy, notes = c.install(binary, t.TempDir(), "-f "+chart+"/ci/replicated-values.yaml "+flags+" --set brokers.aws.url="+brokerURL)
	secure := rig.Platform{URL: strings.Replace(proxy.URL, "http", "https", 1) + "/azure", Client: certificate.Client()}
	mainJob(t, secure.As("Bearer a-token"), "other")
	rig.Contains(t, c.sh("kubectl get -n osb pdb,networkpolicy,servicemonitor,prometheusrule,configmap -o name"),
		"poddisruptionbudget", "networkpolicy", "servicemonitor", "prometheusrule", "osb-proxy-dashboard")
	rig.Contains(t, proxy.Log.String(), `points at the proxy","broker":"aws","registration":"osb/aws"`)

	c.sh("helm uninstall -n osb osb-proxy")
	rig.Contains(t, registeredURL("clusterservicebroker azure"), "https://osb-proxy.osb.svc:8080/azure")
	rig.Contains(t, registeredURL("-n osb servicebroker aws"), "https://osb-proxy.osb.svc:8080/csb")
	c.sh(strings.Join(regexp.MustCompile(`kubectl patch .*`).FindAllString(notes, -1), "\n"))
	rig.Contains(t, registeredURL("clusterservicebroker azure")+" "+registeredURL("-n osb servicebroker aws"), brokerURL+" "+brokerURL)
	if kept() != first {
		t.Error("the volume or the certificate was replaced")
	}
}

// With --reuse-values, an upgrade gets none of the defaults that the chart has gained since.
func TestUpgradeWithTheFirstReleasesValues(t *testing.T) {
	c := startCluster(t)
	first := t.TempDir()
	c.sh(fmt.Sprintf(`cp %s/Chart.yaml %s; cp %[3]svalues.yaml %[2]s`, chart, first, released))
	_, brokerURL := startBroker(t)
	c.sh("helm install osb-proxy " + first + " -n osb --create-namespace --set networkPolicy.enabled=true --set brokers.azure.url=" + brokerURL)

	proxy, _ := c.install(build(t), t.TempDir(), "--reuse-values")
	mainJob(t, rig.Platform{URL: proxy.URL + "/azure"}, "db") // Still plain HTTP, as its registration has it.
	rig.Contains(t, proxy.Log.String(), `"cluster":true`, `"webhook_listen"`, `"tls_listen"`)
}
