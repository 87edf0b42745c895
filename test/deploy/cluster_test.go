// Package deploy tests what an operator installs, with the real helm, kube-apiserver and Prometheus.
package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// cluster is an API server on loopback that enforces RBAC. It has no nodes, so it admits pods but runs none.
type cluster struct {
	t   testing.TB
	env []string

	server *rig.Process
	// api calls the API server as its administrator.
	api    rig.Platform
	caFile string
}

func background(t testing.TB, program string, args ...string) *rig.Process {
	t.Helper()
	p, err := rig.Start(exec.Command(rig.Program(t, program), args...))
	rig.Must(t, err)
	t.Cleanup(func() { p.Stop(os.Kill) })
	return p
}

func startCluster(t testing.TB) *cluster {
	t.Helper()
	return startClusterOn(t, "kube-apiserver")
}

func startClusterOn(t testing.TB, apiServer string) *cluster {
	t.Helper()
	for _, program := range []string{"etcd", apiServer, "kubectl", "helm", "bash"} {
		rig.Program(t, program)
	}
	dir := t.TempDir()
	port := rig.FreePort()
	etcd := "http://127.0.0.1:" + rig.FreePort()
	peer := "http://127.0.0.1:" + rig.FreePort()
	background(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	certificate := rig.NewCertificate(t, dir, "apiserver")
	server := background(t, apiServer, "--authorization-mode", "RBAC", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", port,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24",
		"--tls-cert-file", certificate.CertFile, "--tls-private-key-file", certificate.KeyFile, "--cert-dir", dir,
		"--token-auth-file", rig.Write(t, dir, "tokens", "test-token,admin,1,system:masters\n"),
		"--service-account-issuer", "https://127.0.0.1", "--service-account-key-file", certificate.KeyFile,
		"--service-account-signing-key-file", certificate.KeyFile,
		// No controller runs to give namespaces a service account or to release volumes.
		"--disable-admission-plugins", "ServiceAccount,StorageObjectInUseProtection")
	api := rig.Platform{URL: "https://127.0.0.1:" + port, Client: certificate.Client()}.As("Bearer test-token")
	rig.Eventually(t, "the API server is ready", func() bool { return server.Ended() || api.Do(http.MethodGet, "/readyz", "").Status == http.StatusOK })
	if server.Ended() {
		t.Fatal(server.Log)
	}
	c := &cluster{t: t, server: server, api: api, caFile: certificate.CertFile}
	c.env = append(os.Environ(), "KUBECONFIG="+c.kubeconfig("test-token"), "KUBECACHEDIR="+dir, "HELM_CACHE_HOME="+dir, "HELM_CONFIG_HOME="+dir)
	c.sh("kubectl apply -f test/deploy/testdata/crds.yaml && kubectl wait --for condition=established crd --all")
	return c
}

// in returns the cluster for use in a subtest.
func (c *cluster) in(t testing.TB) *cluster {
	t.Helper()
	same := *c
	same.t = t
	return &same
}

// kubeconfig writes a file that signs in with a token.
func (c *cluster) kubeconfig(token string) string {
	return rig.Write(c.t, c.t.TempDir(), "kubeconfig", fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"c",
		"clusters":[{"name":"c","cluster":{"server":%q,"certificate-authority":%q}}],"users":[{"name":"u","user":{"token":%q}}],
		"contexts":[{"name":"c","context":{"cluster":"c","user":"u"}}]}`, c.api.URL, c.caFile, token))
}

// try runs a script at the top of the checkout, and returns all that it printed.
func (c *cluster) try(script string) (string, error) {
	cmd := exec.CommandContext(c.t.Context(), "bash", "-eo", "pipefail", "-c", script)
	cmd.Dir = rig.Root()
	cmd.Env = c.env
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// sh is try for a script that must succeed.
func (c *cluster) sh(script string) string {
	c.t.Helper()
	output, err := c.try(script)
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return output
}

// fails is try for a script that must fail, saying each of these things.
func (c *cluster) fails(script string, parts ...string) {
	c.t.Helper()
	output, err := c.try(script)
	if err == nil {
		c.t.Errorf("%s succeeded: %s", script, output)
	}
	rig.Contains(c.t, output, parts...)
}

func get[T any](c *cluster, what string) (object T) {
	c.t.Helper()
	rig.Must(c.t, json.Unmarshal([]byte(c.sh("kubectl get -o json "+what)), &object))
	return object
}

func build(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	rig.Run(t, rig.Root(), "go", "build", "-o", dir, "./cmd/osb-proxy")
	return filepath.Join(dir, "osb-proxy")
}

func serve(t testing.TB, cmd *exec.Cmd) *rig.Serving {
	t.Helper()
	proxy, err := rig.Serve(cmd)
	rig.Must(t, err)
	t.Cleanup(func() { proxy.Stop(os.Kill) })
	return proxy
}

func startBroker(t testing.TB) (*sim.Broker, string) {
	t.Helper()
	broker := sim.NewOSBA(sim.AzureCatalog)
	server := httptest.NewServer(broker)
	t.Cleanup(server.Close)
	return broker, server.URL
}

// mainJob provisions an instance, and makes the update that the broker alone would reject.
func mainJob(t *testing.T, platform rig.Platform, id string) {
	t.Helper()
	platform.Offering = sim.Azure
	platform.Provision(id, rig.Parameters())
	if a := platform.Update(id, rig.Parameters("sslEnforcement", "enabled")); a.Status != http.StatusAccepted {
		t.Errorf("the update got %s", a)
	}
}
