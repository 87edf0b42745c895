package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"osb-proxy/internal/servicecatalog"
	"osb-proxy/internal/textfile"
)

var manifestExtensions = []string{"json", "yaml", "yml"}

// softMemoryLimit keeps garbage from doubling what a command holds of a long input.
const softMemoryLimit = 224 << 20

// readInput passes a file, or for "-" standard input, to read. Errors start with its name.
func readInput(name string, read func(io.Reader) error) error {
	if err := textfile.CheckName(name); err != nil {
		return err
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	file := os.Stdin
	if name != "-" {
		var err error
		file, err = os.Open(name) //nolint:gosec // The user names the file.
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
	}
	bar := readingProgress(file)
	defer func() { _ = bar.Finish() }()
	return inputError(name, read(textfile.NewReader(io.TeeReader(file, bar))))
}

func inputError(name string, err error) error {
	if err == nil {
		return nil
	}
	if name == "-" {
		name = "standard input"
	}
	return fmt.Errorf("%s: %w", name, err)
}

// readObjects reads a file, "-", or the manifests in and below a folder, and fails if they hold no instance.
func readObjects(name string, reader *servicecatalog.Reader) error {
	files := []string{name}
	if isFolder(name) {
		var err error
		files, err = manifestsIn(name)
		if err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := readInput(file, reader.Read); err != nil {
			return err
		}
	}
	return inputError(name, reader.CheckFound())
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// manifestsIn leaves out what is hidden, such as .git.
func manifestsIn(folder string) ([]string, error) {
	var files []string
	err := fs.WalkDir(os.DirFS(folder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := path != "." && strings.HasPrefix(entry.Name(), ".")
		if hidden && entry.IsDir() {
			return fs.SkipDir
		}
		extension := strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), ".")
		if !hidden && !entry.IsDir() && slices.Contains(manifestExtensions, extension) {
			files = append(files, filepath.Join(folder, path))
		}
		return nil
	})
	if err == nil && len(files) == 0 {
		return nil, fmt.Errorf("%s holds no .yaml, .yml or .json file", folder)
	}
	return files, inputError(folder, err)
}

func readingProgress(file *os.File) *progressbar.ProgressBar {
	const longFile = 1 << 20
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		return newProgress("reading", info.Size(), info.Size() >= longFile, progressbar.OptionShowBytes(true))
	}
	return newProgress("reading", -1, !term.IsTerminal(int(file.Fd())), progressbar.OptionShowBytes(true))
}

// newProgress returns a bar that shows only for long work on a terminal, and leaves no trace.
// A negative total is unknown.
func newProgress(what string, total int64, long bool, options ...progressbar.Option) *progressbar.ProgressBar {
	options = append(options,
		progressbar.OptionSetVisibility(long && term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(what),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(),
	)
	return progressbar.NewOptions64(max(total, -1), options...)
}

func completeFiles(extensions ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
}
