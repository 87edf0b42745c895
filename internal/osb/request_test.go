package osb

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/test/gen"
)

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func TestParseRequestTurnsDown(t *testing.T) {
	for body, opaque := range map[string]bool{
		``: true, `[]`: true, `null`: true, `{"a":`: true, `{} {}`: true, "\ufeff{}": true, `{"a":1,}`: true, `{"a" 1}`: true, `{,"a":1}`: true,
		`{"plan_id":"a","plan_id":"b"}`:                         true,
		`{"parameters":{"c":1,"\u0063":2}}`:                     true,
		"{\"parameters\":{\"\xff\":1}}":                         true,
		`{"parameters":{` + repeated(1025, `"k%d":0`) + `}}`:    true,
		`{"parameters":{"` + strings.Repeat("k", 257) + `":0}}`: true,
		`{"PARAMETERS":{}}`:                                     true,
		`{"parameterſ":{}}`:                                     true,
		`{"previous_values":{"Plan_ID":"a"}}`:                   true,
		`{"parameters":[1]}`:                                    true,
		`{"plan_id":7}`:                                         true,
		`{"plan_id":nul}`:                                       true,
		`{"parameters":{"a":` + strings.Repeat("[", 100_000):    true,
		`{"parameters":{` + repeated(1024, `"k%d":0`) + `}}`:    false,
		`{"a":{"b\\":"\\","a":{"a":"\":"}},"b":{"a":1}}`:        false,
		`{"Extension":1,"parameters":{"a":1,"A":2}}`:            false,
		` {"parameters":null,"plan_id":null} `:                  false,
		`{"context":` + nested(20_000) + `}`:                    false,
	} {
		if _, err := ParseRequest([]byte(body)); errors.Is(err, ErrOpaque) != opaque {
			t.Errorf("%.60s: got %v", body, err)
		}
	}
}

func TestCheck(t *testing.T) {
	for value, want := range map[string]error{
		`"a"`: nil, `"a`: ErrOpaque, `01`: ErrOpaque, `[1,]`: ErrOpaque, `{"b":[{"c":1,"\u0063":2}]}`: ErrOpaque,
		nested(126): nil, nested(127): ErrTooDeep,
		`["` + strings.Repeat(`[\"`, 200) + `"]`:   nil,
		`["]]]]]]]]]]]]]]",` + nested(126) + `]`:   ErrTooDeep,
		`[[` + strings.Repeat("{},", 200) + `{}]]`: nil,
	} {
		if err := Check([]byte(value)); !errors.Is(err, want) {
			t.Errorf("%.60s: got %v, want %v", value, err, want)
		}
	}
}

func TestContext(t *testing.T) {
	for context, want := range map[string]Context{
		`{"instance_name":"db","platform":"kubernetes","namespace":"shop"}`:                              {Kubernetes, "shop/db"},
		`{"platform":"cloudfoundry","organization_name":"o","space_name":"s","instance_name":"d\u00e9"}`: {CloudFoundry, "o/s/dé"},
		`{"platform":7,"namespace":"shop"}`:                                                              {}, `[1]`: {},
	} {
		if r, _ := ParseRequest([]byte(`{"context":` + context + `}`)); r.Context() != want {
			t.Errorf("%s: got %v", context, r.Context())
		}
	}
}

func edited(r *Request, mask uint8, to Envelope) []byte {
	var edits Edits
	edits.Remove(r.Parameters, func(i int) bool { return mask>>(i%8)&1 == 1 })
	edits.EditEnvelope(r, to)
	return edits.Apply(r.Body)
}

func TestEditsKeepEveryOtherByte(t *testing.T) {
	const three = `{ "parameters": { "a" : 1.0 ,` + "\n" + `"b":"\u00e9", "c":1e3 } }`
	both := Envelope{PlanID: "p", PreviousPlanID: "p"}
	for _, c := range []struct {
		body string
		mask uint8
		to   Envelope
		want string
	}{
		{three, 0b001, Envelope{}, `{ "parameters": { "b":"\u00e9", "c":1e3 } }`},
		{three, 0b010, Envelope{}, `{ "parameters": { "a" : 1.0 ,` + "\n" + `"c":1e3 } }`},
		{three, 0b110, Envelope{}, `{ "parameters": { "a" : 1.0 } }`},
		{three, 0b111, Envelope{}, `{ "parameters": {  } }`},
		{`{}`, 0, both, `{"plan_id":"p","previous_values":{"plan_id":"p"}}`},
		{`{"plan_id":"","previous_values":null}`, 0, both, `{"plan_id":"p","previous_values":{"plan_id":"p"}}`},
		{`{"previous_values":{"service_id":"s"}}`, 0, both, `{"previous_values":{"service_id":"s","plan_id":"p"},"plan_id":"p"}`},
		{`{"x":1,"parameters":{"a":1}}`, 1, Envelope{PlanID: `"`}, `{"x":1,"parameters":{},"plan_id":"\""}`},
	} {
		r, err := ParseRequest([]byte(c.body))
		if err != nil {
			t.Fatal(err)
		}
		if got := string(edited(r, c.mask, c.to)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.body, got, c.want)
		}
	}
}

// FuzzEdit compares editing bytes with editing the tree that the standard library decodes.
func FuzzEdit(f *testing.F) {
	f.Add(`{"service_id":"s", "parameters":{"a":1 , "b":{"c":[1,2]},"d":"\""},"previous_values":{}}`, uint8(5), uint8(6))
	f.Add(` {"parameters":{"a":1},"plan_id":null,"previous_values":null} `, uint8(1), uint8(7))
	f.Fuzz(func(t *testing.T, body string, mask, envelope uint8) {
		r, err := ParseRequest([]byte(body))
		if err != nil || !json.Valid([]byte(body)) {
			return
		}
		want, ok := gen.Decode([]byte(body)).(gen.Object)
		if !ok {
			t.Fatal("accepted what is not a JSON object")
		}
		parameters, _ := want["parameters"].(gen.Object)
		for i, p := range r.Parameters {
			if !reflect.DeepEqual(gen.Decode(p.Raw), parameters[p.Name]) {
				t.Fatalf("misread %q", p.Name)
			}
			if mask>>(i%8)&1 == 1 {
				delete(parameters, p.Name)
			}
		}
		var to Envelope
		if envelope&2 != 0 {
			to.PlanID, want["plan_id"] = "p", "p"
		}
		if envelope&4 != 0 {
			previous, _ := want["previous_values"].(gen.Object)
			if previous == nil {
				previous = gen.Object{}
			}
			to.PreviousPlanID, previous["plan_id"], want["previous_values"] = "q", "q", previous
		}
		if got := edited(r, mask, to); !reflect.DeepEqual(gen.Decode(got), any(want)) {
			t.Fatalf("got %s, want %s", got, gen.Text(want))
		}
	})
}

func TestWithAdvice(t *testing.T) {
	for body, want := range map[string]string{
		`{}`:                                  `{"description":"Go \"back\"."}`,
		`{ "description":"n\u006f", "x":1.0}`: `{ "description":"n\u006f. Go \"back\".", "x":1.0}`,
		`{"description":"No."}`:               `{"description":"No. Go \"back\"."}`,
		`{"description":null}`:                `{"description":"Go \"back\"."}`,
		`{"description":7}`:                   `{"description":7}`,
		``:                                    `{"description":"Go \"back\"."}`,
		`<html>`:                              `<html>`,
		`[]`:                                  `[]`,
	} {
		if got := (&Answer{Body: []byte(body)}).WithAdvice("", `Go "back".`).Body; string(got) != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestDecodeStopsAtTheLimit(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(make([]byte, 1000))
	_ = w.Close()
	answer := Answer{Header: http.Header{"Content-Encoding": {"gzip"}}, Body: zipped.Bytes()}
	if plain, err := answer.Decode(1000); err != nil || len(plain) != 1000 {
		t.Errorf("at the limit: %d bytes, %v", len(plain), err)
	}
	if _, err := answer.Decode(999); err == nil {
		t.Error("past the limit: no error")
	}
}

func TestOriginatingUser(t *testing.T) {
	for claims, want := range map[string]string{`{"username":"ci","uid":"1","extra":{}}`: "ci", `{"user_id":"42"}`: "42", `[]`: ""} {
		if user := OriginatingUser("kubernetes " + base64.StdEncoding.EncodeToString([]byte(claims))); user != want {
			t.Errorf("%s: got %q", claims, user)
		}
	}
}

// FuzzChildren checks the scanner, and the verdict on nesting, against the strict decoder.
func FuzzChildren(f *testing.F) {
	f.Add([]byte(`{"a":[{"b\\":1,"\u0062":"\":"}],"c":{"a":{}} , "d" : -1.0e3 }`))
	f.Add([]byte(`["` + strings.Repeat(`\\\"]`, 40) + `",true]`))
	f.Add([]byte(nested(MaxDepth)))
	f.Add([]byte(nested(MaxDepth + 1)))
	f.Fuzz(func(t *testing.T, doc []byte) {
		depth := 0
		for dec := jsontext.NewDecoder(bytes.NewBuffer(doc)); dec.PeekKind() != 0; depth = max(depth, dec.StackDepth()) {
			if _, err := dec.ReadToken(); err != nil {
				break
			}
		}
		root, err := Document(doc)
		if (err == nil) != (jsontext.Value(doc).IsValid() && depth <= MaxDepth) {
			t.Fatalf("at depth %d: %v", depth, err)
		}
		if !root.IsContainer() {
			return
		}
		children, ok := root.ChildrenUpTo(len(doc))
		dec := jsontext.NewDecoder(bytes.NewBuffer(doc))
		_, _ = dec.ReadToken()
		for _, child := range children {
			if root.IsObject() {
				name, _ := dec.ReadToken()
				ok = ok && name.String() == child.Name
			}
			value, _ := dec.ReadValue()
			ok = ok && bytes.Equal(value, child.Raw) && int64(child.end) == dec.InputOffset()
		}
		if end := dec.PeekKind(); !ok || (end != '}' && end != ']') {
			t.Fatalf("misread as %v", children)
		}
	})
}
