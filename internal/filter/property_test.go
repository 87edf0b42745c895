package filter

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"osb-proxy/internal/record"
	"osb-proxy/test/gen"
)

var pathStep = regexp.MustCompile(`\[\d+\]|[^.\[]+`)

// follow returns the object that holds the member at path, and the member's name.
func follow(root any, path string) (gen.Object, string) {
	steps := pathStep.FindAllString(path, -1)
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
		known := i.Known
		body := gen.Spell(rt, gen.Object{"service_id": "s", "parameters": mutate(rt, provisioned, 0), "context": gen.Value(rt, 2)})
		d, sent := i.send(body)
		if outcomes[d.Outcome]++; d.Outcome == Refused {
			return
		}

		want, _ := gen.Decode([]byte(body)).(gen.Object)
		parameters, _ := want["parameters"].(gen.Object)
		for _, path := range d.Paths(Strip) {
			holder, name := follow(parameters, path)
			earlier, _ := follow(provisioned, path)
			if was, had := earlier[name]; hasRecord && (!had || gen.Text(was) != gen.Text(holder[name])) {
				rt.Fatalf("a change to %s was dropped", path)
			}
			if delete(holder, name); len(parameters) == 0 {
				delete(want, "parameters")
			}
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
