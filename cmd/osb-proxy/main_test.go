package main

import (
	"compress/gzip"
	"encoding/pem"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"osb-proxy/test/rig"
	"osb-proxy/test/sim"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"osb-proxy": main}) }

// scripts runs the scripts in a folder. Each has catalog.json, the files of testdata/common, and a
// live broker at $BROKER. One with no schemas is at $BARE, and its authority in bare.crt.
func scripts(t *testing.T, dir string, variables ...string) {
	t.Helper()
	broker := httptest.NewServer(sim.NewOSBA(sim.AzureCatalog))
	t.Cleanup(broker.Close)
	bare := httptest.NewTLSServer(sim.NewCSB(sim.CloudCatalogAsShipped))
	t.Cleanup(bare.Close)
	testscript.Run(t, testscript.Params{
		Dir: dir, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(append(env.Vars, variables...), "BROKER="+broker.URL, "PASSWORD="+sim.Password, "DOWN=http://127.0.0.1:"+rig.FreePort())
			env.Setenv("BARE", bare.URL)
			rig.Write(t, env.WorkDir, "bare.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bare.Certificate().Raw})))
			rig.Write(t, env.WorkDir, "catalog.json", string(sim.AzureCatalog))
			return os.CopyFS(env.WorkDir, os.DirFS(filepath.Join("testdata", "common")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"expand": rewrite(func(ts *testscript.TestScript, text string) string { return os.Expand(text, ts.Getenv) }),
			"windows": rewrite(func(_ *testscript.TestScript, text string) string {
				return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
			}),
			"halve": rewrite(func(_ *testscript.TestScript, text string) string { return text[:len(text)/2] }),
			"droplast": rewrite(func(_ *testscript.TestScript, text string) string {
				return text[:strings.LastIndex(strings.TrimSpace(text), "\n")+1]
			}),
			"gunzip": rewrite(func(ts *testscript.TestScript, zipped string) string {
				r, err := gzip.NewReader(strings.NewReader(zipped))
				ts.Check(err)
				data, err := io.ReadAll(r)
				ts.Check(err)
				return string(data)
			}),
			"listening": func(ts *testscript.TestScript, _ bool, args []string) {
				rig.Eventually(t, "the proxy listens", func() bool { _, err := os.Stat(ts.MkAbs(args[0])); return err == nil })
			},
		},
	})
}

// rewrite returns a command that writes a changed copy of its first file to its second.
func rewrite(change func(*testscript.TestScript, string) string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(change(ts, ts.ReadFile(args[0]))), 0o600))
	}
}

func TestCommands(t *testing.T) { scripts(t, "testdata") }

func TestCommandsOnReferenceData(t *testing.T) {
	scripts(t, filepath.Join("testdata", "reference"), "CATALOGS="+rig.Reference(t, "catalogs"), "RECORDINGS="+rig.Reference(t, "recordings"))
}

func TestEveryCommandHasExamples(t *testing.T) {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(newRoot())
}
