package filter

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
	"osb-proxy/test/gen"
	"osb-proxy/test/rig"
)

var fingerprinter = record.NewKey([]byte("a key for tests")).For("db")

// instance follows one instance through a series of updates that the broker accepts.
type instance struct {
	t testing.TB
	Input
}

func parse(t testing.TB, body string) *osb.Request {
	t.Helper()
	r, err := osb.ParseRequest([]byte(body))
	rig.Must(t, err)
	return r
}

// provision returns an instance on plan p1. If parameters is "", it has no record but its plan.
func provision(t testing.TB, catalogJSON []byte, policy Policy, parameters string) *instance {
	t.Helper()
	catalog, err := schema.Parse(catalogJSON)
	rig.Must(t, err)
	i := &instance{t, Input{Catalog: catalog, Policy: &policy, Fingerprinter: fingerprinter, Evidence: Evidence{Known: record.State{Plan: "p1"}}}}
	if parameters != "" {
		i.Known = Provisioned(parse(t, `{"service_id":"s","plan_id":"p1","parameters":`+parameters+`}`), catalog, &policy, fingerprinter)
	}
	return i
}

func (i *instance) send(body string) (Decision, string) {
	i.Request = parse(i.t, body)
	d := Decide(i.Input)
	if d.Outcome != Refused {
		i.Known = i.Known.Apply(d.Effect)
	}
	return d, string(d.Edits.Apply(i.Request.Body))
}

// update returns the findings, and the parameters that reach the broker.
func (i *instance) update(plan, parameters string) string {
	d, sent := i.send(`{"service_id":"s","plan_id":"` + cmp.Or(plan, "p1") + `","parameters":` + parameters + `}`)
	var parts []string
	for _, f := range d.Findings {
		parts = append(parts, fmt.Sprintf("%s %s %s", f.Action, f.Change, f.Path))
	}
	if _, rest, found := strings.Cut(sent, `"parameters":`); found && d.Outcome != Refused {
		parts = append(parts, strings.TrimSuffix(rest, "}"))
	}
	return strings.Join(parts, "; ")
}

const (
	inner   = `{"properties":{"x":{}},"additionalProperties":false}`
	create  = `{"properties":{"f":{},"d":{"default":7},"u":{},"n":{},"o":{"properties":{"x":{},"y":{}}},"l":{"items":{"properties":{"x":{},"y":{}}}}}}`
	updates = `"properties":{"u":{},"n":{"enum":[1]},"o":` + inner + `,"l":{"items":` + inner + `}}`
	closed  = `{` + updates + `,"additionalProperties":false}`
	open    = `{` + updates + `}`
	lenient = `{"properties":{"f":{},"u":{}},"additionalProperties":false}`
)

func rule(provisionOnly, keep string) Policy {
	policy := DefaultPolicy()
	r := Rule{Service: "s-*", Plan: "p?"}
	for list, texts := range map[*[]Path]string{&r.ProvisionOnly: provisionOnly, &r.Keep: keep} {
		for text := range strings.FieldsSeq(texts) {
			path, _ := ParsePattern(text)
			*list = append(*list, path)
		}
	}
	policy.Rules = []Rule{r}
	return policy
}

// rejected, before the parameters of a step, says that the broker has turned the update down.
const rejected = "400 "

func TestUpdateTable(t *testing.T) {
	normal := DefaultPolicy()
	dropping := Policy{OnChanged: Strip, OnUnverified: Strip}
	assuming := Policy{OnChanged: Refuse, OnUnverified: Strip}
	cautious := Policy{OnChanged: Refuse, OnUnverified: Refuse}
	for _, c := range []struct {
		name, update string
		policy       Policy
		provisioned  string
		// steps alternates the parameters of an update with what becomes of them.
		steps []string
	}{
		{"outright", closed, normal, `{"f":1,"u":1}`, []string{
			`{"f":1.0,"u":2}`, `strip unchanged f; {"u":2}`,
			`{"f":2,"u":3}`, `refuse changed f`,
			`{"f":1}`, `strip unchanged f; {}`,
			`{}`, `{}`,
			`{"d":8,"f":null}`, `refuse added d; refuse changed f`,
			`{"typo":1,"f":1}`, `forward added typo; strip unchanged f; {"typo":1}`,
			`{"typo":2}`, `forward unverified typo; {"typo":2}`,
		}},
		{"a default proves nothing", closed, normal, `{}`, []string{rejected + `{"d":7,"u":4}`, `forward default d; {"d":7,"u":4}`}},
		{"known only to the record", closed, normal, `{"z":1}`, []string{`{"z":1,"u":1}`, `strip unchanged z; {"u":1}`, `{"z":2}`, `refuse changed z`}},
		{"no proof", closed, normal, ``, []string{rejected + `{"f":1,"u":1}`, `forward unverified f; {"f":1,"u":1}`}},
		{"on_unverified strip", closed, assuming, ``, []string{
			`{"f":1,"u":1}`, `strip unverified f; {"u":1}`,
			`{"f":2,"u":2}`, `refuse changed f`,
			`{"f":1,"d":1}`, `forward unchanged f; forward unverified d; {"f":1,"d":1}`,
		}},
		{"on_unverified strip is for outright values", open, assuming, ``, []string{rejected + `{"f":1,"u":1}`, `forward unverified f; {"f":1,"u":1}`}},
		{"on_unverified refuse", closed, cautious, ``, []string{`{"f":1,"u":1}`, `refuse unverified f`}},
		{"on_changed strip", closed, dropping, `{"f":1,"o":{"y":1}}`, []string{
			`{"f":2,"o":{"y":2}}`, `strip changed f; strip changed o.y; {"o":{}}`,
			`{"f":2,"o":{"y":2}}`, `strip changed f; strip changed o.y; {"o":{}}`,
			rejected + `{"f":1,"o":{"y":1}}`, `strip unchanged f; strip unchanged o.y; {"o":{}}`,
		}},
		{"omitted", open, normal, `{"f":1}`, []string{
			`{"f":1,"u":1}`, `forward unchanged f; {"f":1,"u":1}`,
			rejected + `{"f":1,"u":1}`, `strip unchanged f; {"u":1}`,
			rejected + `{"f":2}`, `forward changed f; {"f":2}`,
			rejected + `{"f":2}`, `strip unchanged f; {}`,
		}},
		{"narrowed", closed, normal, `{"n":2}`, []string{
			`{"n":2,"u":1}`, `forward unchanged n; {"n":2,"u":1}`,
			rejected + `{"n":2,"u":1}`, `strip unchanged n; {"u":1}`,
			rejected + `{"n":1}`, `{"n":1}`,
			`{"n":2}`, `{"n":2}`,
		}},
		{"narrowed and changed", closed, normal, `{"n":2}`, []string{rejected + `{"n":3}`, `forward changed n; {"n":3}`}},
		{"inner members", closed, normal, `{"o":{"x":1,"y":1}}`, []string{
			`{"o":{"x":2,"y":1}}`, `forward unchanged o.y; {"o":{"x":2,"y":1}}`,
			rejected + `{"o":{"x":3,"y":1}}`, `strip unchanged o.y; {"o":{"x":3}}`,
			`{"o":{"x":3,"y":2}}`, `refuse changed o.y`,
			rejected + `{"o":{"y":1,"secret":1}}`, `strip unchanged o.y; forward added o.*; {"o":{"secret":1}}`,
			`{"o":{"x":3}}`, `{"o":{"x":3}}`,
			rejected + `{"o":{"y":1}}`, `forward unverified o.y; {"o":{"y":1}}`,
		}},
		{"an item counts only whole", closed, normal, `{"l":[{"x":1,"y":1},{"y":2}]}`, []string{
			rejected + `{"l":[{"x":1,"y":1},{"y":2},{"x":3}]}`, `strip unchanged l[0].y; strip unchanged l[1].y; {"l":[{"x":1},{},{"x":3}]}`,
			rejected + `{"l":[{"x":2,"y":1},{"y":2}]}`, `forward unverified l[0].y; strip unchanged l[1].y; {"l":[{"x":2,"y":1},{}]}`,
			rejected + `{"l":[{"y":2}]}`, `forward unverified l[0].y; {"l":[{"y":2}]}`,
		}},
		{"what is not valid is the broker's to judge", closed, normal, `{"f":[1]}`, []string{`{"f":[1,],"u":[,]}`, `{"f":[1,],"u":[,]}`}},
		{"required", `{"required":["f"],"additionalProperties":false}`, normal, `{"f":1}`, []string{`{"f":1}`, `{"f":1}`}},
		{"no schema", ``, normal, `{"f":1}`, []string{rejected + `{"f":1}`, `{"f":1}`}},
		{"rules", ``, rule("f o.y l[].y", ""), `{"f":1,"o":{"y":1},"l":[{"y":1}]}`, []string{
			rejected + `{"f":1,"o":{"x":1,"y":1},"l":[{"y":1}]}`, `strip unchanged f; strip unchanged o.y; strip unchanged l[0].y; {"o":{"x":1},"l":[{}]}`,
			`{"f":2}`, `refuse changed f`,
		}},
		{"keep wins", closed, rule("f", "f o"), `{"f":1,"o":{"y":1}}`, []string{`{"f":2,"o":{"y":2}}`, `{"f":2,"o":{"y":2}}`}},
		{"keep takes globs", closed, rule("", "*.y ?"), `{"f":1,"zz":1}`, []string{`{"f":2,"zz":1}`, `strip unchanged zz; {"f":2}`}},
		{"keep inside a rule", ``, rule("o", "o.x"), `{"o":{"x":1,"y":1}}`, []string{rejected + `{"o":{"x":2,"y":1}}`, `strip unchanged o.*; {"o":{"x":2}}`}},
	} {
		i := provision(t, gen.Catalog(create, c.update), c.policy, c.provisioned)
		for s := 0; s < len(c.steps); s += 2 {
			parameters, isRejected := strings.CutPrefix(c.steps[s], rejected)
			i.Rejection = nil
			if isRejected {
				i.Rejection = new(Rejection)
			}
			if got := i.update("", parameters); got != c.steps[s+1] {
				t.Errorf("%s, %s:\n got %s\nwant %s", c.name, c.steps[s], got, c.steps[s+1])
			}
		}
	}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestWithNoCreatePropertiesEveryForbiddenKeyCounts(t *testing.T) {
	expect(t, provision(t, gen.Catalog("", closed), DefaultPolicy(), `{}`).update("", `{"z":1,"u":1}`), `refuse added z`)
}

func TestKeysThatARejectionNames(t *testing.T) {
	for _, c := range []struct {
		rejection        Rejection
		parameters, want string
	}{
		{Rejection{Keys: []string{"a"}}, `{"a":1,"b":1,"k":1}`, `strip unchanged a; {"b":1,"k":1}`},
		{Rejection{Keys: []string{"a", "c", "k"}}, `{"a":2,"c":1,"k":1}`, `forward changed a; forward added c; {"a":2,"c":1,"k":1}`},
		{Rejection{Unnamed: true}, `{"a":1,"b":2,"k":1}`, `strip unchanged a; forward changed b; {"b":2,"k":1}`},
	} {
		i := provision(t, gen.Catalog("", ""), rule("", "k"), `{"a":1,"b":1,"k":1}`)
		i.Rejection = &c.rejection
		expect(t, i.update("", c.parameters), c.want)
	}
}

func TestAStrangerIsNeverRefused(t *testing.T) {
	i := provision(t, gen.Catalog(create, closed), DefaultPolicy(), `{"f":1}`)
	i.Stranger = true
	expect(t, i.update("", `{"f":2}`), `forward changed f; {"f":2}`)
}

func TestAnAssumedValueProvesNothingByDefault(t *testing.T) {
	i := provision(t, gen.Catalog(create, closed), Policy{OnUnverified: Strip}, "")
	i.update("", `{"f":1,"u":1}`)
	i.Policy.OnUnverified = Forward
	expect(t, i.update("", `{"f":1,"u":2}`), `forward unverified f; {"f":1,"u":2}`)
}

func TestOnChangedCoversARulesOwnPaths(t *testing.T) {
	policy := rule("u", "")
	policy.Rules[0].OnChanged = Strip
	expect(t, provision(t, gen.Catalog(create, closed), policy, `{"f":1,"u":1}`).update("", `{"f":2,"u":2}`), `refuse changed f; strip changed u`)
	policy.Rules[0].ProvisionOnly = nil
	expect(t, provision(t, gen.Catalog(create, closed), policy, `{"f":1}`).update("", `{"f":2}`), `strip changed f; {}`)
}

func TestAnUnverifiedStripNeedsSomethingThatChanges(t *testing.T) {
	i := provision(t, gen.Catalog(create, closed), Policy{OnUnverified: Strip}, `{"u":1}`)
	i.Known.Parameters.Complete = false
	known := i.Known
	expect(t, i.update("", `{"f":1,"u":1}`), `forward unverified f; {"f":1,"u":1}`)
	i.Known = known
	_, sent := i.send(`{"service_id":"s","plan_id":"p1","parameters":{"f":1},"maintenance_info":{"version":"2.0.0"}}`)
	expect(t, sent, `{"service_id":"s","plan_id":"p1","parameters":{},"maintenance_info":{"version":"2.0.0"}}`)
}

func TestPlanChange(t *testing.T) {
	for _, catalog := range [][]byte{gen.Catalog(create, closed, create, lenient), gen.Catalog(create, lenient, create, closed)} {
		for parameters, want := range map[string]string{
			`{"f":1,"d":1}`: `forward unchanged f; strip unchanged d; {"f":1}`,
			`{"f":2}`:       `forward changed f; {"f":2}`,
			`{"d":2}`:       `refuse changed d`,
		} {
			expect(t, provision(t, catalog, DefaultPolicy(), `{"f":1,"d":1}`).update("p2", parameters), want)
		}
	}
}

func TestAValueThatAnotherPlanForbidsIsFollowed(t *testing.T) {
	i := provision(t, gen.Catalog(create, lenient, create, closed), DefaultPolicy(), `{"f":1}`)
	expect(t, i.update("p1", `{"f":2}`), `{"f":2}`)
	known := i.Known
	expect(t, i.update("p2", `{"f":2}`), `forward unchanged f; {"f":2}`)
	expect(t, i.update("p2", `{"f":2}`), `strip unchanged f; {}`)
	expect(t, i.update("p2", `{"f":1}`), `refuse changed f`)

	i.Known = known
	i.update("p1", `{"u":1}`) // A broker that replaces has now lost f.
	i.update("p2", `{}`)
	expect(t, i.update("p2", `{"f":2}`), `forward unverified f; {"f":2}`)
}

func TestARecordedPlanThatMayBeStaleIsNotFilledIn(t *testing.T) {
	catalog := strings.Replace(string(gen.Catalog(create, closed)), `"id":"s"`, `"id":"s","plan_updateable":true`, 1)
	for checksPlan, want := range map[bool]string{false: `{"service_id":"s"}`, true: `{"service_id":"s","plan_id":"p1","previous_values":{"plan_id":"p1"}}`} {
		i := provision(t, []byte(catalog), DefaultPolicy(), `{}`)
		i.Traits.ChecksPlan = checksPlan
		_, sent := i.send(`{"service_id":"s"}`)
		expect(t, sent, want)
	}
}

func TestUnknownPaths(t *testing.T) {
	for path, unknown := range map[string]bool{"f": false, "o.y": false, "l[].x": false, "u.anything": false, "?": false, "ff": true, "o.z": true, "l[].z": true} {
		i := provision(t, gen.Catalog(create, closed), rule("", path), "")
		if got := i.Policy.UnknownPaths(i.Catalog); (len(got) == 1) != unknown {
			t.Errorf("%s: got %v", path, got)
		}
	}
}

func TestPlanFilling(t *testing.T) {
	for _, c := range []struct {
		recorded, body, want string
		source               PlanSource
	}{
		{"p1", `{"service_id":"s"}`, `{"service_id":"s","plan_id":"p1","previous_values":{"plan_id":"p1"}}`, FromRecord},
		{"p1", `{"previous_values":{"plan_id":"p2"}}`, `{"previous_values":{"plan_id":"p2"},"plan_id":"p2"}`, FromRequest},
		{"p1", `{"service_id":"s","plan_id":"p2"}`, `{"service_id":"s","plan_id":"p2"}`, FromRecord},
		// Only d is forbidden in every plan, and no plan is guessed.
		{"", `{"service_id":"s","parameters":{"f":1,"d":1}}`, `{"service_id":"s","parameters":{"f":1}}`, FromNowhere},
	} {
		i := provision(t, gen.Catalog(create, closed, create, lenient), DefaultPolicy(), `{"f":1,"d":1}`)
		i.Known.Plan = c.recorded
		d, sent := i.send(c.body)
		expect(t, sent+" "+string(d.PlanSource), c.want+" "+string(c.source))
	}
	_, sent := provision(t, gen.Catalog(create, closed), Policy{}, `{}`).send(`{"service_id":"s"}`)
	expect(t, sent, `{"service_id":"s"}`)
}

func TestOrdinaryUpdatesLeaveTheRecordAlone(t *testing.T) {
	i := provision(t, gen.Catalog(create, closed), DefaultPolicy(), `{"f":1,"u":1}`)
	i.update("", `{"f":1,"u":2}`)
	before := i.Known
	i.update("", `{"f":1,"u":3}`)
	if !i.Known.Equal(before) {
		t.Errorf("from %+v to %+v", before, i.Known)
	}
}

func TestParsePath(t *testing.T) {
	for text, want := range map[string]string{
		"a": "[{a 0}]", `a\.b`: "[{a.b 0}]", "a[].b": "[{a 0} { 1} {b 0}]", "a[*][].b": "[{a 0} { 1} { 1} {b 0}]", "a*": "[{a* 0}]",
		"": "[]", "a.": "[]", ".a": "[]", "a..b": "[]", "a[0].b": "[]", "a[]": "[]", "a[]b": "[]", `a\`: "[]",
	} {
		path, _ := ParsePath(text)
		expect(t, text+" "+strings.ReplaceAll(fmt.Sprint(path), " <nil>", ""), text+" "+want)
	}
}

func TestFindingsCannotOutgrowTheRequest(t *testing.T) {
	i := provision(t, gen.Catalog(`{"properties":{"m":{}}}`, `{"properties":{"m":{"additionalProperties":`+inner+`}}}`), DefaultPolicy(), `{}`)
	members := gen.Object{}
	for n := range 3000 {
		members[fmt.Sprint(n)] = 0
	}
	d, _ := i.send(gen.Text(gen.Object{"service_id": "s", "parameters": gen.Object{"m": gen.Object{strings.Repeat("k", 50_000): members, "z": members}}}))
	if len(d.Findings) == 0 || len(d.Findings) > maxChildren || d.Has(func(f Finding) bool { return len(f.Path) > 2*maxPath }) {
		t.Errorf("%d findings", len(d.Findings))
	}
}
