package config

import (
	"errors"
	"os"
	"path/filepath"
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
		} else if b := brokers[0]; b.URL.String() != "https://broker.example/base" || b.Mount != "/azure" || *b.RetryWindow != 10*time.Second ||
			b.Clients[0] != (Secret{"007", "secret "}) || !b.Policy.FillPlan {
			t.Errorf("%s: %+v", name, b)
		}
	}
}

func TestEachProblemNamesItsCauseAndLine(t *testing.T) {
	const client = "auth:\n  clients: [{token_file: token}]\n"
	for content, want := range map[string]string{
		"":                                                 "1: the file is empty",
		"- a":                                              "1: expected keys and values",
		"name: a":                                          "1: url: is required",
		"name: a b\nurl: http://b":                         "1: name: use up to 63",
		"name: a\nurl: broker:8080":                        "2: url: not an http or https URL",
		"name: a\nurl: http://u:hunter2@b":                 "2: url: the URL must not hold credentials",
		minimal + "retry:\n\twindow: 1s":                   "4: the line is indented with a tab",
		minimal + "name: again":                            "3: name: duplicate key; it is already set on line 1",
		minimal + "retry: {window: 30}":                    `3: retry.window: "30" is not a duration`,
		minimal + "# c\r\nretry: {windw: 30s}":             `4: retry.windw: unknown key; did you mean "window"?`,
		minimal + "fillPlanID: true":                       `3: fillPlanID: unknown key; did you mean "fill_plan_id"?`,
		minimal + "mode: observ":                           `3: mode: "observ" is not one of enforce, observe; did you mean "observe"?`,
		minimal + "fill_plan_id: maybe":                    `3: fill_plan_id: "maybe" is not true or false`,
		minimal + "mount: /a/../b":                         "3: mount: use a path such as",
		minimal + "mode: [a":                               "3: not valid YAML",
		minimal + "---\n" + minimal:                        "4: a second YAML document",
		minimal + "tls: {ca_file: token}":                  "3: tls.ca_file: holds no PEM certificate",
		minimal + "tls: {cert_file: token}":                "3: tls.cert_file: cert_file and key_file go together",
		minimal + "parameters:\n  rules:\n    - plan: *\n": "quote",
		minimal + "parameters:\n  rules:\n    - keep: region\n":               "5: parameters.rules[0].keep: expected a list",
		minimal + "parameters:\n  rules:\n    - keep: [a..b]\n":               `5: parameters.rules[0].keep[0]: "a..b": write a path as`,
		minimal + "parameters:\n  rules:\n    - service: \"[\"\n":             "5: parameters.rules[0].service: \"[\" is not a valid glob",
		minimal + "auth:\n  broker: {token_file: token}":                      "3: auth.clients: is required with auth.broker",
		minimal + client + "  broker: {username: u, password_file: missing}":  "5: auth.broker.password_file: open missing: no such file",
		minimal + client + "  broker: {username: u, password: hunter2}":       `5: auth.broker.password: unknown key; did you mean "password_file"?`,
		minimal + client + "  broker: {username: u, token_file: token}":       "5: auth.broker: give either username and password_file, or token_file",
		minimal + client + "  broker: {token_env: OSB_PROXY_TEST_UNSET}":      "5: auth.broker.token_env: the secret is empty or not set",
		minimal + client + "  broker: {oauth2: {token_url: 'http://issuer'}}": "5: auth.broker.oauth2.client_id: is required",
		minimal + "auth:\n  clients: []":                                      "4: auth.clients: lists nobody",
	} {
		if _, got := load(t, map[string]string{"b.yaml": content, "token": "hunter2"}); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q:\n got %s\nwant %s", content, got, want)
		}
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	_, got := load(t, map[string]string{"a.yaml": minimal + "mod: x\nretry: {window: x}\n", "b.yaml": minimal})
	for _, want := range []string{"a.yaml:3: mod", "a.yaml:4: retry.window", `b.yaml:1: name: "azure" is also used by a.yaml`, `b.yaml:1: mount: "/" is also used`} {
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
		if rig.Write(t, dir, step.file, step.content); inputs.Changed() != step.changed {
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
