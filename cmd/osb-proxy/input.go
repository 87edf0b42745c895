package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"osb-proxy/internal/textfile"
)

// readInput passes a file, or for "-" standard input, to read. Errors start with its name.
func readInput(name string, read func(io.Reader) error) error {
	file := os.Stdin
	if name == "-" {
		name = "standard input"
	} else {
		var err error
		if file, err = os.Open(name); err != nil { //nolint:gosec // The user names the file.
			return err
		}
		defer func() { _ = file.Close() }()
	}
	size := int64(-1)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	const long = 1 << 20
	bar := newProgress("reading", size, size < 0 && !term.IsTerminal(int(file.Fd())) || size >= long, progressbar.OptionShowBytes(true))
	defer func() { _ = bar.Finish() }()
	if err := read(textfile.NewReader(io.TeeReader(file, bar))); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// newProgress returns a bar that shows only for long work on a terminal, and leaves no trace.
func newProgress(what string, total int64, long bool, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total, -1), append(options,
		progressbar.OptionSetVisibility(long && term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(what), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())...)
}

func completeFiles(extensions ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
}
