package deploy

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"osb-proxy/internal/record"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func diffBlock(t *testing.T, page string) string {
	t.Helper()
	return regexp.MustCompile("(?s)```diff\n(.*?)```").FindStringSubmatch(read(t, page))[1]
}

// sidesOf returns the texts before and after a diff.
func sidesOf(block string) (before, after string) {
	for line := range strings.Lines(block) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	return before, after
}

func TestTheREADMEsTwoCommands(t *testing.T) {
	osba, brokerURL := startBroker(t)
	c := startCluster(t)
	broker := &tlsBroker{Broker: osba, URL: brokerURL}
	broker.renew(t)
	c.register(broker, "osba")
	shell := newTerminal(t, build(t))
	shell.env = slices.Concat(c.env, shell.env)
	rig.NewCertificate(t, shell.dir, "proxy")

	commands := pageCommands(t, "README.md")
	proxy := shell.serve(strings.NewReplacer("https://osba.example.com", brokerURL, " --listen :8443", "").Replace(commands[0]))
	address := strings.TrimPrefix(proxy.URL, "http://")
	rig.Contains(t, shell.run(strings.Replace(commands[1], "PROXY:8443", address, 1)), "osba now points at https://"+address)
}

func TestTheREADMEsBeforeAndAfter(t *testing.T) {
	broker, brokerURL := startBroker(t)
	platform := rig.Platform{URL: newTerminal(t, build(t)).serve("osb-proxy serve --broker-url " + brokerURL).URL, Offering: sim.Azure}
	platform.Provision("db", rig.Parameters("resourceGroup", "shop"))

	before, after := sidesOf(diffBlock(t, "README.md"))
	if a := (rig.Platform{URL: brokerURL}).Do(http.MethodPatch, rig.Path("db"), before); a.Status != http.StatusBadRequest {
		t.Errorf("directly, the update got %s", a)
	}
	broker.Take()
	if a := platform.Do(http.MethodPatch, rig.Path("db"), before); !a.Succeeded() {
		t.Errorf("through the proxy, the update got %s", a)
	}
	if sent := broker.Take(http.MethodPatch)[0].Body; !record.SameJSON([]byte(sent), []byte(after)) {
		t.Errorf("the broker got %s", sent)
	}

	rig.Contains(t, read(t, "docs/decisions.md"), diffBlock(t, "README.md"))
	refusal := platform.From("kubernetes").Send("db", rig.Body{Parameters: rig.Parameters("resourceGroup", "shop", "location", "westus")})
	rig.Contains(t, read(t, "docs/decisions.md"), "```text\n"+refusal.Field("error")+": "+refusal.Field("description")+"\n```")
}

// The page's own test runs them.
func TestTheREADMEsCloudFoundryCommandsAreThePages(t *testing.T) {
	page := slices.DeleteFunc(pageCommands(t, "docs/cloud-foundry.md"), func(line string) bool { return line == "" || line[0] == '#' })
	rig.Contains(t, read(t, "README.md"), "```sh\n"+strings.Join(page, "\n")+"\n```")
}
