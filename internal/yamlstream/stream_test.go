package yamlstream

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	kubectl "sigs.k8s.io/yaml"

	"osb-proxy/internal/record"
)

func convertAll(text string) (values []byte, runs int, err error) {
	err = ToJSON(strings.NewReader(text), func(run []byte) error {
		values = append(values, run...)
		runs++
		return nil
	})
	return values, runs, err
}

func TestItReadsAsKubectlDoes(t *testing.T) {
	for _, text := range []string{
		"a: [yes, No, on, y, 'yes', \"off\", !!str no, true, ~, null, '', 1.2.3]",
		"a: [010, 0x1f, 0b11, 1_000, 1e3, 1.50, -0.5, +7, 12:30, 9007199254740993, '7']",
		"a: [2027-01-02, 2027-01-02T08:47:31Z, !!binary aGk=, <redacted>, <<]",
		"{1: a, on: b, 2.5: c, 0x10: d, '': e}",
		"a: 1\nb: 2\na: 3",
		"base: &b {x: 1, z: 2}\nmore: &m {x: 5, w: 6}\none: {<<: *b, x: 3}\ntwo: {<<: [*b, *m]}\nthree: {x: 0, <<: *b}\nlist: [*b]",
		"text: |\n  one\r\n  two\r\nfolded: >-\n  a\n  b\nescaped: \"\\u00e9\\t\"\nempty:\nnone: {}\n",
	} {
		want, err := kubectl.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got, _, err := convertAll(text); err != nil || !record.SameJSON(got, want) {
			t.Errorf("%q: got %s, %v; kubectl reads %s", text, got, err, want)
		}
	}
}

func repeat(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestLongInputIsCutWithoutLoss(t *testing.T) {
	const n = 12_000
	item := "- number: %d\n  note: |\n    - not an item\n    ---\n# A comment.\n  items:\n  - inner\n"
	for name, text := range map[string]string{
		"a list":           "apiVersion: v1\nitems:\n" + repeat(n, item) + "kind: List\nother:\n- number: -1\n",
		"an indented list": "kind: Other\n---\nkind: List\r\nitems:\r\n\r\n" + repeat(n, "  "+strings.ReplaceAll(item, "\n", "\n  ")+"\n"),
		"documents":        repeat(n, "---\nkind: List\nitems:\n"+item),
	} {
		values, runs, err := convertAll(text)
		if err != nil || runs < 3 {
			t.Fatalf("%s: %d runs, %v", name, runs, err)
		}
		next := 0
		for dec := jsontext.NewDecoder(bytes.NewReader(values)); dec.PeekKind() != 0; {
			var list struct {
				Kind  string `json:"kind"`
				Items []struct {
					Number int    `json:"number"`
					Note   string `json:"note"`
				} `json:"items"`
			}
			if err := json.UnmarshalDecode(dec, &list); err != nil || list.Kind == "" {
				t.Fatalf("%s: kind %q, %v", name, list.Kind, err)
			}
			for _, got := range list.Items {
				if got.Number != next || got.Note != "- not an item\n---\n" {
					t.Fatalf("%s: item %d is %+v", name, next, got)
				}
				next++
			}
		}
		if next != n {
			t.Errorf("%s: %d items, want %d", name, next, n)
		}
	}
}

func TestBadInputIsNamedAndNeverQuoted(t *testing.T) {
	laughs := "a0: &a0 {k: SECRET}\n"
	merges := laughs
	for i := range 40 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	aliases := "\nt: [" + strings.Repeat("*s,", 3000) + "]"
	for _, c := range []struct{ text, want string }{
		{"s: &s " + strings.Repeat("SECRET", 20_000) + aliases, "aliases expand"},
		{"s: &s !!binary " + strings.Repeat("aGkh", 25_000) + aliases, "aliases expand"},
		{laughs, "aliases expand"},
		{merges, "aliases expand"},
		{"a: &a [*a]", "nests more than"},
		{"a: &a {<<: *a}", "nests more than"},
		{"a: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nests more than"},
		{"a: " + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000), "depth"},
		{"a: " + strings.Repeat("SECRET", 1<<20), "line 1: one YAML object is larger"},
		{repeat(500_000, "k%d: SECRET\n"), "larger than 4 MiB"},
		{"password: *SECRET", "put quotes around"},
		{"password: !!int SECRET", "line 1: the value does not fit"},
		{"password: !SECRET!x y", "undefined tag handle"},
		{"password: {{ SECRET }}", "template"},
		{"password: \"SECRET", "cut short"},
		{"a: 1\nb: .nan", "line 2: JSON cannot hold"},
		{"apiVersion: v1\nitems:\n" + repeat(50_000, "- number: %d\n") + "- a: SECRET: b\n", "line 50003: mapping values"},
	} {
		_, _, err := convertAll(c.text)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.50q: got %v, want %q", c.text, err, c.want)
		}
	}
}
