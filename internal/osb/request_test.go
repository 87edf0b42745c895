package osb

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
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
	for body, want := range map[string]error{
		``: ErrOpaque, `[]`: ErrOpaque, `null`: ErrOpaque, `{"a":`: ErrOpaque, `{} {}`: ErrOpaque, "\ufeff{}": ErrOpaque,
		`{"plan_id":"a","plan_id":"b"}`:                      ErrOpaque,
		`{"parameters":{"a":{"b":[{"c":1,"\u0063":2}]}}}`:    ErrOpaque,
		`{"a":{` + repeated(100, `"k%d":0`) + `}}`:           nil,
		`{"a":{` + repeated(100, `"k%d":0`) + `,"k7":0}}`:    ErrOpaque,
		`{"a":{"b\\":"\\","a":{"a":"\":"}},"b":{"a":1}}`:     nil,
		`{"PARAMETERS":{}}`:                                  ErrOpaque,
		`{"parameterſ":{}}`:                                  ErrOpaque,
		`{"x":1,"X":2}`:                                      ErrOpaque,
		`{"previous_values":{"Plan_ID":"a"}}`:                ErrOpaque,
		`{"parameters":[1]}`:                                 ErrOpaque,
		`{"plan_id":7}`:                                      ErrOpaque,
		`{"Extension":1,"parameters":{"a":1,"A":2}}`:         nil,
		`{"parameters":null,"plan_id":null}`:                 nil,
		`{"parameters":{"a":` + nested(126) + `}}`:           nil,
		`{"parameters":{"a":` + nested(127) + `}}`:           ErrTooDeep,
		`{"context":` + nested(20_000) + `}`:                 ErrTooDeep,
		`{"a":"` + strings.Repeat(`[\"`, 200) + `"}`:         nil,
		`{"a":[[["` + strings.Repeat(`[\"`, 200) + `"]]]}`:   nil,
		`{"a":[[["]]]]]]]]]]]]]]",` + nested(125) + `]]]}`:   ErrTooDeep,
		`{"a":[[[` + strings.Repeat("{},", 200) + `{}]]]}`:   nil,
		`{"parameters":{"a":` + strings.Repeat("[", 100_000): ErrTooDeep,
	} {
		if _, err := ParseRequest([]byte(body)); !errors.Is(err, want) {
			t.Errorf("%.60s: got %v, want %v", body, err, want)
		}
	}
}

func edited(r *Request, mask uint8, to Envelope) []byte {
	var edits Edits
	if !to.DropParameters {
		edits.Remove(r.Parameters, func(i int) bool { return mask>>(i%8)&1 == 1 })
	}
	edits.EditEnvelope(r, to)
	return edits.Apply(nil, r.Body)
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
		{three, 0, Envelope{DropParameters: true, PlanID: "p"}, `{ "plan_id":"p" }`},
		{`{}`, 0, both, `{"plan_id":"p","previous_values":{"plan_id":"p"}}`},
		{`{"plan_id":"","previous_values":null}`, 0, both, `{"plan_id":"p","previous_values":{"plan_id":"p"}}`},
		{`{"previous_values":{"service_id":"s"}}`, 0, both, `{"previous_values":{"service_id":"s","plan_id":"p"},"plan_id":"p"}`},
		{`{"x":1,"parameters":{"a":1}}`, 0, Envelope{DropParameters: true, PlanID: `"`}, `{"x":1,"plan_id":"\""}`},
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
		if err != nil {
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
		to := Envelope{DropParameters: envelope&1 != 0}
		if to.DropParameters {
			delete(want, "parameters")
		}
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

func TestAddAdvice(t *testing.T) {
	for body, want := range map[string]string{
		`{}`:                                  `{"description":"Go \"back\"."}`,
		`{ "description":"n\u006f", "x":1.0}`: `{ "description":"n\u006f. Go \"back\".", "x":1.0}`,
		`{"description":"No."}`:               `{"description":"No. Go \"back\"."}`,
		`{"description":null}`:                `{"description":"Go \"back\"."}`,
		`{"description":7}`:                   ``,
		`<html>`:                              ``,
		`[]`:                                  ``,
	} {
		if got, _ := AddAdvice([]byte(body), `Go "back".`); string(got) != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestDecodeStopsAtTheLimit(t *testing.T) {
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(make([]byte, 1000))
	_ = w.Close()
	header := http.Header{"Content-Encoding": {"gzip"}}
	if plain, err := Decode(header, zipped.Bytes(), 1000); err != nil || len(plain) != 1000 {
		t.Errorf("at the limit: %d bytes, %v", len(plain), err)
	}
	if _, err := Decode(header, zipped.Bytes(), 999); err == nil {
		t.Error("past the limit: no error")
	}
}

func TestOriginatingUser(t *testing.T) {
	for claims, want := range map[string]string{`{"username":"ci","uid":"1","extra":{}}`: "ci", `{"user_id":"42"}`: "42", `[]`: ""} {
		if platform, user := OriginatingUser("kubernetes " + base64.StdEncoding.EncodeToString([]byte(claims))); platform != "kubernetes" || user != want {
			t.Errorf("%s: got %q, %q", claims, platform, user)
		}
	}
}

// FuzzDocument checks the verdict on repeated keys and nesting against the decoder's own.
func FuzzDocument(f *testing.F) {
	f.Add([]byte(`{"a":[{"b\\":1,"\u0062":"\":"}],"c":{"a":{}}}`))
	f.Add([]byte(`{` + repeated(20, `"%d":[]`) + `}`))
	f.Add([]byte(nested(MaxDepth)))
	f.Add([]byte(nested(MaxDepth + 1)))
	f.Fuzz(func(t *testing.T, doc []byte) {
		depth := 0
		for dec := jsontext.NewDecoder(bytes.NewBuffer(doc)); dec.PeekKind() != 0; depth = max(depth, dec.StackDepth()) {
			if _, err := dec.ReadToken(); err != nil {
				break
			}
		}
		for _, m := range []mode{plain, wide} {
			if _, err := scanIn(m, doc, (*scanner).whole); (err == nil) != (jsontext.Value(doc).IsValid() && depth <= MaxDepth) {
				t.Fatalf("in mode %d, at depth %d: %v", m, depth, err)
			}
		}
	})
}
