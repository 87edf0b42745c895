package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"osb-proxy/test/rig"
)

const minimal = "name: azure\nurl: https://broker.example\n"

func load(t *testing.T, files map[string]string) ([]*Broker, string) {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		rig.Write(t, dir, name, content)
	}
	brokers, err := new(Inputs).Load(dir)
	problems, _ := errors.AsType[Problems](err)
	return brokers, strings.ReplaceAll(problems.Error(), dir+"/", "")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "# A broker.\nname: azure\nurl: https://broker.example/base\nmount: /azure\nretry:\n  window: 10s\n" +
		"auth:\n  clients:\n    - {username: 007, password_file: password}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"clean.yaml": clean, "short.yml": clean, "UPPER.YAML": clean, "bom.yaml": "\ufeff" + clean, "utf16.yaml": string(wide),
		"crlf.yaml":    strings.ReplaceAll(clean, "\n", "\r\n"),
		"markers.yaml": "---\n" + clean + "---\n",
		"slashes.yaml": strings.NewReplacer("/base", "/base/", "/azure", "azure/").Replace(clean),
	} {
		brokers, problems := load(t, map[string]string{name: content, "password": "\ufeffsecret \r\n", ".hidden.yaml": "x", "..data/a.yaml": "x"})
		if len(brokers) != 1 || problems != "" {
			t.Errorf("%s: %s", name, problems)
			continue
		}
		b := brokers[0]
		if b.URL.String() != "https://broker.example/base" || b.Mount != "/azure" || *b.RetryWindow != 10*time.Second ||
			b.Clients[0] != (Secret{"007", "secret "}) || !b.Policy.FillPlan {
			t.Errorf("%s: %+v", name, b)
		}
	}
}

func TestEachProblemNamesItsCauseAndLine(t *testing.T) {
	const client = "auth:\n  clients: [{token_file: token}]\n"
	for content, want := range map[string]string{
		"":                                                        "1: the file is empty",
		"- a":                                                     "1: expected keys and values",
		"name: a":                                                 "1: url: is required",
		"name: a b\nurl: http://b":                                "1: name: use up to 63",
		"name: a\nurl: broker:8080":                               "2: url: not an http or https URL",
		"name: a\nurl: http://u:hunter2@b":                        "2: url: the URL must not hold credentials",
		minimal + "retry:\n\twindow: 1s":                          "4: the line is indented with a tab",
		minimal + "mode:\u00a0observe":                            "3: the line has a no-break space",
		minimal + "name: again":                                   "3: duplicate key; it is already set on line 1",
		minimal + "retry: {window: 30}":                           `3: retry.window: not a duration`,
		minimal + "# c\r\nretry: {windw: 30s}":                    `4: retry.windw: unknown key; did you mean "window"?`,
		minimal + "fillPlanID: true":                              `3: fillPlanID: unknown key; did you mean "fill_plan_id"?`,
		minimal + "mode: observ":                                  `3: mode: must be one of enforce, observe; did you mean "observe"?`,
		minimal + "fill_plan_id: maybe":                           `3: fill_plan_id: must be true or false`,
		minimal + "mount: /a/../b":                                "3: mount: use a path such as",
		minimal + "mode: [a":                                      "3: not valid YAML",
		minimal + "---\n" + minimal:                               "4: a second YAML document",
		minimal + "tls: {ca_file: token}":                         "3: tls.ca_file: holds no PEM certificate",
		minimal + "tls: {cert_file: token}":                       "3: tls.cert_file: cert_file and key_file go together",
		minimal + "parameters:\n  rules:\n    - plan: *\n":        "quote",
		minimal + "parameters:\n  rules:\n    - keep: region\n":   "5: parameters.rules[0].keep: expected a list",
		minimal + "parameters:\n  rules:\n    - keep: [a..b]\n":   `5: parameters.rules[0].keep[0]: write a path as`,
		minimal + "parameters:\n  rules:\n    - service: \"[\"\n": "5: parameters.rules[0].service: not a valid glob",
		minimal + "auth:\n  broker: {token_file: token}":          "3: auth.clients: is required with auth.broker",
		minimal + client + "  broker: {username: u, password_file: missing}":  "5: auth.broker.password_file: cannot read the file: no such file",
		minimal + client + "  broker: {username: u, password: hunter2}":       `5: auth.broker.password: unknown key; did you mean "password_file"?`,
		minimal + client + "  broker: {username: u, token_file: token}":       "5: auth.broker: give either username and password_file, or token_file",
		minimal + client + "  broker: {token_env: OSB_PROXY_TEST_UNSET}":      "5: auth.broker.token_env: the secret is empty or not set",
		minimal + client + "  broker: {oauth2: {token_url: 'http://issuer'}}": "5: auth.broker.oauth2.client_id: is required",
		"name: a\nurl: http://b/v2/":                                          "2: url: give the broker's base URL, without /v2",
		minimal + "mode: hunter2":                                             "3: mode: must be one of",
		minimal + "mode: *hunter2":                                            "3: an alias has no anchor",
		minimal + "mode: |hunter2\n  a":                                       "3: not valid YAML",
		minimal + "mode: [hunter2]":                                           "3: mode: expected a single value",
		minimal + "retry: hunter2":                                            "3: retry: expected keys and values",
		minimal + "registered_as: a/b/c":                                      "3: registered_as: write NAME",
		minimal + "auth:\n  1: x":                                             "4: unknown key; the keys here are clients, broker",
		minimal + "auth:\n  client:":                                          `4: auth.client: unknown key; did you mean "clients"?`,
		minimal + "auth:\n  clients:":                                         "4: auth.clients: lists nobody",
		minimal + "auth:\n  clients: [hunter2]":                               "4: auth.clients[0]: expected keys and values",
		minimal + "auth:\n  clients: [{token_env: a,hunter2}]":                "4: unknown key",
		minimal + "auth:\n  clients: [{token_file: hunter2}]":                 "4: auth.clients[0].token_file: cannot read the file",
		minimal + "tls: {ca_file: 'https://u:hunter2@ca'}":                    "3: tls.ca_file: expected the name of a file or folder, not a URL",
		minimal + client + "  broker: {username: [hunter2]}":                  "5: auth.broker.username: expected a single value",
		minimal + "retry: &r {<<: *r}":                                        "3: an alias has no anchor",
		minimal + "retry: {<<: hunter2}":                                      "3: << takes keys and values",
		minimal + "auth:\n  clients: []":                                      "4: auth.clients: lists nobody",
	} {
		if _, got := load(t, map[string]string{"b.yaml": content, "token": "hunter2"}); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q:\n got %s\nwant %s", content, got, want)
		}
	}
}

func TestMergeKeys(t *testing.T) {
	brokers, problems := load(t, map[string]string{"b.yaml": minimal + `parameters:
  rules:
    - &first {service: a, plan: small, on_changed: strip}
    - &second {service: b, plan: large, keep: [tags]}
    - plan: own
      <<: *first
    - <<: [*second, *first]
      service: own
`})
	if problems != "" {
		t.Fatal(problems)
	}
	var got []string
	for _, rule := range brokers[0].Policy.Rules[2:] {
		got = append(got, fmt.Sprintf("%s %s %s %d", rule.Service, rule.Plan, rule.OnChanged, len(rule.Keep)))
	}
	if !slices.Equal(got, []string{"a own strip 0", "own large strip 1"}) {
		t.Errorf("got %q", got)
	}
}

func TestFilesThatWouldExhaustMemory(t *testing.T) {
	doubling := "a0: &a0 {x: y}\n"
	for i := range 60 {
		doubling += fmt.Sprintf("a%d: &a%d {<<: [*a%d, *a%d]}\n", i+1, i+1, i, i)
	}
	for name, c := range map[string]struct{ content, want string }{
		"brackets":         {"z: " + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000), "3: nested more than"},
		"braces":           {"z: " + strings.Repeat("{a: ", 20_000), "3: nested more than"},
		"dashes":           {"z:\n" + strings.Repeat("- ", 20_000), "4: nested more than"},
		"explicit keys":    {strings.Repeat("? ", 20_000), "3: nested more than"},
		"a long key":       {strings.Repeat("k", 50_000) + ": [" + strings.Repeat("a,", 30_000) + "]", "3: unknown key"},
		"many aliases":     {"s: &s " + strings.Repeat("x", 100_000) + "\nt: [" + strings.Repeat("*s,", 3000) + "]", "4: aliases make the file larger"},
		"doubling aliases": {doubling, "aliases make the file larger"},
		"size":             {strings.Repeat("# comment\n", 20_000), "1: the file is larger"},
	} {
		_, got := load(t, map[string]string{"b.yaml": minimal + c.content})
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %.200s", name, got)
		}
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, got := load(t, map[string]string{"a.yaml": minimal + "mod: x\nretry: {window: x}\n", "b.yaml": minimal})
	for _, want := range []string{"a.yaml:3: mod", "a.yaml:4: retry.window", `b.yaml:1: name: is the same as in a.yaml`, `b.yaml:1: mount: is the same as in`} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}

func TestChangesAreNoticedByContent(t *testing.T) {
	dir := t.TempDir()
	content := minimal + "auth:\n  clients: [{token_file: token}]\n"
	rig.Write(t, dir, "a.yaml", content)
	rig.Write(t, dir, "token", "one")
	for _, step := range []struct {
		file, content string
		changed       bool
	}{{"a.yaml", content, false}, {"notes.txt", "x", false}, {"token", "two", true}, {"b.yml", "name: b\nurl: http://b\nmount: /b", true}} {
		var inputs Inputs
		_, err := inputs.Load(dir)
		rig.Must(t, err)
		rig.Write(t, dir, step.file, step.content)
		if inputs.Changed() != step.changed {
			t.Errorf("writing %s: changed should be %v", step.file, step.changed)
		}
	}
}

func TestTheExamplesLoad(t *testing.T) {
	if brokers, err := new(Inputs).Load(filepath.Join(rig.Root(), "examples", "brokers")); err != nil || len(brokers) != 2 {
		t.Errorf("%d brokers, %v", len(brokers), err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(minimal + "parameters:\n  rules:\n    - &r {service: a*, keep: ['a[].b']}\n    - *r\nretry: {window: 1s}\n")
	path := filepath.Join(f.TempDir(), "b.yaml")
	f.Fuzz(func(t *testing.T, content string) {
		if strings.Contains(content, "_file") { // The fuzzer is not to pick files to read.
			return
		}
		rig.Must(t, os.WriteFile(path, []byte(content), 0o600))
		if brokers, err := new(Inputs).Load(path); (err == nil) != (len(brokers) == 1 && brokers[0].URL != nil) {
			t.Fatalf("%d brokers, %v", len(brokers), err)
		}
	})
}
