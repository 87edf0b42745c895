// Command image packs Linux binaries of osb-proxy into one multi-architecture OCI archive. It needs
// no container engine and no base image, and the same binaries give the same bytes.
//
//	image VERSION ARCHIVE ARCHITECTURE=BINARY...
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 3 {
		return errors.New("usage: image VERSION ARCHIVE ARCHITECTURE=BINARY, with one or more binaries")
	}
	version := args[0]
	var index v1.ImageIndex = empty.Index
	for _, arg := range args[2:] {
		architecture, binary, _ := strings.Cut(arg, "=")
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		image, err := newImage(version, platform, binary)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	return writeArchive(args[1], version, index)
}

func writeArchive(path, version string, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "osb-proxy-image")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	folder, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	err = folder.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"org.opencontainers.image.ref.name": version,
		"io.containerd.image.name":          "docker.io/library/osb-proxy:" + version,
	}))
	if err != nil {
		return err
	}
	entries, err := readAll(os.DirFS(dir))
	if err != nil {
		return err
	}
	archive, err := pack(entries)
	if err != nil {
		return err
	}
	return os.WriteFile(path, archive, 0o644) //nolint:gosec // It is a release.
}

func readAll(files fs.FS) ([]entry, error) {
	var entries []entry
	err := fs.WalkDir(files, ".", func(name string, found fs.DirEntry, err error) error {
		if err != nil || found.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		entries = append(entries, entry{name: name, mode: 0o644, content: content})
		return err
	})
	return entries, err
}
