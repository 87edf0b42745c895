package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// publish changes a folder as the kubelet changes a ConfigMap: by swapping the ..data link.
func publish(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	version, err := os.MkdirTemp(dir, "..version")
	rig.Must(t, err)
	for name, content := range files {
		rig.Write(t, version, name, content)
	}
	rig.Must(t, os.Symlink(filepath.Base(version), filepath.Join(dir, "..next")))
	rig.Must(t, os.Rename(filepath.Join(dir, "..next"), filepath.Join(dir, "..data")))
	for name := range files {
		_ = os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)) // It may be there already.
	}
}

func TestNoRequestFailsWhileTheConfigurationChanges(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	url := host(t, sim.NewOSBA(sim.AzureCatalog))
	first := "name: first\nurl: " + url + "\n"
	publish(t, dir, map[string]string{"first.yaml": first})
	p := run(t, server.Options{ConfigPath: dir})
	p.Provision("db", rig.Parameters())
	var stop atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	for range 2 {
		load.Go(func() {
			for !stop.Load() {
				equal(t, "status", p.Update("db", rig.Parameters()).Status, http.StatusOK)
			}
		})
	}

	publish(t, dir, map[string]string{"first.yaml": first + "retry: {window: 9s}", "second.yaml": "name: second\nmount: /second\nurl: " + url})
	p.wantMetric(1, "osb_proxy_config_reloads_total", "success")
	rig.Contains(t, p.scrape(), `osb_proxy_instances{broker="second"} 0`)

	publish(t, dir, map[string]string{"first.yaml": first + "mod: observe", "second.yaml": ""})
	p.wantMetric(0, "osb_proxy_config_last_reload_successful")
	rig.Contains(t, p.log.String(), `first.yaml:3: mod: unknown key; did you mean \"mode\"?`)
	want(t, p.Update("db", moved), http.StatusBadRequest, refused)

	rig.Must(t, os.Remove(filepath.Join(dir, "second.yaml")))
	publish(t, dir, map[string]string{"first.yaml": first})
	p.reload <- syscall.SIGHUP
	p.wantMetric(1, "osb_proxy_config_last_reload_successful")
	if strings.Contains(p.scrape(), `broker="second"`) {
		t.Error("the removed broker still has series")
	}
}

func TestTwoHundredBrokersAreIndependent(t *testing.T) {
	t.Parallel()
	var hanging atomic.Int32
	release := make(chan struct{})
	stuck := host(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		hanging.Add(1)
		<-release
	}))
	dir, urls := t.TempDir(), []string{stuck, "http://127.0.0.1:" + rig.FreePort(), host(t, sim.NewOSBA(sim.AzureCatalog)), host(t, sim.NewOSBA(sim.AzureCatalog))}
	for i := range 200 {
		rig.Write(t, dir, fmt.Sprint(i, ".yml"), fmt.Sprintf("name: b%d\nmount: /b%[1]d\nurl: %s\n", i, urls[min(i, 2+i%2)]))
	}
	p := run(t, server.Options{ConfigPath: dir})
	at := func(i int) rig.Platform { return rig.Platform{URL: fmt.Sprint(p.URL, "/b", i), Offering: sim.Azure} }
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer close(release)
	for range 100 {
		waiting.Go(func() { at(0).Provision("db", rig.Parameters()) })
	}
	rig.Eventually(t, "the requests hang", func() bool { return hanging.Load() == 100 })

	// One id at two brokers is two instances.
	want(t, at(198).Provision("db", rig.Parameters()), http.StatusAccepted)
	want(t, at(199).Provision("db", moved), http.StatusAccepted)
	want(t, at(198).Update("db", moved), http.StatusBadRequest, refused)
	want(t, at(199).Update("db", moved), http.StatusOK)
	want(t, rig.Platform{URL: p.statusURL}.Do(http.MethodGet, "/readyz", ""), http.StatusOK)
}
