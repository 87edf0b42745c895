package deploy

import (
	"encoding/json"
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
		broker + "brokers.a.mount=/v2":                      "must be a path",
		broker + "brokers.a.tls.ca_file=/secrets/ca/ca.crt": "list the Secret",
		broker + "replicas=2":                               "replicas",
	} {
		output, err := exec.Command(rig.Program(t, "helm"), "template", filepath.Join(rig.Root(), chart), "--set", set).CombinedOutput()
		if err == nil || !strings.Contains(string(output), want) {
			t.Errorf("--set %s: %v: %.300s", set, err, output)
		}
	}
}

type podSpec struct {
	Containers []struct {
		Args         []string
		Env          []struct{ Name, Value string }
		VolumeMounts []struct{ Name, MountPath string }
	}
	Volumes []struct {
		Name      string
		ConfigMap *struct{ Name string }
		Secret    *struct{ SecretName string }
	}
}

// command does a kubelet's part: it writes a pod's volumes under root, and moves its paths there.
// more is further pairs of old and new text.
func (c *cluster) command(binary, root string, pod podSpec, more ...string) *exec.Cmd {
	container, paths := pod.Containers[0], map[string]string{}
	for _, mount := range container.VolumeMounts {
		paths[mount.Name] = filepath.Join(root, mount.MountPath)
		more = append(more, mount.MountPath, paths[mount.Name])
	}
	relocate := strings.NewReplacer(more...).Replace
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			for name, text := range get[struct{ Data map[string]string }](c, "-n osb configmap "+volume.ConfigMap.Name).Data {
				rig.Write(c.t, paths[volume.Name], name, relocate(text))
			}
		} else if volume.Secret != nil {
			for name, data := range get[struct{ Data map[string][]byte }](c, "-n osb secret "+volume.Secret.SecretName).Data {
				rig.Write(c.t, paths[volume.Name], name, string(data))
			}
		}
	}
	cmd := exec.Command(binary)
	cmd.Dir = root
	for _, arg := range container.Args {
		cmd.Args = append(cmd.Args, relocate(arg))
	}
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+relocate(variable.Value))
	}
	return cmd
}

// install installs or upgrades the release, runs its pod and its test pod, and returns the proxy and the notes.
func (c *cluster) install(binary, root, flags string) (*rig.Serving, string) {
	c.t.Helper()
	notes := c.sh("helm upgrade --install osb-proxy " + chart + " -n osb " + flags)
	raw := get[struct {
		Spec struct {
			Template struct{ Spec json.RawMessage }
		}
	}](c, "-n osb deployment osb-proxy").Spec.Template.Spec
	asPod := rig.Write(c.t, root, "pod.json", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":`+string(raw)+`}`)
	admitted := c.sh("kubectl create -n osb --dry-run=server -f " + asPod + "; helm get hooks -n osb osb-proxy | kubectl apply -f -")
	if strings.Contains(strings.ToLower(notes+admitted), "warning") {
		c.t.Errorf("there were warnings:\n%s%s", notes, admitted)
	}
	rig.Contains(c.t, string(raw), `"automountServiceAccountToken": false`, `"terminationGracePeriodSeconds": 75`, `"204MiB"`)

	var pod podSpec
	rig.Must(c.t, json.Unmarshal(raw, &pod))
	proxy := serve(c.t, c.command(binary, root, pod, "=:8080", "=127.0.0.1:0", "=:8081", "=127.0.0.1:0"))
	test := c.command(binary, root, get[struct{ Spec podSpec }](c, "-n osb pod osb-proxy-test").Spec, "osb-proxy.osb.svc:8080", strings.TrimPrefix(proxy.URL, "http://"))
	if output, err := test.CombinedOutput(); err != nil || !strings.Contains(string(output), "azure: reachable") {
		c.t.Errorf("the test pod: %v: %s", err, output)
	}
	c.sh("kubectl delete -n osb pod osb-proxy-test")
	return proxy, notes
}

func TestInstallUpgradeAndUninstall(t *testing.T) {
	c, binary := startCluster(t), build(t)
	c.sh(`kubectl create namespace osb
		kubectl label namespace osb pod-security.kubernetes.io/enforce=restricted pod-security.kubernetes.io/warn=restricted`)
	rig.Contains(t, c.sh("kubectl run -n osb lax --image=x --dry-run=server || true"), "violates PodSecurity")
	_, brokerURL := startBroker(t)
	registeredURL := func(what string) string { return c.sh("kubectl get -o 'jsonpath={.spec.url}' " + what) }

	// The default values, in front of a broker that is already registered.
	volume, flags := t.TempDir(), "--set brokers.azure.url="+brokerURL
	c.sh(`echo '{"apiVersion":"servicecatalog.k8s.io/v1beta1","kind":"ClusterServiceBroker","metadata":{"name":"azure"},"spec":{}}' | kubectl create -f -`)
	proxy, notes := c.install(binary, volume, flags)
	mainJob(t, rig.Platform{URL: proxy.URL + "/azure"}, "db")
	proxy.Stop(os.Kill)
	patches := regexp.MustCompile(`kubectl patch .*`).FindAllString(notes, -1)
	for i, want := range []string{"http://osb-proxy.osb.svc:8080/azure", brokerURL} {
		if c.sh(patches[i]); registeredURL("clusterservicebroker azure") != want {
			t.Errorf("%s did not set %s", patches[i], want)
		}
	}
	claim := func() string { return c.sh("kubectl get -n osb pvc osb-proxy -o 'jsonpath={.metadata.uid}'") }
	first := claim()
	c.sh("helm uninstall -n osb osb-proxy")
	proxy, _ = c.install(binary, volume, flags)
	moved := rig.Platform{URL: proxy.URL + "/azure", Offering: sim.Azure}.Update("db", rig.Parameters("location", "westus"))
	if rig.Contains(t, moved.Body+proxy.Log.String(), "ProvisionOnlyParameterChanged"); claim() != first {
		t.Error("the volume was replaced")
	}
	c.sh("kubectl delete clusterservicebroker azure")

	// An upgrade to the replicated values, which register the brokers.
	database, err := rig.StartPostgres(t).NewDatabase()
	rig.Must(t, err)
	certificate := rig.NewCertificate(t, t.TempDir(), "proxy")
	c.sh(fmt.Sprintf(`kubectl create secret generic -n osb records --from-literal=url='%s' --from-literal=key=a-fingerprint-key-for-tests
		kubectl create secret generic -n osb logins --from-literal=token=a-token --from-literal=password=%s
		kubectl create secret generic -n osb serving --from-file=tls.crt=%s --from-file=ca.crt=%[3]s --from-file=tls.key=%s`,
		database, sim.Password, certificate.CertFile, certificate.KeyFile))
	proxy, _ = c.install(binary, t.TempDir(), "-f "+chart+"/ci/replicated-values.yaml "+flags+" --set brokers.aws.url="+brokerURL)
	secure := rig.Platform{URL: strings.Replace(proxy.URL, "http", "https", 1) + "/azure", Client: certificate.Client()}
	mainJob(t, secure.As("Bearer a-token"), "other")
	rig.Contains(t, c.sh("kubectl get -n osb pdb,networkpolicy,servicemonitor,prometheusrule,configmap -o name"),
		"poddisruptionbudget", "networkpolicy", "servicemonitor", "prometheusrule", "osb-proxy-dashboard")

	c.sh("helm uninstall -n osb osb-proxy")
	rig.Contains(t, registeredURL("clusterservicebroker azure")+" "+registeredURL("-n osb servicebroker aws")+" "+claim(),
		"https://osb-proxy.osb.svc:8080/azure https://osb-proxy.osb.svc:8080/csb "+first)
}
