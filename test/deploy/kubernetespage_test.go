package deploy

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"al.essio.dev/pkg/shellescape"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// walk follows a page's commands against a cluster with a broker registered as osba, and the instance
// shop/orders from before the proxy. The cluster has no nodes, so the test plays the kubelet.
type walk struct {
	*installation
	dir    string
	orders instance
}

func newWalk(t *testing.T) *walk {
	t.Helper()
	s := &installation{cluster: startCluster(t), broker: startStrictBroker(t), binary: build(t), volume: t.TempDir()}
	w := &walk{installation: s, dir: t.TempDir(), orders: database("orders")}
	s.register(s.broker, "osba")
	s.seed(s.broker, w.orders)
	s.env = append(s.env, "PATH="+filepath.Dir(s.binary)+":"+os.Getenv("PATH"))
	rig.Must(t, os.Symlink(filepath.Join(rig.Root(), "charts"), filepath.Join(w.dir, "charts")))
	return w
}

var (
	buildsImage = regexp.MustCompile(`^(make|skopeo) `)
	execsInPod  = regexp.MustCompile(`kubectl exec (-i )?-n osb deploy/osb-proxy -- `)
	brokerFlag  = regexp.MustCompile(`(brokers\.osba\.url=)\S+`)
)

// follow runs one command. Building and pushing the image has a test of its own.
func (w *walk) follow(line string) (string, error) {
	if buildsImage.MatchString(line) {
		return "", nil
	}
	line = brokerFlag.ReplaceAllString(strings.Replace(line, " --wait", "", 1), "${1}"+w.broker.URL)
	if w.pod != nil {
		line = execsInPod.ReplaceAllLiteralString(line, "env "+shellescape.QuoteCommand(w.pod.env)+" ")
	}
	installs := strings.HasPrefix(line, "helm install") || strings.HasPrefix(line, "helm upgrade")
	if installs && w.pod != nil {
		w.pod.Stop(os.Kill)
		w.sh("kubectl delete -n osb service/osb-proxy {validating,mutating}webhookconfiguration/osb-proxy.osb") // They have been rerouted.
	}
	output, err := w.try("cd " + w.dir + "; " + line)
	if installs && err == nil {
		w.pod = w.startPod(w.binary, w.volume)
		w.routeWebhooks(w.pod)
		w.env = append(w.env, "OSB_PROXY_VIA="+w.pod.address("tls_listen"))
	}
	return output, err
}

func (w *walk) mustFollow(line string) string {
	w.t.Helper()
	output, err := w.follow(line)
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return output
}

// grow sends an update that the broker alone would reject. Without inStatus, only a record can rescue it.
func (w *walk) grow(storage int, inStatus bool) {
	w.t.Helper()
	grown := w.orders.with("storage", storage)
	if inStatus {
		w.setStatus(w.orders, &grown)
	}
	a := rig.Platform{URL: w.pod.URL + "/osba", Offering: sim.Azure}.Send(grown.id(), grown.update())
	if a.Status != http.StatusOK {
		w.t.Errorf("the update got %s", a)
	}
	w.setStatus(grown, nil)
	w.orders = grown
}

// joinedCommands is pageCommands with continued lines joined.
func joinedCommands(t *testing.T, page string) []string {
	t.Helper()
	return strings.Split(strings.ReplaceAll(strings.Join(pageCommands(t, page), "\n"), "\\\n", ""), "\n")
}

func TestTheKubernetesPage(t *testing.T) {
	const page = "docs/kubernetes.md"
	database, err := rig.StartPostgres(t).NewDatabase()
	rig.Must(t, err)
	w := newWalk(t)
	w.env = append(w.env, "POSTGRES_URL="+database)
	before := get[brokerObject](w.cluster, "clusterservicebroker osba").Spec

	var transcript strings.Builder
	for _, line := range joinedCommands(t, page) {
		if strings.HasPrefix(line, "kubectl patch serviceinstance") {
			denial, _ := w.follow(line)
			rig.Contains(t, read(t, page), "```text\n"+denial+"```")
			continue
		}
		transcript.WriteString(w.mustFollow(line))
		if strings.HasPrefix(line, "osb-proxy attach") {
			w.grow(20, true)
		}
		if strings.Contains(line, "instances import") {
			rig.Contains(t, w.pod.Log.String(), `"postgres":true`)
			w.grow(30, false)
		}
	}
	rig.Contains(t, transcript.String(), "osba now points at https://osb-proxy.osb.svc:8443/osba", "Imported 1 record", "id-orders",
		"Would forget 0 instances", "uninstalled")
	if after := get[brokerObject](w.cluster, "clusterservicebroker osba").Spec; fmt.Sprint(after) != fmt.Sprint(before) {
		t.Errorf("the registration ends as %v", after)
	}
}

func TestTheREADMEsKubernetesCommands(t *testing.T) {
	w := newWalk(t)
	forKubernetes := regexp.MustCompile(`^(helm|osb-proxy (attach osba -n|recover)) `)
	for _, line := range joinedCommands(t, "README.md") {
		if forKubernetes.MatchString(line) {
			w.mustFollow(line)
		}
	}
	if w.pod == nil {
		t.Fatal("the README does not install the chart")
	}
	rig.Contains(t, get[brokerObject](w.cluster, "clusterservicebroker osba").Spec.URL, "https://osb-proxy.osb.svc")
	w.grow(20, true)
}
