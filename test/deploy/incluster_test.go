package deploy

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// installation is the chart in front of a strict broker, which is registered twice: for the cluster
// as azure, and in namespace shop as local.
type installation struct {
	*cluster
	broker *tlsBroker
	pod    *pod
	binary string
	volume string
}

func install(t testing.TB) *installation {
	t.Helper()
	s := &installation{cluster: startCluster(t), broker: startStrictBroker(t), binary: build(t), volume: t.TempDir()}
	s.register(s.broker, "azure")
	s.register(s.broker, "shop/local")
	s.sh(fmt.Sprintf(`helm install osb-proxy %s -n osb --create-namespace --set brokers.azure.url=%s,brokers.azure.profile=generic \
		--set brokers.local.url=%[2]s,brokers.local.profile=generic,brokers.local.registered_as=shop/local`, chart, s.broker.URL))
	s.pod = s.startPod(s.binary, s.volume)
	s.routeWebhooks(s.pod)
	s.env = append(s.env, "PATH="+filepath.Dir(s.binary)+":"+os.Getenv("PATH"), "OSB_PROXY_VIA="+s.pod.address("tls_listen"))
	return s
}

func (s *installation) run(t *testing.T, name string, test func(*testing.T, *installation)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		same := *s
		same.cluster = s.in(t)
		test(t, &same)
	})
}

func (s *installation) platform(i instance) rig.Platform {
	if i.namespaced {
		return rig.Platform{URL: s.pod.URL + "/local", Offering: sim.Azure}
	}
	return rig.Platform{URL: s.pod.URL + "/azure", Offering: sim.Azure}
}

// reconcileEdit does the controller's part for an edit: it notes it in the status, and sends it.
func (s *installation) reconcileEdit(before, after instance, body rig.Body) rig.Answer {
	s.setStatus(before, &after)
	return s.platform(after).Send(after.id(), body)
}

func (s *installation) awaitEvent(about string, parts ...string) {
	s.t.Helper()
	var described string
	rig.Eventually(s.t, about+" has an Event "+parts[0], func() bool {
		described = s.sh("kubectl describe -n shop " + about)
		return strings.Contains(described, parts[0])
	})
	rig.Contains(s.t, described, parts...)
}

// Every value holds "planted", so that one search finds a leak.
func database(name string) instance {
	return instance{name: name, inline: sim.Object{"location": "planted-east", "resourceGroup": "planted-group", "storage": 10}}
}

func withSecret(i instance) instance {
	i.secret = sim.Object{"resourceGroup": "planted-<secret>"}
	i.inline = sim.Object{"location": i.inline["location"], "storage": i.inline["storage"]}
	return i
}

func TestInACluster(t *testing.T) {
	s := install(t)
	s.sh("osb-proxy attach azure -n osb; osb-proxy attach shop/local -n osb")
	s.run(t, "the role gives no more than is needed", testRole)
	s.run(t, "an unseen instance updates", testUnseenInstancesUpdate)
	s.run(t, "a changed value never succeeds", testChangedValuesFail)
	s.run(t, "a request that is not in progress gains nothing", testOtherRequestsGainNothing)
	s.run(t, "admission", testAdmission)
	s.run(t, "admission goes by the record", testAdmissionGoesByTheRecord)
	s.run(t, "the webhook tests no guess", testWebhookTestsNoGuess)
	s.run(t, "records have names and can be pruned", testNamesAndPruning)
	s.run(t, "no value leaks", func(t *testing.T, s *installation) {
		if text := s.sh("kubectl get events -A -o json") + s.pod.Log.String(); strings.Contains(text, "planted") {
			t.Errorf("a value is in an Event or the log: %s", text)
		}
	})
	s.run(t, "the API server hangs", testAPIServerHangs)
	s.run(t, "edits pass with the proxy down", func(t *testing.T, s *installation) {
		db := database("unguarded")
		s.seed(s.broker, db)
		s.pod.Stop(os.Kill)
		s.sh("kubectl apply -f " + manifest(t, db.with("location", "west").object()))
	})
}

func testRole(_ *testing.T, s *installation) {
	for _, action := range []string{"get secrets", "patch serviceinstances", "patch clusterservicebrokers", "list events"} {
		s.fails("kubectl auth can-i -A --as system:serviceaccount:osb:osb-proxy "+action, "no")
	}
}

func testUnseenInstancesUpdate(t *testing.T, s *installation) {
	for kind := range 8 {
		db := database(fmt.Sprint("unseen-", kind))
		db.namespaced = kind&1 != 0
		if kind&2 != 0 {
			db = withSecret(db)
		}
		s.seed(s.broker, db)
		grown := db.with("storage", 20)
		body := grown.update()
		if kind&4 != 0 {
			body.Previous = &rig.Previous{Plan: sim.Azure.Plan}
		}
		a := s.reconcileEdit(db, grown, body)
		got := s.broker.Instance(db.id())
		if !a.Succeeded() || got.Parameters["storage"] != 20.0 || got.Plan != sim.Azure.Plan {
			t.Errorf("%+v: %s, and the broker has %+v", db, a, got)
		}
	}
	s.awaitEvent("serviceinstance unseen-7", "ParametersStripped", "location, resourceGroup")

	db := database("shrunk").with("cores", 2)
	s.seed(s.broker, db)
	s.reconcileEdit(db, database("shrunk"), database("shrunk").update())
	s.awaitEvent("serviceinstance shrunk", "ParametersRemoved", "cores")
}

func testChangedValuesFail(t *testing.T, s *installation) {
	inline := database("moved")
	hidden := withSecret(database("regrouped"))
	regrouped := hidden.with("storage", 20)
	regrouped.secret = sim.Object{"resourceGroup": "planted-other"}
	for _, edit := range [][2]instance{{inline, inline.with("location", "planted-west").with("storage", 20)}, {hidden, regrouped}} {
		s.seed(s.broker, edit[0])
		for range 2 { // The first try must not teach the proxy the new value.
			a := s.reconcileEdit(edit[0], edit[1], edit[1].update())
			if a.Status != http.StatusBadRequest || s.broker.Instance(edit[0].id()).Runs > 0 {
				t.Errorf("%s: %s", edit[0].name, a)
			}
		}
	}
	s.awaitEvent("serviceinstance moved", "UpdateRefused", "location")
	s.awaitEvent("serviceinstance regrouped", "ParametersUnverified", "resourceGroup")
}

func testOtherRequestsGainNothing(t *testing.T, s *installation) {
	db := database("guessed")
	s.seed(s.broker, db)
	s.setStatus(db, new(db.with("storage", 20)))
	s.broker.Take()
	for _, location := range []string{"planted-east", "planted-west"} {
		a := s.platform(db).Send(db.id(), db.with("storage", 30).with("location", location).update())
		if a.Status != http.StatusBadRequest || a.Field("error") == "ProvisionOnlyParameterChanged" {
			t.Errorf("%s: %s", location, a)
		}
		for _, sent := range s.broker.Take(http.MethodPatch) {
			rig.Contains(t, sent.Body, location, "planted-group")
		}
	}
}

func testAdmission(t *testing.T, s *installation) {
	for _, db := range []instance{database("guarded"), withSecret(database("guarded-secret")), {name: "guarded-local", namespaced: true, inline: database("").inline}} {
		s.seed(s.broker, db)
		version := "kubectl get -n shop serviceinstance -o 'jsonpath={.metadata.resourceVersion}' " + db.name
		before := s.sh(version)
		s.fails("kubectl apply -f "+manifest(t, db.with("location", "planted-west").with("storage", 20).object()),
			"denied the request: Changed, but can only be set at provisioning: location. Put the earlier value back", "create a new instance")
		s.fails("kubectl apply -f "+manifest(t, db.with("tags", sim.Object{"a": "b"}).object()), "Added, but can only be set at provisioning: tags")
		if s.sh(version) != before {
			t.Errorf("%s was changed", db.name)
		}
		s.sh("kubectl apply -f " + manifest(t, db.with("storage", 20).object()))
	}

	// An instance whose bad edit was made before there was a webhook.
	db := database("stuck")
	stuck := db.with("location", "planted-west").with("resourceGroup", "planted-other")
	s.seed(s.broker, stuck)
	s.setStatus(db, nil)
	s.fails("kubectl apply -f "+manifest(t, stuck.with("location", "planted-north").object()), "provisioning: location. Put the earlier value back")
	s.sh(`kubectl patch -n shop serviceinstance stuck --type=merge -p '{"spec":{"updateRequests":1},"metadata":{"finalizers":["a.io/b"]}}'`)
	for _, edit := range []instance{stuck.with("storage", 20), stuck.with("location", "planted-east"), db} {
		s.sh("kubectl apply -f " + manifest(t, edit.object()))
	}
	s.sh("kubectl delete -n shop serviceinstance stuck --wait=false; kubectl apply -f " + manifest(t, stuck.object()))
}

// The status can be wrong, if an update once went through with its change stripped.
func testAdmissionGoesByTheRecord(t *testing.T, s *installation) {
	truth := database("misstated")
	s.seed(s.broker, truth.with("location", "planted-west"))
	s.broker.Seed(truth.id(), sim.Azure.Service, sim.Azure.Plan, nil)
	s.platform(truth).Delete(truth.id())
	s.platform(truth).Provision(truth.id(), truth.parameters())
	s.fails("kubectl apply -f "+manifest(t, truth.with("location", "planted-north").object()), "provisioning: location")
	s.sh("kubectl apply -f " + manifest(t, truth.object()))

	twin := database("misstated-twin")
	s.seed(s.broker, twin)
	s.sh(`kubectl patch -n shop serviceinstance misstated-twin --type=merge -p '{"spec":{"externalID":"id-misstated"}}'`)
	rig.Eventually(t, "an instance with two objects is not judged", func() bool {
		_, err := s.try("kubectl apply -f " + manifest(t, truth.with("location", "planted-north").object()))
		return err == nil
	})
}

// A caller can make up the object that the webhook is shown.
func testWebhookTestsNoGuess(t *testing.T, s *installation) {
	db := withSecret(database("probed"))
	s.seed(s.broker, db)
	s.reconcileEdit(db, db.with("storage", 20), db.with("storage", 20).update())
	s.awaitEvent("serviceinstance probed", "ParametersStripped")
	uid := s.sh("kubectl get -n shop serviceinstance probed -o 'jsonpath={.metadata.uid}'")

	for _, c := range []struct{ uid, name, right string }{{uid, "resourceGroup", "planted-<secret>"}, {"made-up", "location", "planted-east"}} {
		shown := instance{name: db.name, inline: sim.Object{c.name: "anything"}}
		before := shown.object()
		before["metadata"] = sim.Object{"namespace": "shop", "name": db.name, "uid": c.uid}
		before["status"] = sim.Object{"externalProperties": shown.properties()}
		guess := func(value string) string {
			return s.webhook().Do(http.MethodPost, "/instances", reviewOf(before, shown.with(c.name, value))).Body
		}
		rig.Contains(t, guess("wrong"), `"allowed":false`)
		if guess(c.right) != guess("wrong") {
			t.Errorf("the right %s got %s", c.name, guess(c.right))
		}
	}
}

// webhook calls the pod as the API server does.
func (s *installation) webhook() rig.Platform {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.proxyAuthority())
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "osb-proxy.osb.svc", MinVersion: tls.VersionTLS12}}
	return rig.Platform{URL: "https://" + s.pod.address("webhook_listen"), Client: &http.Client{Transport: transport}}
}

func reviewOf(before sim.Object, edit instance) string {
	after := sim.Merge(before, sim.Object{"spec": edit.object()["spec"]})
	return gen.Text(sim.Object{"request": sim.Object{"uid": "u", "oldObject": before, "object": after}})
}

func testNamesAndPruning(t *testing.T, s *installation) {
	foundry := sim.Object{"platform": "cloudfoundry", "organization_name": "acme", "space_name": "prod", "instance_name": "db"}
	provision := rig.Body{Service: sim.Azure.Service, Plan: sim.Azure.Plan, Context: foundry}
	s.platform(instance{}).Do(http.MethodPut, rig.Path("id-foundry"), provision.String())
	s.sh("kubectl delete -n shop serviceinstance unseen-0")

	inPod := s.in(t)
	inPod.env = slices.Concat(s.env, s.pod.env)
	rig.Contains(t, inPod.sh("osb-proxy instances list"), "shop/unseen-0", "shop/unseen-1", "acme/prod/db")
	rig.Contains(t, inPod.sh("osb-proxy instances show shop/unseen-2"), "id-unseen-2", "strip location (unchanged)")
	rig.Contains(t, inPod.sh("osb-proxy instances prune --dry-run"), "shop/unseen-0", "Would forget 1 instance.")
	rig.Contains(t, inPod.sh("osb-proxy instances prune"), "shop/unseen-0", "Forgot 1 instance.")
	inPod.fails("osb-proxy instances show shop/unseen-0", "no record")
	rig.Contains(t, inPod.sh("osb-proxy instances list"), "shop/unseen-1", "acme/prod/db")
}

func testAPIServerHangs(t *testing.T, s *installation) {
	recorded := database("recorded")
	s.platform(recorded).Provision(recorded.id(), recorded.parameters())
	unseen := database("unreachable")
	s.seed(s.broker, unseen)
	s.setStatus(unseen, new(unseen.with("storage", 20)))

	s.server.Signal(syscall.SIGSTOP)
	defer s.server.Signal(syscall.SIGCONT)
	if a := s.platform(recorded).Send(recorded.id(), recorded.with("storage", 20).update()); !a.Succeeded() {
		t.Errorf("the recorded instance: %s", a)
	}
	if a := s.platform(unseen).Send(unseen.id(), unseen.with("storage", 20).update()); a.Status != http.StatusServiceUnavailable {
		t.Errorf("the unseen instance: %s", a)
	}
	s.server.Signal(syscall.SIGCONT)
	rig.Eventually(t, "the unseen instance updates", func() bool {
		return s.platform(unseen).Send(unseen.id(), unseen.with("storage", 20).update()).Succeeded()
	})
}
