package deploy

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/goccy/go-yaml"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// pageCommands returns the lines of a page's sh blocks.
func pageCommands(t *testing.T, page string) []string {
	t.Helper()
	var lines []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(read(t, page), -1) {
		lines = append(lines, strings.Split(block[1], "\n")...)
	}
	return lines
}

// terminal is an operator's shell, with osb-proxy on its PATH.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T, binary string) *terminal {
	t.Helper()
	path := "PATH=" + filepath.Dir(binary) + string(filepath.ListSeparator) + os.Getenv("PATH")
	return &terminal{t: t, dir: t.TempDir(), env: []string{path}}
}

func (s *terminal) command(line string) *exec.Cmd {
	cmd := exec.Command(rig.Program(s.t, "bash"), "-euo", "pipefail", "-c", line)
	cmd.Dir = s.dir
	cmd.Env = s.env
	return cmd
}

func (s *terminal) run(line string) string {
	s.t.Helper()
	output, err := s.command(line).CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", line, err, output)
	}
	return string(output)
}

func (s *terminal) serve(line string) *rig.Serving {
	s.t.Helper()
	return serve(s.t, s.command("exec "+line))
}

// knowsTheInstance checks that the proxy has the record of db. Without it, the broker would be asked more than once.
func knowsTheInstance(t *testing.T, url string, broker *sim.Broker) {
	t.Helper()
	broker.Take(http.MethodPatch)
	answer := rig.Platform{URL: url, Offering: sim.Azure}.Update("db", rig.Parameters("sslEnforcement", "enabled"))
	if sent := len(broker.Take(http.MethodPatch)); !answer.Succeeded() || sent != 1 {
		t.Errorf("the update got %s after %d requests to the broker", answer, sent)
	}
}

func TestTheRecordsPage(t *testing.T) {
	database, err := rig.StartPostgres(t).NewDatabase()
	rig.Must(t, err)
	broker, brokerURL := startBroker(t)
	shell := newTerminal(t, build(t))
	rig.Write(t, shell.dir, "postgres-url", database+"\n")
	rig.Write(t, shell.dir, "brokers/azure.yaml", "name: azure\nurl: "+brokerURL)
	first := shell.serve("osb-proxy serve --config brokers/")
	rig.Platform{URL: first.URL, Offering: sim.Azure}.Provision("db", rig.Parameters())

	served := 0
	for _, line := range pageCommands(t, "docs/records.md") {
		if strings.Contains(line, "instances import") { // Backups are taken from a running proxy; moves are not.
			first.Stop(syscall.SIGTERM)
		}
		if !strings.HasPrefix(line, "osb-proxy serve") {
			shell.run(line)
			continue
		}
		proxy := shell.serve(line)
		knowsTheInstance(t, proxy.URL, broker)
		proxy.Stop(syscall.SIGTERM)
		served++
	}
	if served != 2 {
		t.Errorf("the page started %d proxies, want one on the restored store and one on PostgreSQL", served)
	}
}

// There is no foundation to push to. So cf only notes its arguments, and the test starts the pushed
// folder as the binary buildpack would.
func TestTheCloudFoundryPage(t *testing.T) {
	database, err := rig.StartPostgres(t).NewDatabase()
	rig.Must(t, err)
	broker, brokerURL := startBroker(t)
	binary := build(t)
	shell := newTerminal(t, binary)
	rig.Must(t, os.CopyFS(filepath.Join(shell.dir, "examples"), os.DirFS(filepath.Join(rig.Root(), "examples"))))
	standIns := fmt.Sprintf(`cf() { echo "$@" >> cf.log; }; go() { cp %q app/; }; `, binary)
	for _, line := range pageCommands(t, "docs/cloud-foundry.md") {
		shell.run(standIns + strings.ReplaceAll(line, "https://csb.example.com", brokerURL))
	}

	var variables map[string]string
	rig.Must(t, yaml.Unmarshal([]byte(shell.run("cat secrets.yml")), &variables))
	var manifest struct {
		Applications []struct {
			Command  string
			Services []string
			Env      map[string]string
		}
	}
	rig.Must(t, yaml.Unmarshal([]byte(shell.run("cat app/manifest.yml")), &manifest))
	app := manifest.Applications[0]
	rig.Contains(t, shell.run("cat cf.log"), " "+app.Services[0]+" ", "push -f app/manifest.yml -p app --vars-file secrets.yml")

	startApp := func() *rig.Serving {
		cell := newTerminal(t, binary)
		rig.Must(t, os.CopyFS(cell.dir, os.DirFS(filepath.Join(shell.dir, "app"))))
		cell.env = []string{
			"PORT=" + rig.FreePort(),
			"VCAP_APPLICATION={}",
			fmt.Sprintf(`VCAP_SERVICES={"postgres":[{"name":%q,"credentials":{"uri":%q}}]}`, app.Services[0], database),
		}
		for name, value := range app.Env {
			cell.env = append(cell.env, name+"="+strings.ReplaceAll(value, "((fingerprint-key))", variables["fingerprint-key"]))
		}
		return cell.serve(app.Command)
	}
	first := startApp()
	rig.Platform{URL: first.URL, Offering: sim.Azure}.Provision("db", rig.Parameters())
	first.Stop(syscall.SIGTERM)
	knowsTheInstance(t, startApp().URL, broker)
}
