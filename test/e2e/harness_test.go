// Package e2e tests the proxy from outside, on real sockets, against simulated brokers.
package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"osb-proxy/internal/server"
	"osb-proxy/internal/store"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

var binDir string

// TestMain also checks that no proxy that ran in this process has left a goroutine behind.
func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "osb-proxy-e2e")
	if err != nil {
		panic(err)
	}
	status := m.Run()
	_ = os.RemoveAll(binDir)
	rig.Client.CloseIdleConnections()
	if err := goleak.Find(); status == 0 && err != nil {
		fmt.Println(err)
		status = 1
	}
	os.Exit(status)
}

var build = sync.OnceValues(func() ([]byte, error) {
	cmd := exec.Command("go", "build", "-o", binDir, "./cmd/osb-proxy")
	cmd.Dir = rig.Root()
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // As it is released.
	return cmd.CombinedOutput()
})

func binary(t *testing.T) string {
	t.Helper()
	if output, err := build(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return filepath.Join(binDir, "osb-proxy")
}

// proxy is a running proxy, and a platform that calls it.
type proxy struct {
	rig.Platform
	t         *testing.T
	log       *rig.Log
	statusURL string
	dataDir   string
	// process is nil if the proxy runs inside the test.
	process *rig.Process
	reload  chan os.Signal
}

func host(t *testing.T, handler http.Handler) string {
	t.Helper()
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	return s.URL
}

func brokerFile(t *testing.T, url, extra string) string {
	t.Helper()
	return rig.Write(t, t.TempDir(), "broker.yaml", "name: default\nurl: "+url+"\n"+extra)
}

// start runs the proxy inside the test, where the race detector and the leak check see it.
// extra is more of its broker file.
func start(t *testing.T, broker http.Handler, extra string) *proxy {
	t.Helper()
	return run(t, server.Options{ConfigPath: brokerFile(t, host(t, broker), extra)})
}

func run(t *testing.T, o server.Options) *proxy {
	t.Helper()
	p := &proxy{Platform: rig.Platform{Offering: sim.Azure}, t: t, log: new(rig.Log), dataDir: t.TempDir(), reload: make(chan os.Signal, 1)}
	ready := make(chan struct{})
	ended := make(chan error, 1)
	o.Listen = "127.0.0.1:0"
	o.MetricsListen = "127.0.0.1:0"
	o.DrainTimeout = time.Second
	o.Store.DataDir = p.dataDir
	o.Log = server.NewLog(p.log)
	o.Reload = p.reload
	o.Ready = func(osb, status net.Addr) {
		p.URL, p.statusURL = "http://"+osb.String(), "http://"+status.String()
		close(ready)
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() { ended <- server.Run(ctx, o) }()
	select {
	case <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stop()
		rig.Must(t, <-ended)
	})
	return p
}

// spawn runs the real binary.
func spawn(t *testing.T, dataDir string, args ...string) *proxy {
	t.Helper()
	return spawnCommand(t, dataDir, exec.Command(binary(t), append([]string{"serve", "--data-dir", dataDir}, args...)...))
}

func spawnCommand(t *testing.T, dataDir string, cmd *exec.Cmd) *proxy {
	t.Helper()
	s, err := rig.Serve(cmd)
	rig.Must(t, err)
	t.Cleanup(func() { s.Stop(os.Kill) })
	return &proxy{Platform: rig.Platform{URL: s.URL, Offering: sim.Azure}, t: t, log: s.Log, statusURL: s.StatusURL, dataDir: dataDir, process: s.Process}
}

func (p *proxy) kill()      { p.process.Stop(os.Kill) }
func (p *proxy) drain() int { return p.process.Stop(syscall.SIGTERM) }

func osba(t *testing.T, extra string) (*sim.Broker, *proxy) {
	t.Helper()
	broker := sim.NewOSBA(sim.AzureCatalog)
	return broker, start(t, broker, extra)
}

func csb(t *testing.T, extra string) (*sim.Broker, *proxy) {
	t.Helper()
	broker := sim.NewCSB(sim.CloudCatalog)
	p := start(t, broker, extra)
	p.Offering = sim.Cloud
	return broker, p
}

// command runs the binary on this proxy's data folder.
func (p *proxy) command(args ...string) string {
	p.t.Helper()
	return rig.Run(p.t, "", binary(p.t), append(args, "--data-dir", p.dataDir)...)
}

func (p *proxy) scrape() string {
	return rig.Platform{URL: p.statusURL}.Do(http.MethodGet, "/metrics", "").Body
}

// metric sums the series of one name that have all of these labels.
func (p *proxy) metric(name string, labels ...string) float64 {
	return rig.Sum(p.scrape(), name, labels...)
}

// wantMetric waits, since a request is counted just after it is answered.
func (p *proxy) wantMetric(want float64, name string, labels ...string) {
	p.t.Helper()
	if !rig.Await(20*time.Second, func() bool { return p.metric(name, labels...) == want }) {
		p.t.Errorf("%s%v is %v, want %v", name, labels, p.metric(name, labels...), want)
	}
}

// decision returns the n-th decision line, counting from 1.
func (p *proxy) decision(n int) rig.Line {
	p.t.Helper()
	rig.Eventually(p.t, "the decision is logged", func() bool { return len(p.log.Lines("decision")) >= n })
	return p.log.Lines("decision")[n-1]
}

// want checks an answer's status, and that its body holds these texts.
func want(t *testing.T, a rig.Answer, status int, texts ...string) {
	t.Helper()
	if a.Status != status {
		t.Fatalf("got %.400s, want %d", a, status)
	}
	rig.Contains(t, a.Body, texts...)
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

const refused = "ProvisionOnlyParameterChanged"

var (
	secured = rig.Parameters("sslEnforcement", "enabled")
	moved   = rig.Parameters("sslEnforcement", "enabled", "location", "westus")
)

// failing returns a fault for the first n requests with this method.
func failing(method string, n int, fault sim.Fault) func(sim.Request) sim.Fault {
	return func(r sim.Request) sim.Fault {
		if r.Method != method || n == 0 {
			return sim.Fault{}
		}
		n--
		return fault
	}
}

// parallel calls do for 0 to n-1 on several goroutines.
func parallel(n, workers int, do func(i int)) {
	var all sync.WaitGroup
	for w := range workers {
		all.Go(func() {
			for i := w; i < n; i += workers {
				do(i)
			}
		})
	}
	all.Wait()
}

const sharedKey = "a fingerprint key for replicas in tests"

func postgresOptions(t *testing.T, server *rig.Postgres) store.Options {
	t.Helper()
	url, err := server.NewDatabase()
	rig.Must(t, err)
	return store.Options{PostgresURL: url, KeyFile: rig.Write(t, t.TempDir(), "key", sharedKey)}
}
