package e2e

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"osb-proxy/internal/server"
	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestTLSOnTheListenerWithClientCertificatesAndRotation(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	own := rig.NewCertificate(t, dir, "proxy")
	client := rig.NewCertificate(t, dir, "client")
	p := run(t, server.Options{
		BrokerURL: host(t, sim.NewOSBA(sim.AzureCatalog)), TLS: server.TLSFiles{Cert: own.CertFile, Key: own.KeyFile, ClientCA: client.CertFile},
	})
	p.URL = strings.Replace(p.URL, "http", "https", 1)
	status := func(c *http.Client) int {
		p.Client = c
		return p.Do(http.MethodGet, "/v2/catalog", "").Status
	}
	equal(t, "with a certificate", status(own.Client(client.Pair)), http.StatusOK)
	equal(t, "without one", status(own.Client()), 0)
	rotated := rig.NewCertificate(t, dir, "proxy")
	rig.Eventually(t, "the new certificate is served", func() bool { return status(rotated.Client(client.Pair)) == http.StatusOK })
}

func hostTLS(t *testing.T, config *tls.Config) *httptest.Server {
	t.Helper()
	s := httptest.NewUnstartedServer(sim.NewOSBA(sim.AzureCatalog))
	s.TLS = config
	s.EnableHTTP2 = true
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	t.Cleanup(s.Close)
	return s
}

func TestTLSTowardTheBroker(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	broker := rig.NewCertificate(t, dir, "broker")
	client := rig.NewCertificate(t, dir, "client")
	url := hostTLS(t, &tls.Config{Certificates: []tls.Certificate{broker.Pair}, MinVersion: tls.VersionTLS12,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: client.Pool}).URL
	identity := "cert_file: " + client.CertFile + ", key_file: " + client.KeyFile

	p := run(t, server.Options{ConfigPath: brokerFile(t, url, "tls: {ca_file: "+broker.CertFile+", "+identity+"}")})
	p.Provision("db", rig.Parameters())
	want(t, p.Update("db", secured), http.StatusAccepted)

	untrusting := run(t, server.Options{ConfigPath: brokerFile(t, url, "tls: {"+identity+"}")})
	want(t, untrusting.Poll("db", "updating"), http.StatusServiceUnavailable)
	rig.Contains(t, untrusting.log.String(), "unknown authority")
	equal(t, "retries of a certificate error", len(untrusting.log.Lines("retry")), 0)
}

func TestHTTPSProxyIsHonoured(t *testing.T) {
	t.Parallel()
	certificate := rig.NewCertificate(t, t.TempDir(), "broker", "broker.invalid")
	broker := hostTLS(t, &tls.Config{Certificates: []tls.Certificate{certificate.Pair}, MinVersion: tls.VersionTLS12})
	tunnel := host(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		equal(t, "request", r.Method+" "+r.Host, "CONNECT broker.invalid:443")
		far, err := net.Dial("tcp", broker.Listener.Addr().String())
		near, _, hijackErr := http.NewResponseController(w).Hijack()
		if err != nil || hijackErr != nil {
			return
		}
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}))
	dir := t.TempDir()
	cmd := exec.Command(binary(t), "serve", "--data-dir", dir, "--config", brokerFile(t, "https://broker.invalid", "tls: {ca_file: "+certificate.CertFile+"}"))
	cmd.Env = append(os.Environ(), "HTTPS_PROXY="+tunnel, "NO_PROXY=", "no_proxy=")
	want(t, spawnCommand(t, dir, cmd).Do(http.MethodGet, "/v2/catalog", ""), http.StatusOK)
}
