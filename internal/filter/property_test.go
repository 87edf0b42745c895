package filter

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/test/gen"
)

var pathPart = regexp.MustCompile(`\[\d+\]|[^.\[]+`)

// follow returns the object that holds the member at path, and the member's name.
func follow(root any, path string) (gen.Object, string) {
	steps := pathPart.FindAllString(path, -1)
	for _, step := range steps[:len(steps)-1] {
		list, isList := root.([]any)
		if i, err := strconv.Atoi(strings.Trim(step, "[]")); err == nil && isList && i < len(list) {
			root = list[i]
		} else {
			object, _ := root.(gen.Object)
			root = object[step]
		}
	}
	object, _ := root.(gen.Object)
	return object, steps[len(steps)-1]
}

func isSubsequence(part, whole string) bool {
	for i := range len(whole) {
		if part != "" && part[0] == whole[i] {
			part = part[1:]
		}
	}
	return part == ""
}

// mutate returns parameters that are mostly the same.
func mutate(t *rapid.T, value any, depth int) any {
	object, isObject := value.(gen.Object)
	switch {
	case rapid.IntRange(0, 9).Draw(t, "replace") == 0 && depth > 0:
		return gen.Value(t, 1)
	case !isObject:
		return value
	}
	next := gen.Object{}
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if rapid.IntRange(0, 9).Draw(t, "drop") > 0 {
			next[name] = mutate(t, object[name], depth+1)
		}
	}
	return next
}

func TestProperties(t *testing.T) {
	const filled = `,"plan_id":"p1","previous_values":{"plan_id":"p1"}`
	outcomes := map[Outcome]int{}
	gen.Check(t, func(rt *rapid.T) {
		provisioned := gen.Members(rt, 3)
		i := provision(t, gen.Catalog(gen.Pick(rt, "", gen.Text(gen.Schema(rt))), gen.Text(gen.Schema(rt))), DefaultPolicy(), gen.Spell(rt, provisioned))
		hasRecord := rapid.IntRange(0, 3).Draw(rt, "recorded") > 0
		if !hasRecord {
			i.Known = record.State{Plan: "p1"}
		}
		if rapid.Bool().Draw(rt, "rejected") {
			i.Rejection = new(Rejection)
		}
		known := i.Known
		body := gen.Spell(rt, gen.Object{"service_id": "s", "parameters": mutate(rt, provisioned, 0), "context": gen.Value(rt, 2)})
		d, sent := i.send(body)
		outcomes[d.Outcome]++
		// A key that no schema names is shown as *, and cannot be followed.
		if d.Outcome == Refused || strings.Contains(strings.Join(d.Paths(Strip), ""), "*") {
			return
		}

		want, _ := gen.Decode([]byte(body)).(gen.Object)
		parameters, _ := want["parameters"].(gen.Object)
		for _, path := range d.Paths(Strip) {
			holder, name := follow(parameters, path)
			earlier, _ := follow(provisioned, path)
			if was, had := earlier[name]; !hasRecord || !had || gen.Text(was) != gen.Text(holder[name]) {
				rt.Fatalf("a change to %s was dropped", path)
			}
			delete(holder, name)
		}
		want["plan_id"], want["previous_values"] = "p1", gen.Object{"plan_id": "p1"}
		if !reflect.DeepEqual(gen.Decode([]byte(sent)), any(want)) {
			rt.Fatalf("the output is not the input minus %q plus the plan:\n%s\n%s", d.Paths(Strip), body, sent)
		}
		if !strings.Contains(sent, filled) || !isSubsequence(strings.Replace(sent, filled, "", 1), body) {
			rt.Fatalf("other bytes changed:\n%s\n%s", body, sent)
		}
		if len(d.Paths(Strip)) == 0 && strings.Replace(sent, filled, "", 1) != body {
			rt.Fatalf("bytes went missing:\n%s\n%s", body, sent)
		}

		i.Known = known
		if again, twice := i.send(sent); twice != sent || again.Outcome != Untouched {
			rt.Fatalf("filtering twice differs:\n%s\n%s", sent, twice)
		}
	})
	if outcomes[Stripped] < 50 || outcomes[Refused] < 20 || outcomes[Filled] < 50 {
		t.Errorf("too few telling cases: %v", outcomes)
	}
}

// A body that a strict parser rejects must not become one that it accepts.
func TestInvalidBodiesStayInvalid(t *testing.T) {
	edited := 0
	gen.Check(t, func(rt *rapid.T) {
		provisioned := gen.Members(rt, 3)
		i := provision(t, gen.Catalog("", gen.Text(gen.Schema(rt))), DefaultPolicy(), gen.Spell(rt, provisioned))
		i.Rejection = &Rejection{Unnamed: true}
		body := gen.Spell(rt, gen.Object{"service_id": "s", "parameters": provisioned, "context": gen.Value(rt, 2)})
		at := rapid.IntRange(0, len(body)-1).Draw(rt, "at")
		body = body[:at] + gen.Pick(rt, "", ",", `"`, "[", "]", "{", "}", `\`, ":", "x", "\xff") + body[at+gen.Pick(rt, 0, 1):]
		if checkStaysInvalid(rt, i.Input, []byte(body)) {
			edited++
		}
	})
	if edited < 50 {
		t.Errorf("only %d invalid bodies were edited", edited)
	}
}

func FuzzInvalidBodiesStayInvalid(f *testing.F) {
	const provisioned = `{"f":[1,{"a":"\""}],"o":{"x":1,"y":2},"u":1}`
	f.Add([]byte(`{"service_id":"s","parameters":` + provisioned + `,"context":[}}`))
	f.Add([]byte(`{"service_id":"s","plan_id":null,"previous_values":{},"parameters":{"u":[1,,"]"],"o":{"y":2}}}`))
	i := provision(f, gen.Catalog(create, closed), Policy{FillPlan: true, OnChanged: Strip, OnUnverified: Strip}, provisioned)
	i.Rejection = new(Rejection)
	f.Fuzz(func(t *testing.T, body []byte) { checkStaysInvalid(t, i.Input, body) })
}

// checkStaysInvalid reports whether body is invalid and yet was edited.
func checkStaysInvalid(t interface{ Fatalf(string, ...any) }, in Input, body []byte) bool {
	var err error
	in.Request, err = osb.ParseRequest(body)
	if err != nil {
		return false
	}
	d := Decide(in)
	sent := d.Edits.Apply(body)
	if json.Valid(body) != json.Valid(sent) || jsontext.Value(body).IsValid() != jsontext.Value(sent).IsValid() {
		t.Fatalf("the edits changed whether it is valid:\n%s\n%s", body, sent)
	}
	return len(d.Edits) > 0 && !json.Valid(body)
}
