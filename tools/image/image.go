package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// user is the id of the user and group that the chart runs as.
const user = 65532

func newImage(version string, platform v1.Platform, binaryPath string) (v1.Image, error) {
	layer, err := newLayer(binaryPath)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:         fmt.Sprintf("%d:%d", user, user),
			Env:          []string{"PATH=/usr/local/bin", "OSB_PROXY_LISTEN=:8080", "OSB_PROXY_METRICS_LISTEN=:8081"},
			ExposedPorts: map[string]struct{}{"8080/tcp": {}, "8081/tcp": {}},
			WorkingDir:   "/", // The default data folder is ./data.
			Entrypoint:   []string{"osb-proxy"},
			Cmd:          []string{"serve"},
			Labels:       map[string]string{"org.opencontainers.image.title": "osb-proxy", "org.opencontainers.image.version": version},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func newLayer(binaryPath string) (v1.Layer, error) {
	binary, err := os.ReadFile(binaryPath) //nolint:gosec // The Makefile names it.
	if err != nil {
		return nil, err
	}
	files, err := pack([]entry{
		{name: "data/", mode: 0o755, owner: user},
		{name: "etc/", mode: 0o755},
		{name: "etc/ssl/", mode: 0o755},
		{name: "etc/ssl/certs/", mode: 0o755},
		{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: publicAuthorities()},
		{name: "usr/", mode: 0o755},
		{name: "usr/local/", mode: 0o755},
		{name: "usr/local/bin/", mode: 0o755},
		{name: "usr/local/bin/osb-proxy", mode: 0o755, content: binary},
	})
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer))
}

// publicAuthorities returns Mozilla's roots, so that the build machine's private ones stay out of the
// image. So do those that Mozilla trusts only in part, which PEM cannot express.
func publicAuthorities() []byte {
	var all []byte
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}

// entry is a file or, if its name ends in a slash, a folder.
type entry struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

// pack returns a tar archive with no dates in it.
func pack(entries []entry) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(e.content))}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.content); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return archive.Bytes(), err
}
