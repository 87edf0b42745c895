package main

import (
	_ "embed"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

//go:embed nginx.conf
var nginxConf string

// target is a server under test.
type target struct {
	name, url, statusURL string
	process              *rig.Process
	// log is the proxy's log file.
	log string
	// startUp is the time until it first answered.
	startUp time.Duration
}

func (b *bench) write(name, content string) string {
	path := filepath.Join(b.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (b *bench) start(t *target, core string, args ...string) *target {
	cmd := exec.Command("taskset", append([]string{"-c", core}, args...)...)
	t.log = filepath.Join(b.dir, strconv.Itoa(len(b.cleanUps))+".log")
	log := must(os.OpenFile(t.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer func() { _ = log.Close() }()
	cmd.Stderr, cmd.Env = log, append(os.Environ(), "XDG_CONFIG_HOME="+b.dir, "XDG_DATA_HOME="+b.dir)
	t.startUp = timed(func() {
		t.process = must(rig.Start(cmd))
		b.cleanUps = append(b.cleanUps, func() { t.process.Stop(os.Kill) })
		for deadline := time.Now().Add(time.Minute); (rig.Platform{URL: t.url}).Poll("none", "").Err != nil; time.Sleep(time.Millisecond) {
			if t.process.Ended() || time.Now().After(deadline) {
				check(fmt.Errorf("%s did not start: %s", t.name, must(os.ReadFile(t.log))))
			}
		}
	})
	return t
}

func (b *bench) nginx(name, role, core, port string) *target {
	var conf strings.Builder
	check(template.Must(template.New("").Parse(nginxConf)).Execute(&conf, struct {
		Modules                           []string
		Dir, Role, Port, BrokerPort, Plan string
	}{
		[]string{"/usr/lib/nginx/modules/ndk_http_module.so", "/usr/lib/nginx/modules/ngx_http_lua_module.so"},
		b.dir, role, port, b.brokerPort, sim.Azure.Plan,
	}))
	return b.start(&target{name: name, url: "http://127.0.0.1:" + port}, core, "nginx", "-e", "stderr", "-c", b.write(role+".conf", conf.String()))
}

// startBroker starts a broker that reads each request and says yes at once.
func (b *bench) startBroker() {
	b.write("catalog.json", catalogOf(400_000))
	b.brokerPort = rig.FreePort()
	b.nginx("broker", "broker", "1", b.brokerPort)
}

func (b *bench) brokerURL() string { return "http://127.0.0.1:" + b.brokerPort }

func (b *bench) caddy() *target {
	url := "http://127.0.0.1:" + rig.FreePort()
	conf := fmt.Sprintf("{\n admin off\n auto_https off\n}\n%s {\n bind 127.0.0.1\n reverse_proxy %s\n}\n", url, b.brokerURL())
	return b.start(&target{name: "Caddy", url: url}, "0", "caddy", "run", "--adapter", "caddyfile", "--config", b.write("Caddyfile", conf))
}

// proxy starts osb-proxy with its defaults, on a data folder of this name. wrapper is a command to run it under.
func (b *bench) proxy(name string, wrapper []string, flags ...string) *target {
	listen, status := "127.0.0.1:"+rig.FreePort(), "127.0.0.1:"+rig.FreePort()
	if !strings.Contains(strings.Join(flags, " "), "--config") {
		flags = append(flags, "--broker-url", b.brokerURL())
	}
	args := slices.Concat(wrapper, []string{b.binary, "serve", "--listen", listen, "--metrics-listen", status, "--data-dir", filepath.Join(b.dir, name)}, flags)
	return b.start(&target{name: name, url: "http://" + listen, statusURL: "http://" + status}, "0", args...)
}

func (t *target) platform() rig.Platform { return rig.Platform{URL: t.url, Offering: sim.Azure} }

// memory returns a field of /proc/PID/status in bytes: VmRSS for now, VmHWM for the peak.
func (t *target) memory(field string) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", t.process.PID())))
	return must(strconv.ParseFloat(string(regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(status)[1]), 64)) * 1024
}

func (t *target) resetPeak() {
	check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", t.process.PID()), []byte("5"), 0o600))
}

func (t *target) metric(series string, labels ...string) float64 {
	return rig.Sum(rig.Platform{URL: t.statusURL}.Do(http.MethodGet, "/metrics", "").Body, series, labels...)
}
