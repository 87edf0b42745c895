package deploy

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// released holds what users of version 0.1.0 have written down. Never edit it to make a test pass.
const released = "test/deploy/testdata/0.1.0/"

func TestReleasedFlagsStillExist(t *testing.T) {
	binary := build(t)
	for line := range strings.Lines(read(t, released+"flags.txt")) {
		command, flags, _ := strings.Cut(line, ":")
		help := rig.Run(t, "", binary, append(strings.Fields(command), "--help")...)
		for flag := range strings.FieldsSeq(flags) {
			if !regexp.MustCompile(`(?m)^ +(-\w, )?` + flag + `[ ,]`).MatchString(help) {
				t.Errorf("%s has lost %s", command, flag)
			}
		}
	}
}

func TestReleasedBrokerFilesAndMetricsStillWork(t *testing.T) {
	dir := t.TempDir()
	certificate := rig.NewCertificate(t, dir, "tls")
	rig.Write(t, dir, "client", "a-token\n")
	rig.Write(t, dir, "osba", sim.Password+"\n")
	_, plainURL := startBroker(t)
	local := strings.NewReplacer("/secrets", dir, "https://osba.osba.svc", plainURL, "https://csb.example.com", plainURL,
		"https://broker.example.com", serveTLS(t, certificate, http.StripPrefix("/base", sim.NewOSBA(sim.AzureCatalog))).URL)
	files, err := os.ReadDir(filepath.Join(rig.Root(), released, "brokers"))
	rig.Must(t, err)
	for _, file := range files {
		rig.Write(t, dir, "brokers/"+file.Name(), local.Replace(read(t, released+"brokers/"+file.Name())))
	}

	cmd := exec.Command(build(t), "serve", "--config", "brokers", "--drain-delay", "0s", "--drain-timeout", "1m",
		"--tls-cert-file", "tls.crt", "--tls-key-file", "tls.key", "--tls-client-ca-file", "tls.crt")
	cmd.Dir = dir
	cmd.Env = []string{"BROKER_SECRET=another-token", "OSB_PROXY_DATA_DIR=records", "OSB_PROXY_KEY=a key that is long enough"}
	proxy := serve(t, cmd)
	client := certificate.Client(certificate.Pair)
	mainJob(t, rig.Platform{URL: secured(proxy.URL) + "/azure", Client: client}, "db")
	mainJob(t, rig.Platform{URL: secured(proxy.URL) + "/every-key", Client: client}.As("Bearer a-token"), "db")

	metrics := rig.Platform{URL: proxy.StatusURL}.Do(http.MethodGet, "/metrics", "").Body
	for name := range strings.FieldsSeq(read(t, released+"metrics.txt")) {
		if !regexp.MustCompile(`\n` + name + `[{ ]`).MatchString(metrics) {
			t.Errorf("the metric %s is gone", name)
		}
	}
}

// helm upgrade --reuse-values renders the new templates with the old chart's values, and none of the new defaults.
func TestReleasedChartValuesStillRender(t *testing.T) {
	helm := rig.Program(t, "helm")
	reused := t.TempDir()
	rig.Must(t, os.CopyFS(reused, os.DirFS(filepath.Join(rig.Root(), chart))))
	rig.Write(t, reused, "values.yaml", read(t, released+"values.yaml"))

	for _, path := range []string{chart, reused} {
		render := func(args ...string) string {
			return rig.Run(t, rig.Root(), helm, append([]string{"template", "osb-proxy", path, "-n", "osb", "-f", released + "values.yaml"}, args...)...)
		}
		rig.Contains(t, render("--set", "brokers.azure.url=https://osba.osba.svc"), "kind: PersistentVolumeClaim", "/azure", "port: 8080")
		rig.Contains(t, render("-f", released+"replicated-values.yaml"), "replicas: 3", "kind: ClusterServiceBroker", "kind: ServiceMonitor",
			"https://osb-proxy.osb.svc:8080/csb")
	}
}

func secured(url string) string { return strings.Replace(url, "http://", "https://", 1) }

func serveTLS(t *testing.T, certificate rig.Certificate, handler http.Handler) *httptest.Server {
	t.Helper()
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate.Pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}
