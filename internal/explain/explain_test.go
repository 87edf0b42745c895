package explain

import (
	"fmt"
	"strings"
	"testing"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

const create = `"create": {"parameters": {"properties": {"region": {}, "size": {}, "labels": {}, "disk": {"properties": {"type": {}, "gb": {}}}}}}`

const (
	closed = `"update": {"parameters": {"additionalProperties": false, "properties": {"size": {"type": "integer"},
		"labels": {"additionalProperties": {"type": "string"}}, "disk": {"additionalProperties": false, "properties": {"gb": {}}}}}}`
	open = `"update": {"parameters": {"properties": {"size": {}}}}`
	none = `"update": {"parameters": null}`
)

func TestExplain(t *testing.T) {
	for name, c := range map[string]struct {
		update, before, after string
		unknown               []string
		rejection             string
		ok                    bool
		actions, doubt, note  string
	}{
		"outright and unchanged": {update: closed, before: `{"region":"a"}`, after: `{"region":"a","size":2}`, ok: true, actions: "strip region, forward size"},
		"outright and changed":   {update: closed, before: `{"region":"a"}`, after: `{"region":"b"}`, actions: "refuse region"},
		"an inner member goes in the second try": {
			update: closed, before: `{"disk":{"type":"ssd","gb":1}}`, after: `{"disk":{"type":"ssd","gb":2}}`, ok: true,
			actions: "forward disk, strip disk.type", note: "second try, once the broker has rejected the first: disk.type",
		},
		"an omitted value is forwarded": {update: open, before: `{"region":"a"}`, after: `{"region":"a","size":2}`, ok: true, actions: "forward region, forward size"},
		"an omitted value has changed": {
			update: open, before: `{"region":"a"}`, after: `{"region":"b"}`, ok: true, actions: "forward region", doubt: "may reject or ignore a new value of: region",
		},
		"a lower number": {update: closed, before: `{"size":2}`, after: `{"size":1}`, ok: true, actions: "forward size", doubt: "lowers: size"},
		"no schema":      {update: none, before: `{"region":"a"}`, after: `{"region":"a","size":2}`, ok: true, actions: "forward region, forward size", doubt: "only the broker"},
		"no schema, and a rejection": {
			update: none, before: `{"region":"a"}`, after: `{"region":"a"}`, rejection: "unknown key: region", ok: true, actions: "strip region",
		},
		"an earlier value from a Secret": {
			update: closed, before: `{"region":"?"}`, unknown: []string{"region"}, after: `{"region":"a"}`, ok: true,
			actions: "forward region", doubt: "does not show the earlier value",
		},
		"a key inside a value is not shown": {update: closed, before: `{}`, after: `{"labels":{"hunter2":1},"disk":{"hunter2":1}}`, note: "labels *: Invalid type"},
	} {
		t.Run(name, func(t *testing.T) {
			catalog, err := schema.Parse(fmt.Appendf(nil, `{"services":[{"id":"s","plans":[{"id":"p","schemas":{"service_instance":{%s,%s}}}]}]}`, create, c.update))
			if err != nil {
				t.Fatal(err)
			}
			broker := Broker{Catalog: catalog, Policy: new(filter.DefaultPolicy())}
			edit := Edit{Before: record.Claim{Parameters: []byte(c.before), Unknown: c.unknown, Complete: true}, Parameters: []byte(c.after)}
			report, err := broker.Explain(edit)
			if c.rejection != "" {
				report, err = broker.ExplainAfter(edit, &osb.Answer{Status: 400, Body: fmt.Appendf(nil, `{"description":%q}`, c.rejection)})
			}
			if err != nil {
				t.Fatal(err)
			}
			var actions []string
			for _, f := range report.Parameters {
				actions = append(actions, string(f.Action)+" "+f.Path)
			}
			if report.OK != c.ok || (c.actions != "" && strings.Join(actions, ", ") != c.actions) {
				t.Errorf("got %v with %v, want %v with %s", report.OK, actions, c.ok, c.actions)
			}
			if doubts := strings.Join(report.Doubts, " "); !strings.Contains(doubts, c.doubt) || (c.doubt == "" && doubts != "") {
				t.Errorf("the doubts are %q, want %q", doubts, c.doubt)
			}
			if text := fmt.Sprint(report); !strings.Contains(text, c.note) || strings.Contains(text, "hunter2") {
				t.Errorf("want %q and no value in %s", c.note, text)
			}
		})
	}
}
