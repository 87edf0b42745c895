package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// shop is a cluster with OSBA registered as azure, a proxy beside it, and an operator's terminal.
type shop struct {
	*cluster
	shell  *terminal
	broker *tlsBroker
	proxy  *rig.Serving
	// target is where the controller sends updates.
	target string
	// instances has each one as the broker last accepted it.
	instances map[string]instance
}

func openShop(t *testing.T) *shop {
	t.Helper()
	osba, url := startBroker(t)
	s := &shop{cluster: startCluster(t), shell: newTerminal(t, build(t)), broker: &tlsBroker{Broker: osba, URL: url}, target: url}
	s.instances = map[string]instance{}
	s.broker.renew(t)
	s.register(s.broker, "azure")
	s.shell.env = slices.Concat(s.env, s.shell.env)
	s.proxy = s.shell.serve("osb-proxy serve --broker-url " + url)
	return s
}

func (s *shop) attach() {
	s.shell.run("osb-proxy attach azure --url " + s.proxy.URL)
	s.target = s.proxy.URL
}

func (s *shop) provision(i instance) {
	s.seed(s.broker, i)
	s.instances[i.name] = i
	s.writeStatus(i.name, sim.Object{"observedGeneration": 1})
}

func (s *shop) writeStatus(name string, status sim.Object) {
	s.call(http.MethodPatch, shopInstances+"/"+name+"/status", "application/merge-patch+json", sim.Object{"status": status})
}

func (s *shop) edit(name, parameters string) {
	s.sh(fmt.Sprintf(`kubectl patch -n shop serviceinstance %s --type=merge -p '{"spec":{"parameters":%s}}'`, name, parameters))
	s.reconcile()
}

// reconcile stands in for Service Catalog's controller: it sends each edited spec as version 0.3
// does, and writes the outcome to the status.
func (s *shop) reconcile() {
	var list struct {
		Items []struct {
			Metadata struct {
				Name       string
				Generation int
			}
			Spec   struct{ Parameters sim.Object }
			Status struct{ ObservedGeneration int }
		}
	}
	rig.Must(s.t, json.Unmarshal([]byte(s.api.Do(http.MethodGet, shopInstances, "").Body), &list))
	for _, object := range list.Items {
		if object.Status.ObservedGeneration == object.Metadata.Generation {
			continue
		}
		accepted := s.instances[object.Metadata.Name]
		edited := accepted
		edited.inline = object.Spec.Parameters
		status := s.send(accepted, edited)
		status["observedGeneration"] = object.Metadata.Generation
		s.writeStatus(edited.name, status)
	}
}

func (s *shop) send(accepted, edited instance) (status sim.Object) {
	body := edited.update()
	body.Previous = &rig.Previous{Plan: sim.Azure.Plan}
	if reflect.DeepEqual(accepted, edited) {
		body.Parameters = nil
	}
	platform := rig.Platform{URL: s.target, Offering: sim.Azure}
	a := platform.Await(edited.id(), platform.Send(edited.id(), body))
	if a.Succeeded() {
		s.instances[edited.name] = edited
		return sim.Object{"conditions": []sim.Object{{"type": "Ready", "status": "True"}}, "externalProperties": edited.properties()}
	}
	message := fmt.Sprintf("ServiceBroker returned a failure for update call; update will not be retried: "+
		"Status: %d; ErrorMessage: %s; Description: %s; ResponseError: <nil>", a.Status, a.Field("error"), a.Field("description"))
	return sim.Object{"conditions": []sim.Object{{"type": "Failed", "status": "True", "reason": "UpdateInstanceCallFailed", "message": message}}}
}

// operate runs a command with the controller at work, and returns what it printed and its exit status.
func (s *shop) operate(line string) (string, int) {
	cmd := s.shell.command(line)
	done := make(chan []byte)
	go func() {
		output, _ := cmd.CombinedOutput() // The exit status is returned.
		done <- output
	}()
	for {
		select {
		case output := <-done:
			s.reconcile()
			return string(output), cmd.ProcessState.ExitCode()
		case <-time.After(200 * time.Millisecond):
			s.reconcile()
		}
	}
}

var consoleBlock = regexp.MustCompile("(?s)```console\n\\$ (.*?)```")

// follow runs the commands in a page's console blocks, which must print just what the page shows.
func (s *shop) follow(t *testing.T, page string) (commands int) {
	t.Helper()
	for _, block := range consoleBlock.FindAllStringSubmatch(read(t, page), -1) {
		for step := range strings.SplitSeq(block[1], "\n$ ") {
			line, want, _ := strings.Cut(step, "\n")
			if got, status := s.operate(line); strings.TrimSpace(got) != strings.TrimSpace(want) || status != 0 {
				t.Errorf("%s: exit status %d, and the page shows\n%s\nbut it printed\n%s", line, status, want, got)
			}
			commands++
		}
	}
	return commands
}

func (s *shop) expect(t *testing.T, line string, status int, parts ...string) {
	t.Helper()
	output, got := s.operate(line)
	if got != status {
		t.Errorf("%s: exit status %d: %s", line, got, output)
	}
	rig.Contains(t, output, parts...)
}

func postgres(name string) instance {
	return instance{name: name, inline: sim.Object{"location": "eastus", "sslEnforcement": "disabled"}}
}

func TestTheRecoveryPageCanBeFollowed(t *testing.T) {
	s := openShop(t)
	s.provision(postgres("orders"))
	s.provision(postgres("reports"))
	s.edit("orders", `{"sslEnforcement":"enabled"}`)
	s.edit("reports", `{"sslEnforcement":"enabled","location":"westus"}`)
	s.expect(t, "osb-proxy recover -A --apply", 1, "shop/orders: failed again", "osb-proxy attach azure", "Healed 0 of 1")

	s.sh(`kubectl patch -n shop serviceinstance orders --type=merge -p '{"spec":{"updateRequests":0}}'`)
	s.reconcile()
	s.attach()
	if commands := s.follow(t, "docs/recover.md"); commands != 4 {
		t.Errorf("the page has %d commands", commands)
	}
	for _, name := range []string{"orders", "reports"} {
		if has := s.broker.Instance("id-" + name).Parameters; has["sslEnforcement"] != "enabled" || has["location"] != "eastus" {
			t.Errorf("the broker has %v for %s", has, name)
		}
	}

	t.Run("a namespaced class and a Secret", func(t *testing.T) {
		s.register(s.broker, "shop/local")
		s.provision(instance{name: "local", namespaced: true, inline: sim.Object{"storage": 10}, secret: sim.Object{"location": "eastus"}})
		const createSecret = `kubectl create secret generic -n shop where --from-literal=p='{"location": "eastus"}'`
		s.sh(createSecret)
		s.sh(`kubectl patch -n shop serviceinstance local --type=merge -p '{"spec":{"parametersFrom":[{"secretKeyRef":{"name":"where","key":"p"}}]}}'`)
		s.target = s.broker.URL
		s.edit("local", `{"storage":20}`)
		s.target = s.proxy.URL
		s.expect(t, "osb-proxy recover -n shop --apply", 0, "Healed 0 of 0", "Left alone")
		s.sh("kubectl delete secret -n shop where")
		s.expect(t, "osb-proxy recover -n shop --read-secrets", 0, "Secret shop/where does not exist")
		s.sh(createSecret)
		s.expect(t, "osb-proxy recover -n shop --apply --read-secrets", 0, "Healed 1 of 1")
		s.expect(t, "osb-proxy recover", 0, "0 of 0 instances")
	})

	t.Run("more than one page of instances", func(t *testing.T) {
		for i := range 500 {
			s.call(http.MethodPost, shopInstances, "", postgres(fmt.Sprint("db-", i)).object())
		}
		rig.Contains(t, s.shell.run("osb-proxy recover -A"), "0 of 503 instances")
	})
}

// The two Cloud Foundry providers for Terraform keep parameters under different names.
const terraformState = `{"values": {"root_module": {"resources": [
	{"mode": "managed", "type": "cloudfoundry_service_instance", "values": {"id": "cf-1", "type": "managed", "parameters": "{\"region\": \"eu\"}"}},
	{"mode": "data", "type": "cloudfoundry_service_instance", "values": {"id": "cf-1"}},
	{"mode": "managed", "type": "cloudfoundry_space", "values": {"id": "space"}}],
	"child_modules": [{"resources": [
	{"mode": "managed", "type": "cloudfoundry_service_instance", "values": {"id": "cf-2", "json_params": "{\"region\": \"us\"}"}},
	{"mode": "managed", "type": "cloudfoundry_service_instance", "values": {"id": "cf-3", "json_params": ""}},
	{"mode": "managed", "type": "cloudfoundry_service_instance", "values": {"id": "cf-4", "parameters": null}}]}]}}}`

func TestTheCommandsPageCanBeFollowed(t *testing.T) {
	rig.Program(t, "jq")
	s := openShop(t)
	s.provision(postgres("orders"))
	edited := postgres("orders").with("sslEnforcement", "enabled").object()
	edited["metadata"] = sim.Object{"name": "orders"}
	rig.Write(t, s.shell.dir, "manifests/orders.json", gen.Text(edited))
	rig.Write(t, s.shell.dir, "catalog.json", string(sim.AzureCatalog))
	rig.Write(t, s.shell.dir, "password", sim.Password+"\n")
	rig.Write(t, s.shell.dir, "brokers/azure.yaml", "name: azure\nurl: "+s.broker.URL)
	rig.Write(t, s.shell.dir, "state.json", terraformState)
	s.shell.run("kubectl get serviceinstances -n shop -o yaml > instances.yaml")

	if commands := s.follow(t, "docs/commands.md"); commands != 3 {
		t.Errorf("the page has %d commands with output", commands)
	}
	var printed string
	for _, line := range pageCommands(t, "docs/commands.md") {
		printed += s.shell.run("terraform() { cat state.json; }; " + strings.ReplaceAll(line, "https://broker.example.com", s.broker.URL))
	}
	rig.Contains(t, printed, "The update would pass.", "0 of 1 instance", "Adopted 4 instances", "provision-only (forbidden)")
	rig.Contains(t, s.shell.run("osb-proxy instances show cf-1; osb-proxy instances show cf-2"), "region")

	s.expect(t, "osb-proxy explain manifests/", 0, "default/orders: new", "meant for shop/orders, pass -n")
	s.expect(t, "osb-proxy explain -A manifests/", 0, "shop/orders: azure")
	rig.Write(t, s.shell.dir, "brokers/azure.yaml", "name: azure\nurl: https://azure.invalid\nparameters: {rules: [{provision_only: [sslEnforcement]}]}")
	s.expect(t, "osb-proxy explain -n shop --config brokers manifests/", 1, "refuse  sslEnforcement", "a rule")
}
