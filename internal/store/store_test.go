package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"

	"osb-proxy/internal/record"
	"osb-proxy/test/rig"
)

const testKey = "a key that is long enough for tests"

func open(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), o)
	rig.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func onPlan(key Key, plan string) Change {
	return Change{key, func(*record.Record) *record.Record { return &record.Record{State: record.State{Plan: plan}} }}
}

func planOf(t *testing.T, s *Store, key Key) string {
	t.Helper()
	r, err := s.Get(t.Context(), key)
	rig.Must(t, err)
	return r.Known().Plan
}

func increment(r *record.Record) *record.Record {
	n, _ := strconv.Atoi(r.Known().Plan)
	return &record.Record{State: record.State{Plan: strconv.Itoa(n + 1)}}
}

func wantError(t *testing.T, o Options, want string) {
	t.Helper()
	s, err := Open(t.Context(), o)
	if err == nil {
		_ = s.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "made-up") {
		t.Errorf("got %v, want one line with %q", err, want)
	}
}

var a, b = Key{"azure", "a"}, Key{"other", "a"}

// suite is what both backends must do. Each test gets the options of an empty store.
var suite = map[string]func(*testing.T, Options){
	"records outlive the process and are kept apart by broker": func(t *testing.T, o Options) {
		s := open(t, o)
		rig.Must(t, s.Apply(t.Context(), onPlan(b, "p2"), onPlan(a, "p0"), onPlan(a, "p1")))
		rig.Must(t, s.SetBrokers(t.Context(), []string{"azure", "other"}))
		rig.Must(t, s.Close())
		s = open(t, o)
		brokers, _ := s.Brokers(t.Context())
		if planOf(t, s, a) != "p1" || planOf(t, s, b) != "p2" || planOf(t, s, Key{"azure", "b"}) != "" || len(brokers) != 2 {
			t.Error("the records came back wrong")
		}
	},
	"concurrent edits all count": func(t *testing.T, o Options) {
		s := open(t, o)
		var writers sync.WaitGroup
		for range 200 {
			writers.Go(func() { _ = s.Apply(t.Context(), Change{a, increment}) })
		}
		writers.Wait()
		if planOf(t, s, a) != "200" {
			t.Errorf("got %s", planOf(t, s, a))
		}
	},
	"any id is a key": func(t *testing.T, o Options) {
		s := open(t, o)
		ids := []string{"a/b", "a\x00b", "\xff", "'; DROP TABLE osb_proxy_records; --", strings.Repeat("x", 50_000), strings.Repeat("x", 50_001)}
		for i, id := range ids {
			rig.Must(t, s.Apply(t.Context(), onPlan(NewKey("azure", id), strconv.Itoa(i))))
		}
		for i, id := range ids {
			if planOf(t, s, NewKey("azure", id)) != strconv.Itoa(i) {
				t.Errorf("lost %.20q", id)
			}
		}
	},
	"pages cover everything in order": func(t *testing.T, o Options) {
		s := open(t, o)
		want := []Key{{"a", "B"}, {"a", "a"}, {"a", "a-"}, {"a-b", "a"}, {"b", "1"}}
		for _, key := range want {
			rig.Must(t, s.Apply(t.Context(), onPlan(key, "p")))
		}
		var got []Key
		for after := (Key{}); len(got) <= len(want); after = got[len(got)-1] {
			page, err := s.Page(t.Context(), after, 2, false)
			rig.Must(t, err)
			if len(page) == 0 {
				break
			}
			for _, entry := range page {
				got = append(got, entry.Key)
			}
		}
		if counts, _ := s.Counts(t.Context()); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(counts, map[string]int{"a": 3, "a-b": 1, "b": 1}) {
			t.Errorf("got %v and %v", got, counts)
		}
	},
	"history is bounded, needs a record and goes with it": func(t *testing.T, o Options) {
		s := open(t, o)
		history := func(key Key) string {
			lines, err := s.History(t.Context(), key)
			rig.Must(t, err)
			return fmt.Sprintf("%s", lines)
		}
		rig.Must(t, s.Apply(t.Context(), onPlan(a, "p")))
		for i := 0; i < 24; i += 3 {
			lines := [][]byte{fmt.Append(nil, i), fmt.Append(nil, i+1), fmt.Append(nil, i+2)}
			rig.Must(t, s.AppendHistory(t.Context(), []Entry{{Key: a, History: lines}, {Key: b, History: lines}}, false))
		}
		page, _ := s.Page(t.Context(), Key{}, 9, true)
		if got := history(a); got != "[4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23]" || history(b) != "[]" || len(page[0].History) != HistoryLength {
			t.Errorf("got %s", got)
		}
		rig.Must(t, s.AppendHistory(t.Context(), []Entry{{Key: a, History: [][]byte{[]byte("0")}}}, true))
		replaced := history(a)
		rig.Must(t, s.Apply(t.Context(), Change{a, func(*record.Record) *record.Record { return nil }}))
		if counts, _ := s.Counts(t.Context()); replaced != "[0]" || history(a) != "[]" || len(counts) != 0 {
			t.Errorf("got %s, then %s and %v", replaced, history(a), counts)
		}
	},
	"a damaged record affects no other, and can be replaced": func(t *testing.T, o Options) {
		s := open(t, o)
		rig.Must(t, s.backend.edit(t.Context(), []Key{a}, func(int, []byte) []byte { return []byte("garbage") }))
		rig.Must(t, s.Apply(t.Context(), onPlan(b, "p")))
		rig.Must(t, s.Close())
		s = open(t, o)
		if _, err := s.Get(t.Context(), a); !errors.Is(err, record.ErrDamaged) {
			t.Errorf("got %v", err)
		}
		page, err := s.Page(t.Context(), Key{}, 9, true)
		if err != nil || len(page) != 2 || page[0].Record != nil || page[1].Record == nil {
			t.Errorf("got %v, %v", page, err)
		}
		rig.Must(t, s.Apply(t.Context(), Change{a, increment}))
		if planOf(t, s, a) != "1" {
			t.Error("not replaced")
		}
	},
	"the wrong key is refused": func(t *testing.T, o Options) {
		rig.Must(t, open(t, o).Close())
		o.Key += "!"
		wantError(t, o, "wrong fingerprint key")
	},
	"format 1 is raised, and its records stay": func(t *testing.T, o Options) {
		s := open(t, o)
		rig.Must(t, s.Apply(t.Context(), onPlan(a, "p")))
		rig.Must(t, s.backend.set(t.Context(), settingFormat, "1"))
		rig.Must(t, s.Close())
		s = open(t, o)
		if version, _ := s.backend.setting(t.Context(), settingFormat, ""); version != "2" || planOf(t, s, a) != "p" {
			t.Errorf("version %s, plan %q", version, planOf(t, s, a))
		}
	},
	"credentials are kept for each broker": func(t *testing.T, o Options) {
		s := open(t, o)
		want := []record.Fingerprint{s.Key().Credential("/", "one"), s.Key().Credential("/", "two")}
		rig.Must(t, s.SetCredentials(t.Context(), "azure", want))
		got, _ := s.Credentials(t.Context(), "azure")
		if other, _ := s.Credentials(t.Context(), "other"); !reflect.DeepEqual(got, want) || other != nil {
			t.Errorf("got %v and %v", got, other)
		}
	},
	"a newer format is refused": func(t *testing.T, o Options) {
		s := open(t, o)
		rig.Must(t, s.backend.set(t.Context(), settingFormat, "3"))
		rig.Must(t, s.Close())
		wantError(t, o, `format version "3"`)
	},
}

func TestBolt(t *testing.T) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, Options{DataDir: t.TempDir(), Key: testKey}) })
	}
}

func newDatabase(t *testing.T, server *rig.Postgres) string {
	t.Helper()
	url, err := server.NewDatabase()
	rig.Must(t, err)
	return url
}

// runSharedSuite adds to the suite what replicas need.
func runSharedSuite(t *testing.T, emptyDatabase func(*testing.T) string) {
	t.Helper()
	empty := func(t *testing.T) Options {
		t.Helper()
		return Options{PostgresURL: emptyDatabase(t), Key: testKey}
	}
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, empty(t)) })
	}
	t.Run("replicas start together and lose no edit", func(t *testing.T) {
		o := empty(t)
		var replicas sync.WaitGroup
		for range 4 {
			replicas.Go(func() {
				s, err := Open(t.Context(), o)
				if err != nil {
					t.Error(err)
					return
				}
				for range 50 {
					_ = s.Apply(t.Context(), Change{a, increment})
				}
				_ = s.Close()
			})
		}
		replicas.Wait()
		if planOf(t, open(t, o), a) != "200" {
			t.Error("edits were lost")
		}
	})
}

func TestPostgres(t *testing.T) {
	server := rig.StartPostgres(t)
	runSharedSuite(t, func(t *testing.T) string {
		t.Helper()
		return newDatabase(t, server)
	})
	t.Run("errors keep the password to themselves", func(t *testing.T) {
		database, _, _ := strings.Cut(newDatabase(t, server), "?")
		port := rig.FreePort()
		for url, want := range map[string]string{
			"postgres://osb:made-up%zz@127.0.0.1/x":                 "not valid",
			"postgres://osb:made-up@127.0.0.1:" + port + "/x":       "connection refused",
			"postgres://127.0.0.1:" + port + "/made-up@127.0.0.1/x": "connection refused",
			database + "&password=made-up":                          "the database does not exist",
			database + "?made-up=1":                                 "an option that the server does not know",
			database + "?user=made-up":                              "does not admit this user",
			database + "?sslmode=require":                           "sslmode",
		} {
			wantError(t, Options{PostgresURL: url, Key: testKey}, want)
		}
		wantError(t, Options{PostgresURL: database, DataDir: t.TempDir()}, "--key-file")
	})
}

func TestTheEmbeddedStoreMakesItsOwnKey(t *testing.T) {
	o := Options{DataDir: filepath.Join(t.TempDir(), "new", "data")}
	s := open(t, o)
	rig.Must(t, s.Close())
	path := filepath.Join(o.DataDir, KeyFileName)
	secret, err := os.ReadFile(path)
	rig.Must(t, err)
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o600 {
		t.Errorf("the key has mode %v", info.Mode())
	}
	rig.Must(t, os.Remove(path))
	wantError(t, o, "is missing")
	rig.Write(t, o.DataDir, KeyFileName, "\ufeff"+strings.TrimSpace(string(secret))+"\r\n")
	if open(t, o).Key().ID() != s.Key().ID() {
		t.Error("the key changed when an editor saved it")
	}
}

func TestDamageToTheFileIsNoticed(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"empty":     func([]byte) []byte { return nil },
		"garbage":   func(data []byte) []byte { return []byte(strings.Repeat("x", len(data))) },
		"cut short": func(data []byte) []byte { return data[:3*os.Getpagesize()] },
		"pages": func(data []byte) []byte {
			return append(data[:2*os.Getpagesize()], strings.Repeat("\xff", len(data))...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := Options{DataDir: t.TempDir()}
			s := open(t, o)
			var changes []Change
			for i := range 1000 {
				changes = append(changes, onPlan(Key{"azure", strconv.Itoa(i)}, "plan-"+strconv.Itoa(i)))
			}
			rig.Must(t, s.Apply(t.Context(), changes...))
			rig.Must(t, s.Close())
			data, err := os.ReadFile(filepath.Join(o.DataDir, boltFileName))
			rig.Must(t, err)
			rig.Write(t, o.DataDir, boltFileName, string(damage(data)))
			wantError(t, o, "is damaged")
		})
	}
}
