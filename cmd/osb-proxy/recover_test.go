package main

import (
	"encoding/json"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"osb-proxy/internal/servicecatalog"
	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// throughProxy puts a proxy with no configuration before a broker.
func throughProxy(t *testing.T, broker *sim.Broker, offering sim.Offering) rig.Platform {
	t.Helper()
	server := httptest.NewServer(broker)
	t.Cleanup(server.Close)
	proxy, err := rig.Serve(exec.Command("osb-proxy", "serve", "--broker-url", server.URL, "--data-dir", t.TempDir()))
	rig.Must(t, err)
	t.Cleanup(func() { proxy.Stop(os.Kill) })
	return rig.Platform{URL: proxy.URL, Offering: offering}.From("kubernetes")
}

// resultOf runs a command with -o json, whatever its exit status.
func resultOf[T any](t *testing.T, args ...string) (result T) {
	t.Helper()
	cmd := exec.Command("osb-proxy", append(args, "-o", "json")...)
	cmd.Stderr = t.Output()
	output, _ := cmd.Output()
	rig.Must(t, json.Unmarshal(output, &result))
	return result
}

// recordedInstance is a ServiceInstance, and the Secret that the recording leaves out.
type recordedInstance struct {
	object []byte
	secret sim.Object
}

type recordedFields struct {
	Metadata struct{ Name string }
	Spec     struct {
		ExternalID string
		Parameters sim.Object
	}
	Status struct {
		ExternalProperties struct {
			ClusterServicePlanExternalID, ServicePlanExternalID string
			Parameters                                          sim.Object
		}
	}
}

func (r *recordedInstance) fields(t *testing.T) (f recordedFields) {
	t.Helper()
	rig.Must(t, json.Unmarshal(r.object, &f))
	return f
}

var secretValues = sim.Object{"resourceGroup": "rg", "backupRetention": 7.0, "adminAccountSettings": sim.Object{"adminUsername": "admin1"}}

// accepted returns the plan and the parameters that the broker has, and those of them that came from the Secret.
func (f recordedFields) accepted() (plan string, parameters, secret sim.Object) {
	properties := f.Status.ExternalProperties
	secret = sim.Object{}
	for name, value := range properties.Parameters {
		if value == "<redacted>" {
			secret[name] = secretValues[name]
		}
	}
	return properties.ClusterServicePlanExternalID + properties.ServicePlanExternalID, sim.Merge(properties.Parameters, secret), secret
}

// send makes the update that the controller would. None of the recorded failures changes its plan.
func (r *recordedInstance) send(t *testing.T, platform rig.Platform) rig.Answer {
	t.Helper()
	f := r.fields(t)
	plan, earlier, _ := f.accepted()
	body := rig.Body{Previous: &rig.Previous{Plan: plan}}
	if now := sim.Merge(f.Spec.Parameters, r.secret); !reflect.DeepEqual(now, earlier) {
		body.Parameters = now
	}
	return platform.Await(f.Spec.ExternalID, platform.Send(f.Spec.ExternalID, body))
}

// run has a shell split a printed command, and applies its patch as the API server would.
func (r *recordedInstance) run(t *testing.T, command string) {
	t.Helper()
	args := strings.Split(rig.Run(t, ".", "sh", "-c", `kubectl() { printf '%s\n' "$@"; }; `+command), "\n")
	if !strings.HasSuffix(args[1], "/"+r.fields(t).Metadata.Name) {
		t.Fatalf("%s patches another object", command)
	}
	text := []byte(args[slices.Index(args, "-p")+1])
	var err error
	if slices.Contains(args, "--type=merge") {
		r.object, err = jsonpatch.MergePatch(r.object, text)
	} else {
		var patch jsonpatch.Patch
		patch, err = jsonpatch.DecodePatch(text)
		rig.Must(t, err)
		r.object, err = patch.Apply(r.object)
	}
	rig.Must(t, err)
}

// recordedFailures is every failed or stuck object in the recordings, and what recover must say of a retry.
var recordedFailures = map[string]servicecatalog.Prospect{
	"postgres-9-6-azure-instance": servicecatalog.Yes,
	"s-400":                       servicecatalog.Yes,
	"s-409":                       servicecatalog.Yes,
	"f-eof":                       servicecatalog.Yes,
	"f-ssl":                       servicecatalog.Yes,
	"n1":                          servicecatalog.Yes,
	"f-loc":                       servicecatalog.No,
	"f-shrink":                    servicecatalog.Unknown,
	"f-tags":                      servicecatalog.No,
	"inline":                      servicecatalog.No,
	"from-secret":                 servicecatalog.Unknown,
	"f-sec":                       servicecatalog.Unknown,
	"f-secchg":                    servicecatalog.Unknown,
	"plan":                        servicecatalog.Unknown,
}

func TestThePrintedCommandMendsEachRecordedFailure(t *testing.T) {
	rig.Program(t, "sh")
	recordings := rig.Reference(t, "recordings")
	files, _ := filepath.Glob(filepath.Join(recordings, "serviceinstances-*.json"))
	inCluster, _ := filepath.Glob(filepath.Join(recordings, "cluster", "serviceinstances-*.json"))
	broker := sim.NewOSBA(rig.ReadReference(t, "catalogs/osba.json"))
	platform := throughProxy(t, broker, sim.Azure)

	unseen := maps.Clone(recordedFailures)
	for _, file := range slices.Concat(files, inCluster) {
		for _, d := range resultOf[recovery](t, "recover", file, "--catalog", rig.Reference(t, "catalogs/osba.json")).Instances {
			if d.State == servicecatalog.Hung { // It was at work when it was recorded.
				continue
			}
			delete(unseen, d.Name)
			t.Run(filepath.Base(file)+"/"+d.Name, func(t *testing.T) { mend(t, broker, platform, findRecorded(t, file, d.Name), d) })
		}
	}
	if len(unseen) > 0 {
		t.Errorf("recover misses %v", slices.Collect(maps.Keys(unseen)))
	}
}

func findRecorded(t *testing.T, file, name string) *recordedInstance {
	t.Helper()
	text, err := os.ReadFile(file)
	rig.Must(t, err)
	list := struct{ Items []json.RawMessage }{}
	rig.Must(t, json.Unmarshal(text, &list))
	for _, item := range list.Items {
		if r := (&recordedInstance{object: item}); r.fields(t).Metadata.Name == name {
			return r
		}
	}
	return &recordedInstance{object: text}
}

func mend(t *testing.T, broker *sim.Broker, platform rig.Platform, r *recordedInstance, d *servicecatalog.Diagnosis) {
	if d.RetryFixes != recordedFailures[d.Name] {
		t.Fatalf("want %q, got %s", recordedFailures[d.Name], gen.Text(d))
	}
	plan, parameters, secret := r.fields(t).accepted()
	r.secret = secret
	broker.Seed(d.InstanceID, sim.Azure.Service, sim.Azure.Plan, parameters)
	if plan != sim.Azure.Plan { // OSBA had ignored a plan change, which nothing in the object shows.
		r.run(t, d.Command)
		rig.Contains(t, r.send(t, platform).Body, "PlanMismatch", `Set the plan back to \"basic\"`)
		return
	}

	secretChanged := d.Name == "f-secchg" || d.Name == "from-secret"
	if secretChanged {
		r.secret = sim.Merge(secret, sim.Object{"resourceGroup": "another"})
	}
	if d.RetryFixes == servicecatalog.No || secretChanged {
		if answer := r.send(t, platform); answer.Succeeded() {
			t.Fatalf("a plain retry works: %s", answer)
		}
	}
	if secretChanged {
		rig.Contains(t, d.Advice+strings.Join(d.Doubts, ""), "Secret", " back")
		r.secret = secret
	}
	if d.State == servicecatalog.Failed {
		r.run(t, d.Command)
	} else if d.Command != "" {
		t.Errorf("the spec is locked, yet it says to run %s", d.Command)
	}
	if d.Name == "f-shrink" { // No schema says that storage cannot shrink, so it takes the second command.
		rig.Contains(t, d.Doubts[0], "lowers: storage")
		r.run(t, d.Fallback)
	}
	if answer := r.send(t, platform); !answer.Succeeded() {
		t.Fatalf("after %s the update gets %s", d.Command, answer)
	}
	for name, value := range r.fields(t).Spec.Parameters {
		if has := broker.Instance(d.InstanceID).Parameters[name]; gen.Text(has) != gen.Text(value) {
			t.Errorf("the spec has %s: %v, and the broker %v", name, value, has)
		}
	}
}
