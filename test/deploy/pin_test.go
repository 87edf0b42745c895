package deploy

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestTheFlagsThatTrustABroker(t *testing.T) {
	binary := build(t)
	certificate := rig.NewCertificate(t, t.TempDir(), "broker")
	for flag, trusted := range map[string]bool{
		"--broker-ca-file=" + certificate.CertFile:                                            true,
		fmt.Sprintf("--broker-pin-sha256=%x", sha256.Sum256(certificate.Pair.Certificate[0])): true,
		"--broker-insecure-skip-verify":                                                       true,
		"--broker-pin-sha256=" + strings.Repeat("0", 64):                                      false,
	} {
		broker := serveTLS(t, certificate, sim.NewOSBA(sim.AzureCatalog))
		proxy := serve(t, exec.Command(binary, "serve", "--broker-url", broker.URL, "--data-dir", t.TempDir(), flag))
		platform := rig.Platform{URL: proxy.URL}
		if trusted {
			mainJob(t, platform, "db")
		} else {
			rig.Contains(t, platform.Do(http.MethodGet, "/v2/catalog", "").Body, "pin_sha256")
		}
	}
}
