package deploy

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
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

// release returns the folder that make dist has filled, and its version. It builds for this machine
// alone, unless OSB_PROXY_TEST_DIST names a folder that is ready.
func release(t *testing.T) (dir, version string) {
	t.Helper()
	dir = os.Getenv("OSB_PROXY_TEST_DIST")
	if dir == "" {
		rig.Program(t, "helm")
		dir = t.TempDir()
		rig.Run(t, rig.Root(), rig.Program(t, "make"), "dist", "DIST="+dir, "PLATFORMS="+runtime.GOOS+"_"+runtime.GOARCH)
	}
	return dir, chartVersion(t)
}

func chartVersion(t *testing.T) string {
	t.Helper()
	return regexp.MustCompile(`appVersion: "(.*)"`).FindStringSubmatch(read(t, chart+"/Chart.yaml"))[1]
}

func TestTheBinaryFromAnArchive(t *testing.T) {
	dir, version := release(t)
	name := "osb-proxy_" + version + "_" + runtime.GOOS + "_" + runtime.GOARCH
	checksums, err := os.ReadFile(filepath.Join(dir, "checksums.txt"))
	rig.Must(t, err)
	files := []string{name + ".tar.gz", "osb-proxy-" + version + ".tgz"}
	if runtime.GOOS == "linux" {
		files = append(files, "osb-proxy_"+version+"_image.tar")
	}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file))
		rig.Must(t, err)
		rig.Contains(t, string(checksums), fmt.Sprintf("%x  %s\n", sha256.Sum256(data), file))
	}
	unpacked := t.TempDir()
	rig.Run(t, dir, "tar", "-xzf", name+".tar.gz", "-C", unpacked)
	binary := filepath.Join(unpacked, name, "osb-proxy")
	rig.Contains(t, rig.Run(t, dir, binary, "--version"), " "+version+"\n")
	worksOutsideTheCheckout(t, binary)
}

func TestTheBinaryFromAClone(t *testing.T) {
	if _, err := os.Stat(filepath.Join(rig.Root(), ".git")); err != nil {
		t.Skip("this is not a git checkout")
	}
	dir := t.TempDir()
	rig.Run(t, dir, rig.Program(t, "git"), "clone", "file://"+rig.Root(), "clone")
	// auto is Go's default, which a machine's GOFLAGS may have changed.
	rig.Run(t, filepath.Join(dir, "clone"), "env", "GOBIN="+dir, "go", "install", "-buildvcs=auto", "./cmd/osb-proxy")
	commit := rig.Run(t, filepath.Join(dir, "clone"), "git", "rev-parse", "HEAD")
	rig.Must(t, os.RemoveAll(filepath.Join(dir, "clone")))
	rig.Contains(t, rig.Run(t, dir, filepath.Join(dir, "osb-proxy"), "--version"), " "+chartVersion(t)+"+"+commit[:7]+"\n")
	worksOutsideTheCheckout(t, filepath.Join(dir, "osb-proxy"))
}
