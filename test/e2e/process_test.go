package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestNoAnsweredRecordIsLostInAHundredKills(t *testing.T) {
	t.Parallel()
	broker := sim.NewCSB(sim.CloudCatalog)
	url := host(t, broker)
	dir := t.TempDir()
	random := rand.New(rand.NewPCG(3, 3))
	var answered sync.Map // Instance id to plan, or "" while a plan change may or may not have happened.
	var p *proxy
	for round := range 100 {
		p = spawn(t, dir, "--broker-url", url)
		p.Offering = sim.Cloud
		busy := make(chan struct{})
		loaded := sync.OnceFunc(func() { close(busy) })
		delay := time.Duration(random.IntN(20_000)) * time.Microsecond
		go func() {
			<-busy
			time.Sleep(delay)
			p.process.Signal(os.Kill)
		}()
		parallel(8, 8, func(worker int) {
			for i := 0; ; i++ {
				id := fmt.Sprint(round, "-", worker, "-", i)
				if p.Provision(id, rig.Parameters()).Status != http.StatusAccepted {
					return
				}
				answered.Store(id, p.Plan)
				if i%2 == 0 {
					loaded()
					continue
				}
				answered.Store(id, "")
				if p.Send(id, rig.Body{Plan: p.OtherPlan}).Status == http.StatusAccepted && p.Poll(id, "tf:"+id+":").Field("state") == "succeeded" {
					answered.Store(id, p.OtherPlan)
				}
			}
		})
		p.kill()
		broker.Take()
	}
	recorded := map[any]any{}
	list, _ := gen.Decode([]byte(p.command("instances", "list", "-o", "json"))).([]any)
	for _, entry := range list {
		fields, _ := entry.(sim.Object)
		recorded[fields["instance"]] = fields["plan_id"]
	}
	for id, plan := range answered.Range {
		if got := recorded[id]; got == nil || (plan != "" && got != plan) || (got != "" && got != broker.Instance(fmt.Sprint(id)).Plan) {
			t.Errorf("%s: the record has plan %v, and the platform was told %q", id, got, plan)
		}
	}
	t.Logf("%d records", len(recorded))
}

// Such an update is not written to the record ahead of time, since it could be a stranger's.
func TestAKillDuringTheFirstUpdateWithANewPasswordLeavesNoWrongRecord(t *testing.T) {
	t.Parallel()
	broker := sim.NewGeneric(twoPlans(createSchema, closedUpdateSchema), rejectsRegion)
	url := host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.SetBasicAuth(sim.Username, sim.Password) // It takes any password.
		broker.ServeHTTP(w, r)
	}))
	p := spawnGeneric(t, t.TempDir(), url)
	p.Provision("db", sized("eu", 1))
	broker.SetFault(failing(http.MethodPatch, 1, sim.Fault{Then: p.kill}))
	p.As(rig.Basic("platform:new")).Edit("db", sim.Object{"size": 2})

	p = spawnGeneric(t, p.dataDir, url)
	shown := strings.Join(strings.Fields(p.command("instances", "show", "db")), " ")
	rig.Contains(t, shown, "region proven", "size untracked")
}

func TestSIGTERMFailsNoAcceptedRequest(t *testing.T) {
	t.Parallel()
	const callers = 50
	broker := sim.NewOSBA(sim.AzureCatalog)
	p := spawn(t, t.TempDir(), "--broker-url", host(t, broker), "--drain-delay", "1s")
	parallel(callers, 8, func(i int) { p.Provision(fmt.Sprint(i), rig.Parameters()) })
	var arrived sync.WaitGroup
	arrived.Add(callers)
	release := make(chan struct{})
	status := make(chan int)
	// Each update is at the broker when the signal comes, and then still needs a retry.
	broker.SetFault(failing(http.MethodPatch, callers, sim.Fault{Status: http.StatusServiceUnavailable, Then: func() { arrived.Done(); <-release }}))
	go func() {
		arrived.Wait()
		go func() { status <- p.drain() }()
		rig.Await(time.Minute, func() bool { return p.Do(http.MethodGet, "/healthz", "").Err != nil })
		equal(t, "readiness", rig.Platform{URL: p.statusURL}.Do(http.MethodGet, "/readyz", "").Status, http.StatusServiceUnavailable)
		close(release)
	}()
	parallel(callers, callers, func(i int) {
		equal(t, "status", p.Send(fmt.Sprint(i), rig.Body{Parameters: secured}).Status, http.StatusAccepted)
	})
	equal(t, "exit status", <-status, 0)
	equal(t, "decisions", len(p.log.Lines("decision")), callers)
	rig.Contains(t, p.command("instances", "show", "7"), "strip location (unchanged)")
}

func TestStartUpProblemsGetOneLineThatSaysWhatToDo(t *testing.T) {
	t.Parallel()
	const url = "http://127.0.0.1:1"
	running := spawn(t, t.TempDir(), "--broker-url", url)
	stopped := spawn(t, t.TempDir(), "--broker-url", url)
	stopped.drain()
	damaged := t.TempDir()
	files := t.TempDir()
	rig.Write(t, damaged, "records.db", strings.Repeat("not a database", 5000))
	otherKey := rig.Write(t, files, "key", "another key, long enough to be one")
	for advice, args := range map[string][]string{
		"write it as https://":                 {"--broker-url", "broker.example"},
		"must not hold credentials":            {"--broker-url", "http://user:hunter2@broker.example"},
		"either --broker-url or --config":      {"--broker-url", ""},
		"choose another with --listen":         {"--listen", strings.TrimPrefix(running.URL, "http://")},
		"choose another with --metrics-listen": {"--metrics-listen", strings.TrimPrefix(running.URL, "http://")},
		"fix its permissions":                  {"--data-dir", filepath.Join(otherKey, "data")},
		"locked by another osb-proxy: stop":    {"--data-dir", running.dataDir},
		"is damaged":                           {"--data-dir", damaged},
		"wrong fingerprint key":                {"--data-dir", stopped.dataDir, "--key-file", otherKey},
		"needs both --tls-cert-file":           {"--tls-cert-file", otherKey},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defaults := []string{"serve", "--broker-url", url, "--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--data-dir", t.TempDir()}
		output, err := exec.CommandContext(ctx, binary(t), append(defaults, args...)...).CombinedOutput()
		cancel()
		if err == nil || strings.Count(string(output), "\n") != 1 || !strings.Contains(string(output), advice) || strings.Contains(string(output), "hunter2") {
			t.Errorf("%q: %v: %s", args, err, output)
		}
	}
}

func TestTheEnvironmentConfiguresEverything(t *testing.T) {
	t.Parallel()
	// A data folder too long for a socket address must work too.
	port := rig.FreePort()
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	cmd := exec.Command(binary(t), "serve")
	cmd.Env = append(os.Environ(), "PORT="+port, "OSB_PROXY_DATA_DIR="+dir, "OSB_PROXY_KEY="+sharedKey,
		"OSB_PROXY_BROKER_URL="+host(t, sim.NewOSBA(sim.AzureCatalog))+"/")
	p := spawnCommand(t, dir, cmd)
	equal(t, "address", p.URL, "http://127.0.0.1:"+port)
	p.Provision("db", rig.Parameters())
	want(t, p.Update("db", secured), http.StatusAccepted)
	rig.Contains(t, p.command("instances", "list"), "db")
	p.process.Signal(syscall.SIGHUP)
	p.wantMetric(1, "osb_proxy_config_reloads_total", "success")
}
