package deploy

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

const (
	catalogVersion = "servicecatalog.k8s.io/v1beta1"
	catalogAPI     = "/apis/" + catalogVersion
)

// tlsBroker is a broker whose authority is in its registration alone, as OSBA's is.
type tlsBroker struct {
	*sim.Broker
	URL         string
	certificate atomic.Pointer[rig.Certificate]
}

// startStrictBroker starts one that rejects provision-only keys even if they are unchanged, and has
// no GET and no probes, so that only the cluster can prove anything about its instances.
func startStrictBroker(t testing.TB) *tlsBroker {
	t.Helper()
	rejection := sim.Rejection{Status: http.StatusBadRequest, Description: "no"}
	b := &tlsBroker{Broker: sim.NewGeneric(sim.AzureCatalog, sim.Traits{
		Update: sim.RejectKeys(rejection, "location", "resourceGroup"),
		Show:   func(sim.Object) sim.Object { return nil },
	})}
	b.renew(t)
	server := httptest.NewUnstartedServer(b)
	server.Config.SetKeepAlivesEnabled(false)
	server.Listener = tls.NewListener(server.Listener, &tls.Config{
		SessionTicketsDisabled: true, // As after a restart, each connection shows the certificate.
		MinVersion:             tls.VersionTLS12,
		GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &b.certificate.Load().Pair, nil },
	})
	server.Start()
	t.Cleanup(server.Close)
	b.URL = strings.Replace(server.URL, "http", "https", 1)
	return b
}

// renew gives the broker a new certificate from a new authority.
func (b *tlsBroker) renew(t testing.TB) {
	t.Helper()
	b.certificate.Store(new(rig.NewCertificate(t, t.TempDir(), "broker")))
}

// registration is the broker's own manifest for NAME or NAMESPACE/NAME, as a file.
func (b *tlsBroker) registration(t testing.TB, name string) string {
	t.Helper()
	authority, err := os.ReadFile(b.certificate.Load().CertFile)
	rig.Must(t, err)
	login := sim.Object{"basic": sim.Object{"secretRef": sim.Object{"namespace": "shop", "name": "login"}}}
	return manifest(t, newObject("ServiceBroker", name, sim.Object{"url": b.URL, "caBundle": authority, "authInfo": login}))
}

// newObject makes the namespaced kind for NAMESPACE/NAME, and its cluster-wide twin for NAME.
func newObject(kind, name string, spec sim.Object) sim.Object {
	metadata := sim.Object{"name": name}
	if namespace, bare, found := strings.Cut(name, "/"); found {
		metadata = sim.Object{"namespace": namespace, "name": bare}
	} else {
		kind = "Cluster" + kind
	}
	return sim.Object{"apiVersion": catalogVersion, "kind": kind, "metadata": metadata, "spec": spec}
}

func manifest(t testing.TB, objects ...sim.Object) string {
	t.Helper()
	return rig.Write(t, t.TempDir(), "manifest.json", gen.Text(sim.Object{"apiVersion": "v1", "kind": "List", "items": objects}))
}

// scoped names a field as the cluster-wide kinds do, unless namespaced is true.
func scoped(namespaced bool, field string) string {
	if namespaced {
		return "service" + field
	}
	return "clusterService" + field
}

// register does what the broker's chart and then the controller do. A namespaced name is in shop.
func (c *cluster) register(b *tlsBroker, name string) {
	c.t.Helper()
	var catalog struct {
		Services []struct {
			ID, Name string
			Plans    []struct {
				ID, Name string
				Schemas  struct {
					Instance map[string]struct{ Parameters sim.Object } `json:"service_instance"`
				}
			}
		}
	}
	rig.Must(c.t, json.Unmarshal(sim.AzureCatalog, &catalog))
	bare, namespaced := strings.CutPrefix(name, "shop/")
	prefix := strings.TrimSuffix(name, bare)
	owner := scoped(namespaced, "BrokerName")
	service := catalog.Services[0]
	objects := []sim.Object{newObject("ServiceClass", prefix+service.ID, sim.Object{"externalID": service.ID, "externalName": service.Name, owner: bare})}
	for _, plan := range service.Plans {
		objects = append(objects, newObject("ServicePlan", prefix+plan.ID, sim.Object{
			"externalID": plan.ID, "externalName": plan.Name, owner: bare, scoped(namespaced, "ClassRef"): sim.Object{"name": service.ID},
			"instanceCreateParameterSchema": plan.Schemas.Instance["create"].Parameters,
			"instanceUpdateParameterSchema": plan.Schemas.Instance["update"].Parameters,
		}))
	}
	c.sh(fmt.Sprintf(`kubectl get namespace shop || {
			kubectl create namespace shop
			kubectl create secret generic -n shop login --from-literal=username=%s --from-literal=password=%s
		}
		kubectl apply --server-side --field-manager=helm -f %s
		kubectl create -f %s`, sim.Username, sim.Password, b.registration(c.t, name), manifest(c.t, objects...)))
}

// instance is a ServiceInstance in namespace shop. Its id is its name with "id-" in front.
type instance struct {
	name       string
	namespaced bool
	// inline and secret are the parameters from the spec and from a Secret.
	inline, secret sim.Object
}

func (i instance) id() string { return "id-" + i.name }

func (i instance) parameters() sim.Object { return sim.Merge(i.inline, i.secret) }

// with returns the instance with one more or another inline parameter.
func (i instance) with(name string, value any) instance {
	i.inline = sim.Merge(i.inline, sim.Object{name: value})
	return i
}

func (i instance) object() sim.Object {
	return newObject("ServiceInstance", "shop/"+i.name, sim.Object{
		"externalID": i.id(), "parameters": i.inline,
		scoped(i.namespaced, "ClassRef"): sim.Object{"name": sim.Azure.Service}, scoped(i.namespaced, "PlanExternalName"): "basic",
	})
}

// properties is the instance's state as the controller writes it in the status.
func (i instance) properties() sim.Object {
	shown := maps.Clone(i.inline)
	for name := range i.secret {
		shown[name] = "<redacted>"
	}
	text, _ := json.Marshal(i.parameters()) // It holds only JSON.
	return sim.Object{
		scoped(i.namespaced, "PlanExternalID"): sim.Azure.Plan, "parameters": shown, "parameterChecksum": fmt.Sprintf("%x", sha256.Sum256(text)),
	}
}

// call sends one request to the API server, which must take it.
func (c *cluster) call(method, path, contentType string, body any) {
	c.t.Helper()
	api := c.api
	api.Header = api.Header.Clone()
	api.Header.Set("Content-Type", cmp.Or(contentType, "application/json"))
	if a := api.Do(method, path, gen.Text(body)); !a.Succeeded() {
		c.t.Fatalf("%s %s: %s", method, path, a)
	}
}

const shopInstances = catalogAPI + "/namespaces/shop/serviceinstances"

// setStatus writes what the broker has accepted and, if it is not nil, what is being sent.
func (c *cluster) setStatus(accepted instance, sending *instance) {
	c.t.Helper()
	status := sim.Object{"externalProperties": accepted.properties(), "reconciledGeneration": 2, "lastConditionState": "Ready"}
	if sending != nil {
		status["currentOperation"] = "Update"
		status["inProgressProperties"] = sending.properties()
	}
	patch := []sim.Object{{"op": "add", "path": "/status", "value": status}}
	c.call(http.MethodPatch, shopInstances+"/"+accepted.name+"/status", "application/json-patch+json", patch)
}

// seed makes an instance as if it had been provisioned before there was a proxy.
func (c *cluster) seed(b *tlsBroker, i instance) {
	c.t.Helper()
	b.Seed(i.id(), sim.Azure.Service, sim.Azure.Plan, i.parameters())
	c.call(http.MethodPost, shopInstances, "", i.object())
	c.setStatus(i, nil)
}

// update is the request that the controller sends for an instance.
func (i instance) update() rig.Body {
	return rig.Body{Parameters: i.parameters(), Context: sim.Object{"platform": "kubernetes", "namespace": "shop", "instance_name": i.name}}
}
