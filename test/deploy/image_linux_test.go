package deploy

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

// image is an unpacked OCI image.
type image struct {
	root   string
	Config struct {
		User, WorkingDir     string
		Env, Entrypoint, Cmd []string
	}
}

// publicDir returns a folder that any user can read.
func publicDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "osb-proxy-image")
	rig.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	rig.Must(t, os.Chmod(dir, 0o755))
	return dir
}

// unpack has skopeo pick one architecture from the archive and check its digests.
func unpack(t *testing.T, archive, architecture string) image {
	t.Helper()
	blobs := t.TempDir()
	rig.Run(t, "", rig.Program(t, "skopeo"), "--insecure-policy", "--override-arch", architecture, "copy", "oci-archive:"+archive, "dir:"+blobs)
	decode := func(name string, into any) {
		data, err := os.ReadFile(filepath.Join(blobs, strings.TrimPrefix(name, "sha256:")))
		rig.Must(t, err)
		rig.Must(t, json.Unmarshal(data, into))
	}
	var manifest struct {
		Config struct{ Digest string }
		Layers []struct{ Digest string }
	}
	decode("manifest.json", &manifest)
	unpacked := image{root: publicDir(t)}
	decode(manifest.Config.Digest, &unpacked)
	for _, layer := range manifest.Layers {
		rig.Run(t, blobs, "tar", "-xzf", strings.TrimPrefix(layer.Digest, "sha256:"), "-C", unpacked.root)
	}
	return unpacked
}

// command does a container engine's part: the root is read-only, and only the volumes can be written.
func (i image) command(t *testing.T, volumes []string, args ...string) *exec.Cmd {
	t.Helper()
	var uid, gid uint32
	_, err := fmt.Sscanf(i.Config.User, "%d:%d", &uid, &gid)
	if err != nil || uid == 0 {
		t.Fatalf("the image's user is %q", i.Config.User)
	}
	cmd := exec.Command(rig.Program(t, "bwrap"), "--die-with-parent", "--unshare-user", "--uid", fmt.Sprint(uid), "--gid", fmt.Sprint(gid),
		"--ro-bind", i.root, "/", "--chdir", i.Config.WorkingDir)
	for _, volume := range volumes {
		cmd.Args = append(cmd.Args, "--bind", filepath.Join(i.root, volume), volume)
	}
	cmd.Args = append(cmd.Args, i.Config.Entrypoint...)
	cmd.Args = append(cmd.Args, args...)
	cmd.Env = append(cmd.Env, i.Config.Env...)
	if os.Geteuid() == 0 { // Only then has tar kept the files' owners.
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: gid}}
	}
	return cmd
}

func imageArchive(dist, version string) string {
	return filepath.Join(dist, "osb-proxy_"+version+"_image.tar")
}

func TestTheImageHasABinaryForEachLinuxArchive(t *testing.T) {
	dist, version := release(t)
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		archives, _ := filepath.Glob(filepath.Join(dist, "*_linux_"+architecture+".tar.gz"))
		if len(archives) == 0 && architecture != runtime.GOARCH {
			continue
		}
		binary, err := elf.Open(filepath.Join(unpack(t, imageArchive(dist, version), architecture).root, "usr/local/bin/osb-proxy"))
		rig.Must(t, err)
		if binary.Machine != machine {
			t.Errorf("the %s image holds a binary for %v", architecture, binary.Machine)
		}
		rig.Must(t, binary.Close())
	}
}

func TestTheImageDoesTheMainJob(t *testing.T) {
	dist, version := release(t)
	container := unpack(t, imageArchive(dist, version), runtime.GOARCH)
	bundle := filepath.Join(container.root, "etc/ssl/certs/ca-certificates.crt")
	authorities, err := os.ReadFile(bundle)
	rig.Must(t, err)
	if n := strings.Count(string(authorities), "BEGIN CERTIFICATE"); n < 50 {
		t.Errorf("the image trusts %d public authorities", n)
	}

	// The broker's authority joins the public ones, which shows that the binary reads them.
	certificate := rig.NewCertificate(t, container.root, "tls")
	rig.Must(t, os.Chmod(certificate.CertFile, 0o644))
	rig.Must(t, os.Chmod(certificate.KeyFile, 0o644))
	own, err := os.ReadFile(certificate.CertFile)
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(bundle, append(authorities, own...), 0o644))
	broker := serveTLS(t, certificate, sim.NewOSBA(sim.AzureCatalog))
	args := slices.Concat(container.Config.Cmd, []string{"--broker-url", broker.URL, "--tls-cert-file", "/tls.crt", "--tls-key-file", "/tls.key"})

	if _, err := rig.Serve(container.command(t, nil, args...)); err == nil || !strings.Contains(err.Error(), "read-only file system") {
		t.Fatalf("with no volume: %v", err)
	}
	data := []string{"/data"}
	proxy := serve(t, container.command(t, data, args...))
	mainJob(t, rig.Platform{URL: secured(proxy.URL), Client: certificate.Client()}, "db")

	key, err := os.ReadFile(filepath.Join(container.root, "data/fingerprint.key"))
	rig.Must(t, err)
	for command, want := range map[string]string{"--version": version, "instances export": `"instance":"db"`, "instances key": string(key)} {
		output, err := container.command(t, data, strings.Fields(command)...).Output()
		rig.Must(t, err)
		rig.Contains(t, string(output), want)
	}
}
