package main

import (
	_ "embed"
	"fmt"
	"net/http"
	"net/url"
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
	// lastID is, for each prefix, the highest instance number that a workload has used up.
	lastID map[string]int
}

func (b *bench) write(name, content string) string {
	path := filepath.Join(b.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (b *bench) start(t *target, core string, args ...string) *target {
	cmd := exec.Command("taskset", append([]string{"-c", core}, args...)...)
	t.lastID = map[string]int{}
	t.log = filepath.Join(b.dir, strconv.Itoa(len(b.cleanUps))+".log")
	log := must(os.OpenFile(t.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer func() { _ = log.Close() }()
	cmd.Stderr = log
	cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+b.dir, "XDG_DATA_HOME="+b.dir)
	t.startUp = timed(func() {
		t.process = must(rig.Start(cmd))
		b.cleanUps = append(b.cleanUps, func() { t.process.Stop(os.Kill) })
		deadline := time.Now().Add(time.Minute)
		for t.platform().Poll("none", "").Err != nil {
			time.Sleep(time.Millisecond)
			if t.process.Ended() || time.Now().After(deadline) {
				check(fmt.Errorf("%s did not start: %s", t.name, must(os.ReadFile(t.log))))
			}
		}
	})
	return t
}

// nginxRole is what nginx.conf is filled in with.
type nginxRole struct {
	Dir, Port, Plan string
	// SecurePort is set for the broker, and Broker for the filter.
	SecurePort string
	Broker     *url.URL
}

func (b *bench) nginx(name, core string, role nginxRole) *target {
	role.Dir = b.dir
	role.Plan = sim.Azure.Plan
	var conf strings.Builder
	check(template.Must(template.New("").Parse(nginxConf)).Execute(&conf, role))
	t := &target{name: name, url: "http://127.0.0.1:" + role.Port}
	return b.start(t, core, "nginx", "-e", "stderr", "-c", b.write(role.Port+".conf", conf.String()))
}

func (b *bench) lua(broker string) *target {
	return b.nginx("nginx + Lua", "0", nginxRole{Port: rig.FreePort(), Broker: must(url.Parse(broker))})
}

// startBroker starts a broker that reads each request and answers at once.
func (b *bench) startBroker() {
	b.write("catalog.json", catalogOf(400_000))
	b.write("strict.json", strictCatalog)
	b.write("instance.json", rig.Body{Service: "strict", Plan: strictPlan, Parameters: rig.Parameters()}.String())
	certify := exec.Command("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=broker",
		"-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "broker.key", "-out", "broker.crt")
	certify.Dir = b.dir
	check(certify.Run())
	b.brokerPort = rig.FreePort()
	b.securePort = rig.FreePort()
	b.nginx("broker", "1", nginxRole{Port: b.brokerPort, SecurePort: b.securePort})
}

func (b *bench) brokerURL() string       { return "http://127.0.0.1:" + b.brokerPort }
func (b *bench) secureBrokerURL() string { return "https://127.0.0.1:" + b.securePort }

func (b *bench) caddy() *target {
	address := "http://127.0.0.1:" + rig.FreePort()
	conf := fmt.Sprintf("{\n admin off\n auto_https off\n}\n%s {\n bind 127.0.0.1\n reverse_proxy %s\n}\n", address, b.brokerURL())
	return b.start(&target{name: "Caddy", url: address}, "0", "caddy", "run", "--adapter", "caddyfile", "--config", b.write("Caddyfile", conf))
}

// proxy starts osb-proxy with its defaults, on a data folder of this name. wrapper is a command to run it under.
func (b *bench) proxy(name string, wrapper []string, flags ...string) *target {
	listen := "127.0.0.1:" + rig.FreePort()
	status := "127.0.0.1:" + rig.FreePort()
	if !slices.Contains(flags, "--config") && !slices.Contains(flags, "--broker-url") {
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
