package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"osb-proxy/internal/osb"
	"osb-proxy/test/gen"
)

var (
	fingerprinter = NewKey([]byte("a key for tests")).For("db")
	now           = time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
)

func state(plan, parameters string) State {
	document, _ := osb.Document([]byte(parameters))
	members, _ := document.Children()
	return State{plan, Snapshot{Fingerprinter: fingerprinter, Complete: true}.Of(members)}
}

func TestSameJSON(t *testing.T) {
	groups := [][]string{
		{`1`, `1.0`, `10e-1`, `0.1E+1`, ` 1 `}, {`0`, `-0`, `0.0e9`}, {`100`, `1e2`}, {`-1`}, {`"1"`}, {`null`}, {`[]`}, {`{}`},
		{`9007199254740992`}, {`9007199254740993`, `9007199254740993.0`}, {`1e99999999999`, `10e99999999998`},
		{`"é/"`, `"\u00e9\/"`}, {`[1,2]`}, {`[2,1]`}, {`[12]`}, {`["a,b"]`}, {`["a","b"]`},
		{`{"a":1,"b":{"c":[],"d":2}}`, `{ "b": {"d":2.0, "c":[ ]}, "\u0061": 1 }`},
	}
	for i, group := range groups {
		for j, other := range groups {
			for _, a := range group {
				for _, b := range other {
					if SameJSON([]byte(a), []byte(b)) != (i == j) {
						t.Errorf("%s and %s should be same=%v", a, b, i == j)
					}
				}
			}
		}
	}
}

func TestPrintsFollowValuesNotSpellings(t *testing.T) {
	gen.Check(t, func(t *rapid.T) {
		a := gen.Value(t, 3)
		b := gen.Value(t, 3)
		stored := fingerprinter.Leaf("x", []byte(gen.Spell(t, a)), Proven)
		if !fingerprinter.Matches(&stored, []byte(gen.Spell(t, a))) || fingerprinter.Matches(&stored, []byte(gen.Spell(t, b))) != (gen.Text(a) == gen.Text(b)) {
			t.Fatalf("%s against %s", gen.Text(a), gen.Text(b))
		}
	})
}

func TestPrintsDependOnKeyAndInstance(t *testing.T) {
	stored := fingerprinter.Leaf("x", []byte(`"eastus"`), Proven)
	for _, other := range []Fingerprinter{NewKey([]byte("another key")).For("db"), fingerprinter.key.For("db2")} {
		if other.Matches(&stored, []byte(`"eastus"`)) {
			t.Error("the fingerprint carries over")
		}
	}
}

func TestInnerNamesAreNotStored(t *testing.T) {
	stored := string((&Record{State: state("p", `{"tags":{"secret-name":"secret-value"}}`)}).Encode())
	if !strings.Contains(stored, "tags") || strings.Contains(stored, "secret") {
		t.Errorf("%q", stored)
	}
}

func sample() *Record {
	return &Record{
		Identity: Identity{Service: "s"}, Updated: now, State: state("p1", `{"a":1,"o":{"x":"`+strings.Repeat("y", 70)+`"}}`),
		Pending: []Operation{{ID: 7, Stage: Running, Started: now, Token: fingerprinter.Token("t"), After: State{Plan: "p2"}}},
	}
}

func TestEncodingSurvivesAndNoticesDamage(t *testing.T) {
	data := sample().Encode()
	if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, sample()) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for i := range data {
		flipped := []byte(string(data))
		flipped[i] ^= 4
		_, flipErr := Decode(flipped)
		if _, cutErr := Decode(data[:i]); !errors.Is(flipErr, ErrDamaged) || !errors.Is(cutErr, ErrDamaged) {
			t.Fatalf("damage at byte %d went unnoticed", i)
		}
	}
}

// These bytes are in users' stores. If this test fails, the change needs a format version and a migration.
func TestFormatVersion1(t *testing.T) {
	const stored = "017388f1eaa2ad34027031050161036f5b6e765452833414d9ba3afbb5d2bf01016f07b7a8456b754994f6aa58831d7f" +
		"a7cbf2bfd16da177f68118574eb29bd95620c1030c4563616e70377a6c567649760345a2746e8df0285d1637eec89d07" +
		"cb120102070772756e6e696e6788f1eaa2ad34008031663275c4c8f27cb7383cb93e1e6e0270320009953781"
	data, _ := hex.DecodeString(stored)
	if got, err := Decode(data); err != nil || !reflect.DeepEqual(got, sample()) || !bytes.Equal(sample().Encode(), data) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFormatVersion2(t *testing.T) {
	const stored = "017388f1eaa2ad3401700301610901000773686f702f6462032f6575ecdec9bb"
	r := &Record{Identity: Identity{"s", "shop/db", "/eu"}, Updated: now, State: state("p", `{"a":1}`).Intersect(state("p", `{"a":2}`))}
	if got, err := Decode(r.Encode()); err != nil || !reflect.DeepEqual(got, r) || hex.EncodeToString(r.Encode()) != stored {
		t.Errorf("got %+v from %x, %v", got, r.Encode(), err)
	}
}

func TestAValueThatWasLeftOutIsStored(t *testing.T) {
	value := state("p", `{"a":1}`).Parameters.Values[0]
	r := &Record{Updated: now, State: State{Parameters: Set{}.With(value.AfterLeftOut())}}
	got, err := Decode(r.Encode())
	if err != nil || !reflect.DeepEqual(got, r) || !got.Valid() {
		t.Fatalf("got %+v, %v", got, err)
	}
	if stored := got.State.Parameters.Find("a"); stored.HasFingerprint() || stored.BeforeLeftOut().Fingerprint != value.Fingerprint {
		t.Errorf("got %+v", stored)
	}
}

func begin(r *Record, id uint64, after State) *Record {
	return r.Begin(id, Intent{Change: Change{Plan: after.Plan, Parameters: after.Parameters, Replaces: true}}, now)
}

func advance(r *Record, id uint64, stage Stage) *Record {
	return r.Advance(id, stage, Fingerprint{}, now)
}

func TestOperations(t *testing.T) {
	old := state("p0", `{"fixed":0,"x":0}`)
	one := state("p1", `{"fixed":0,"x":1}`)
	two := state("p2", `{"fixed":0,"x":2}`)
	unknown := old.Intersect(one)
	if unknown.Plan != "" || unknown.Parameters.Find("x").HasFingerprint() || !unknown.Parameters.Find("fixed").HasFingerprint() {
		t.Fatalf("intersection: %+v", unknown)
	}
	base := &Record{Identity: Identity{Service: "s"}, Updated: now, State: old}
	sent := begin(base, 1, one)
	racing := begin(sent, 2, two)
	for _, c := range []struct {
		name   string
		record *Record
		want   State
	}{
		{"sent", sent, unknown},
		{"rejected", sent.Rejected(1), old},
		{"succeeded", sent.Succeeded(1, now), one},
		{"succeeded twice", sent.Succeeded(1, now).Succeeded(1, now), one},
		{"running", advance(sent, 1, Running), unknown},
		{"failed", advance(sent, 1, Running).Failed(1, now), unknown},
		{"lost, and the same again", begin(advance(sent, 1, Lost), 2, one).Succeeded(2, now), one},
		{"lost, and may land after another", begin(advance(sent, 1, Lost), 2, two).Succeeded(2, now), unknown},
		{"running, then another", begin(advance(sent, 1, Running), 2, two).Succeeded(2, now), two},
		{"a race that both win", racing.Succeeded(2, now).Succeeded(1, now), unknown},
		{"a race of two runs", advance(advance(racing, 2, Running), 1, Running).Succeeded(2, now), unknown},
		{"a race that one loses", racing.Rejected(1).Succeeded(2, now), two},
	} {
		if got := c.record.Known(); !got.Equal(c.want) {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
	if !reflect.DeepEqual(sent.Rejected(1).Encode(), base.Encode()) || begin(nil, 1, one).Rejected(1) != nil {
		t.Error("a rejection should leave no trace")
	}
}

func TestPendingOperationsAreBounded(t *testing.T) {
	r := &Record{Updated: now, State: state("p0", `{}`)}
	for id := range uint64(100) {
		r = begin(r, id, State{Plan: "p1"})
	}
	later := r.Begin(100, Intent{Change: Change{Plan: "p2"}}, now.Add(time.Hour))
	if len(r.Pending) != maxPending || len(later.Pending) != 1 || later.Known().Plan != "" || later.Succeeded(100, now).Known().Plan != "p2" {
		t.Errorf("%d pending, and an hour later %d", len(r.Pending), len(later.Pending))
	}
}

func TestUnpolledOperationsDoNotPileUp(t *testing.T) {
	r := &Record{Updated: now}
	for id := range uint64(10) {
		r = advance(begin(r, id, State{Plan: "p"}), id, Running)
	}
	if len(r.Pending) != 1 {
		t.Errorf("%d pending", len(r.Pending))
	}
}

func TestAdopt(t *testing.T) {
	leaf := func(name string, certainty Certainty) Value { return fingerprinter.Leaf(name, []byte("0"), certainty) }
	holder := leaf("holder", Proven)
	holder.Inside = Set{}.With(leaf("inner", Assumed))
	r := &Record{Updated: now, State: State{Plan: "p0", Parameters: Set{}.With(leaf("proven", Proven), leaf("assumed", Assumed), holder,
		Value{Name: "redacted", Certainty: Unknown}, Value{Name: "disputed", Certainty: Unknown, Disputed: true})}}
	claim := state("p1", `{"proven":1,"assumed":1,"holder":1,"redacted":1,"disputed":1,"new":1}`)
	for overwrite, want := range map[bool]string{false: "p0 new redacted", true: "p1 disputed new proven redacted"} {
		known := r.Adopt(Identity{}, claim, overwrite, now).Known()
		got := known.Plan
		for _, v := range known.Parameters.Values {
			if fingerprinter.Matches(&v, []byte("1")) {
				got += " " + v.Name
			}
		}
		if got != want || !known.Parameters.Find("assumed").IsAssumed() {
			t.Errorf("overwrite=%v: took %s", overwrite, got)
		}
	}
}

func TestOnlyWhatIsEqualIsConfirmed(t *testing.T) {
	members := func(text string) []osb.Value {
		document, _ := osb.Document([]byte(text))
		list, _ := document.Children()
		return list
	}
	got := fingerprinter.Confirmed(members(`{"same":1,"masked":"x","unreported":1,"o":{"a":1,"b":1}}`), members(`{"same":1.0,"masked":"*","o":{"a":1,"b":2}}`))
	o := got.Find("o")
	if len(got.Values) != 2 || got.Complete || !got.Find("same").HasFingerprint() || o.HasFingerprint() || len(o.Inside.Values) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestARecordIsBounded(t *testing.T) {
	var s State
	for i := range 20 {
		s = s.Apply(Change{Parameters: state("", fmt.Sprintf(`{"p%d":[%s0]}`, i, strings.Repeat("0,", 999))).Parameters})
	}
	if s.Parameters.Size() > maxStateValues || !s.Parameters.Find("p19").HasFingerprint() {
		t.Errorf("%d values", s.Parameters.Size())
	}
}
