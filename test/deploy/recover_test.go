package deploy

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

type serviceInstance struct {
	Metadata struct {
		Name       string
		Generation int
	}
	Spec struct {
		ExternalID string
		Plan       string `json:"clusterServicePlanExternalName"`
		Parameters sim.Object
	}
	Status struct {
		ObservedGeneration int
		ExternalProperties *struct {
			Plan       string `json:"clusterServicePlanExternalID"`
			Parameters sim.Object
		}
	}
}

var planIDs = map[string]string{"basic": sim.Azure.Plan, "general-purpose": sim.Azure.OtherPlan}

// reconcile stands in for Service Catalog's controller: it sends each edited spec to the registered
// URL as version 0.3 does, and writes the outcome to the status.
func (c *cluster) reconcile() {
	platform := rig.Platform{URL: get[struct{ Spec struct{ URL string } }](c, "clusterservicebroker azure").Spec.URL, Offering: sim.Azure}
	for _, i := range get[struct{ Items []serviceInstance }](c, "-n shop serviceinstances").Items {
		if i.Status.ObservedGeneration == i.Metadata.Generation {
			continue
		}
		var a rig.Answer
		if accepted := i.Status.ExternalProperties; accepted == nil {
			a = platform.Provision(i.Spec.ExternalID, i.Spec.Parameters)
		} else {
			body := rig.Body{Previous: &rig.Previous{Plan: accepted.Plan}}
			if planIDs[i.Spec.Plan] != accepted.Plan {
				body.Plan = planIDs[i.Spec.Plan]
			}
			if !reflect.DeepEqual(i.Spec.Parameters, accepted.Parameters) {
				body.Parameters = i.Spec.Parameters
			}
			a = platform.Await(i.Spec.ExternalID, platform.Send(i.Spec.ExternalID, body))
		}
		status := sim.Object{"observedGeneration": i.Metadata.Generation}
		if a.Status/100 == 2 {
			status["reconciledGeneration"] = i.Metadata.Generation
			status["conditions"] = []sim.Object{{"type": "Ready", "status": "True", "message": "The instance was updated successfully"}}
			status["externalProperties"] = sim.Object{
				"clusterServicePlanExternalID": planIDs[i.Spec.Plan], "clusterServicePlanExternalName": i.Spec.Plan, "parameters": i.Spec.Parameters,
			}
		} else {
			message := fmt.Sprintf("Status: %d; ErrorMessage: %s; Description: %s", a.Status, a.Field("error"), a.Field("description"))
			status["conditions"] = []sim.Object{
				{"type": "Ready", "status": "False", "message": message},
				{"type": "Failed", "status": "True", "reason": "UpdateInstanceCallFailed", "message": message},
			}
		}
		c.sh("kubectl patch -n shop serviceinstance " + i.Metadata.Name + " --subresource=status --type=merge --patch-file " +
			rig.Write(c.t, c.t.TempDir(), "status", gen.Text(sim.Object{"status": status})))
	}
}

// A step is a block of commands, and the block of output that may follow it.
var step = regexp.MustCompile("(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")

func TestTheRecoveryPageCanBeFollowed(t *testing.T) {
	c, binary, dir := startCluster(t), build(t), t.TempDir()
	broker, brokerURL := startBroker(t)
	broker.SetFault(func(r sim.Request) (f sim.Fault) {
		if r.Method == http.MethodPatch && strings.Contains(r.Body, sim.Azure.OtherPlan) {
			f.Status, f.Body = http.StatusBadRequest, `{"description":"plan update not possible"}`
		}
		return f
	})
	proxy := serve(t, exec.Command(binary, "serve", "--broker-url", brokerURL, "--data-dir", dir))
	c.env = append(c.env, "PROXY_URL="+proxy.URL, "OSB_PROXY_DATA_DIR="+dir, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	c.sh(fmt.Sprintf(`kubectl create namespace shop; kubectl create -f - <<EOF
{"apiVersion":"servicecatalog.k8s.io/v1beta1","kind":"ClusterServiceBroker","metadata":{"name":"azure"},"spec":{"url":%q}}
{"apiVersion":"servicecatalog.k8s.io/v1beta1","kind":"ServiceInstance","metadata":{"name":"orders-db","namespace":"shop"},"spec":{"externalID":"db",
"clusterServiceClassExternalName":"azure-postgresql-9-6","clusterServicePlanExternalName":"basic","parameters":%s}}
EOF`, brokerURL, gen.Text(rig.Parameters())))
	c.reconcile()
	c.sh(`kubectl patch -n shop serviceinstance orders-db --type=merge -p '{"spec":{"parameters":{"sslEnforcement":"enabled"}}}'`)
	c.reconcile()

	steps := step.FindAllStringSubmatch(read(t, "docs/recover.md"), -1)
	for _, s := range steps {
		output := c.sh(s[1])
		for line := range strings.Lines(s[2]) {
			rig.Contains(t, output, strings.TrimSpace(line))
		}
		c.reconcile()
	}
	if got := broker.Instance("db"); len(steps) < 8 || got.Parameters["sslEnforcement"] != "enabled" || got.Plan != sim.Azure.Plan {
		t.Errorf("after %d steps the broker has %+v", len(steps), got)
	}
}
