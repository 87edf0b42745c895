package deploy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"osb-proxy/test/rig"
)

// worksOutsideTheCheckout runs the main job with no flag but the broker's URL.
func worksOutsideTheCheckout(t *testing.T, binary string) {
	t.Helper()
	_, brokerURL := startBroker(t)
	cmd := exec.Command(binary, "serve", "--broker-url", brokerURL)
	cmd.Dir = t.TempDir()
	mainJob(t, rig.Platform{URL: serve(t, cmd).URL}, "db")
	rig.Contains(t, rig.Run(t, cmd.Dir, binary, "instances", "list"), "db")
}

func TestTheBinaryFromAnArchive(t *testing.T) {
	rig.Program(t, "helm")
	dir := t.TempDir()
	rig.Run(t, rig.Root(), rig.Program(t, "make"), "dist", "DIST="+dir, "VERSION=1.2.3", "PLATFORMS="+runtime.GOOS+"_"+runtime.GOARCH)
	name := "osb-proxy_1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH
	checksums, err := os.ReadFile(filepath.Join(dir, "checksums.txt"))
	rig.Must(t, err)
	for _, file := range []string{name + ".tar.gz", "osb-proxy-1.2.3.tgz"} {
		data, err := os.ReadFile(filepath.Join(dir, file))
		rig.Must(t, err)
		rig.Contains(t, string(checksums), fmt.Sprintf("%x  %s\n", sha256.Sum256(data), file))
	}
	rig.Run(t, dir, "tar", "-xzf", name+".tar.gz")
	binary := filepath.Join(dir, name, "osb-proxy")
	if version := rig.Run(t, dir, binary, "--version"); !strings.HasSuffix(version, " 1.2.3\n") {
		t.Errorf("--version printed %q", version)
	}
	worksOutsideTheCheckout(t, binary)
}

func TestTheBinaryFromAClone(t *testing.T) {
	if _, err := os.Stat(filepath.Join(rig.Root(), ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	dir := t.TempDir()
	rig.Run(t, dir, rig.Program(t, "git"), "clone", "file://"+rig.Root(), "clone")
	rig.Run(t, filepath.Join(dir, "clone"), "env", "GOBIN="+dir, "go", "install", "./cmd/osb-proxy")
	rig.Must(t, os.RemoveAll(filepath.Join(dir, "clone")))
	worksOutsideTheCheckout(t, filepath.Join(dir, "osb-proxy"))
}
