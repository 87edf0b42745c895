// Package rig is what tests, the demo and the benchmark share: outside programs, reference data, a
// platform's side of the protocol, and the proxy as a process.
package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Root is the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Reference returns the path of a captured catalog or recording. They are not part of the project:
// OSB_PROXY_REFERENCE_DATA names their folder, and without it the test skips.
func Reference(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("OSB_PROXY_REFERENCE_DATA")
	if dir == "" {
		dir = filepath.Join(Root(), "..", "shared")
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("the reference data %s is not here", name)
	}
	return path
}

// ReadReference returns the content of a Reference.
func ReadReference(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(Reference(t, name))
	Must(t, err)
	return data
}

// Program returns the path of an outside program. Without it the test skips, or in CI fails.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, name)
	}
	return path
}

func missing(t testing.TB, name string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s is not installed; .ci/run should have installed it", name)
	}
	t.Skipf("%s is not installed", name)
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test for each part that text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.20000s", part, text)
		}
	}
}

// Eventually waits until holds is true. The deadline only ends a test that would otherwise hang.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !Await(90*time.Second, holds) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Await reports whether holds became true in time.
func Await(limit time.Duration, holds func() bool) bool {
	deadline := time.Now().Add(limit)
	pause := time.Millisecond
	for !holds() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
		pause = min(2*pause, 100*time.Millisecond)
	}
	return true
}

// Write creates a file and its folders, and returns its path.
func Write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Run runs a program to its end and returns what it printed. The test fails if the program does.
func Run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", filepath.Base(program), args, err, output)
	}
	return string(output)
}
