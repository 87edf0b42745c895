package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
	"osb-proxy/test/faulty"
	"osb-proxy/test/rig"
)

var db = store.NewKey("azure", "db")

func toPlan(plan string) *Operation {
	return NewOperation(db, record.Intent{Identity: record.Identity{Prefix: "/"}, Change: record.Change{Plan: plan}})
}

// replicas runs the steps of a script on two ledgers that share a store.
type replicas struct {
	t        *testing.T
	store    *faulty.Store
	one, two *Ledger
	// journal is that of the first.
	journal string
	// on is the ledger that steps go to, and op the last operation.
	on *Ledger
	op *Operation
}

func newReplicas(t *testing.T) *replicas {
	t.Helper()
	s := faulty.NewStore(t)
	r := &replicas{t: t, store: s, two: Offline(s), journal: t.TempDir()}
	r.start()
	return r
}

// start puts a new process in the place of the first ledger.
func (r *replicas) start() {
	r.one = Offline(r.store)
	r.one.journal.dir = r.journal
	r.one.ReplayJournal(r.t.Context())
	r.on = r.one
}

func (r *replicas) run(step string) {
	ctx := r.t.Context()
	verb, plan, _ := strings.Cut(step, " ")
	switch verb {
	case "one":
		r.on = r.one
	case "two":
		r.on = r.two
	case "restart":
		r.start()
	case "down", "forgetful", "up":
		r.store.Down = verb == "down"
		r.store.LosesReplies = verb == "forgetful"
	case "flush":
		rig.Must(r.t, r.on.Flush(ctx))
	case "provision", "exists":
		r.on.Provisioned(ctx, toPlan(plan), verb == "exists")
	case "begin":
		r.op = toPlan(plan)
		r.on.Begin(ctx, r.op)
	case "delete":
		r.on.End(ctx, NewOperation(db, record.Intent{Identity: record.Identity{Prefix: "/"}, Deletes: true}), Succeeded, "")
	case "done", "failed":
		r.on.Polled(ctx, db, r.op.id, verb == "done")
	default:
		ending, known := map[string]Ending{"rejected": Rejected, "lost": Lost, "running": Running, "succeeded": Succeeded}[verb]
		if !known {
			r.t.Fatalf("there is no step %q", step)
		}
		r.on.End(ctx, r.op, ending, "")
	}
}

// plan returns what the current ledger knows the plan to be.
func (r *replicas) plan() string {
	rec, err := r.on.Get(r.t.Context(), db)
	rig.Must(r.t, err)
	if rec == nil {
		return "no record"
	}
	return cmp.Or(rec.Known().Plan, "unknown")
}

func TestARecordIsRightOrUnknown(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"a success", "provision a, begin b, succeeded", "b"},
		{"a crash", "provision a, begin b, two", "unknown"},
		{"a rejection", "provision a, begin b, rejected", "a"},
		{"a rejection with no record", "begin b, rejected", "no record"},
		{"a lost reply", "provision a, begin b, lost", "unknown"},
		{"a run", "provision a, begin b, running", "unknown"},
		{"a run that ends", "provision a, begin b, running, done", "b"},
		{"a run that fails", "provision a, begin b, running, failed", "unknown"},
		{"a repeated poll", "provision a, begin b, running, done, failed", "b"},
		{"a provision of what existed", "provision a, exists b", "unknown"},
		{"a deletion", "provision a, delete", "no record"},

		{"a change that waits is read", "provision a, down, begin b, succeeded, up", "b"},
		{"and is written later", "provision a, down, begin b, succeeded, up, flush, two", "b"},
		{"a later change waits behind it", "down, provision a, up, begin b, succeeded, flush, two", "b"},
		{"a write that only seemed to fail", "provision a, forgetful, begin b, succeeded, begin c, succeeded, up, flush, two", "c"},
		{"too many changes", "provision a, down" + strings.Repeat(", begin b, succeeded", maxEditsPerBacklog+1) + ", up, flush, two", "no record"},
		{"too many, and another replica", "down" + strings.Repeat(", provision a", maxEditsPerBacklog+1) + ", up, two, provision b, one, flush", "no record"},
		{"another replica was later", "down, provision a, up, two, provision b, one, flush", "unknown"},
		{"or in between", "down, provision a, two, provision b, one, begin a, succeeded, up, two, flush, one, flush", "unknown"},
		{"a deletion that waited", "provision a, down, delete, up, two, provision b, one, flush", "b"},

		{"a crash while a change waits", "provision a, down, begin b, succeeded, up, restart", "unknown"},
		{"or is on its way", "provision a, down, begin b, up, flush, restart", "unknown"},
		{"or waits behind another", "provision a, begin a, down, succeeded, up, begin b, succeeded, restart", "unknown"},
		{"or was not written ahead", "provision a, down, provision b, up, restart", "unknown"},
		{"a poll does not then end an earlier run", "provision a, begin b, running, down, provision c, up, restart, done", "unknown"},
		{"what the change left alone is kept", "provision a, down, begin a, succeeded, up, restart", "a"},
		{"a rejected change is forgotten", "provision a, down, begin b, rejected, up, restart", "a"},
		{"and so is one that has been written", "provision a, down, begin b, succeeded, up, flush, restart", "b"},
		{"at once", "provision a, down, begin b, up, succeeded, restart", "b"},
		{"a start while the store is down", "provision a, down, begin b, succeeded, restart, restart, up, flush, two", "unknown"},
		{"a journal is replayed once", "provision a, down, begin b, up, restart, provision c, restart", "c"},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newReplicas(t)
			for step := range strings.SplitSeq(c.script, ", ") {
				r.run(step)
				time.Sleep(time.Second) // On the fake clock, which orders the replicas' changes.
			}
			if got := r.plan(); got != c.want {
				t.Errorf("%s: the plan is %s, want %s", c.name, got, c.want)
			}
		})
	}
}

func TestReplayingRemovesOnlyTheJournalsOwnFiles(t *testing.T) {
	r := newReplicas(t)
	rig.Write(t, r.journal, "notes.json", "{}")
	rig.Write(t, r.journal, "17.json", `{"broker":`)
	r.start()
	if files, _ := os.ReadDir(r.journal); len(files) != 1 || files[0].Name() != "notes.json" {
		t.Errorf("the folder has %v", files)
	}
}

func TestTrustIsSharedThroughTheStore(t *testing.T) {
	r := newReplicas(t)
	ctx := t.Context()
	password := r.one.Key().Credential("/", "password")
	recalls := func(broker string) bool {
		restarted := Offline(r.store)
		restarted.RecallTrust(ctx, broker)
		return restarted.Trusts(broker, password)
	}

	r.one.SetTrust(ctx, "azure", password, true)
	if !recalls("azure") || recalls("aws") {
		t.Error("a credential should be trusted at its broker, and only there")
	}
	r.one.SetTrust(ctx, "azure", password, false)
	if recalls("azure") {
		t.Error("a revoked credential is trusted")
	}
	r.one.SetTrust(ctx, "azure", password, true)
	for i := range maxCredentials {
		r.one.SetTrust(ctx, "azure", r.one.Key().Credential("/", fmt.Sprint(i)), true)
	}
	if recalls("azure") {
		t.Error("the oldest credential has not made room")
	}
}

func TestLocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Offline(nil)
		lock := func(key store.Key, exclusive bool) Lock {
			held, err := l.Lock(t.Context(), LockKey{Key: key}, exclusive)
			rig.Must(t, err)
			return held
		}
		first := lock(db, false)
		second := lock(db, false)
		other := lock(store.NewKey("azure", "other"), true)

		start := time.Now()
		if _, err := l.Lock(t.Context(), LockKey{Key: db}, true); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != maxLockWait {
			t.Errorf("a writer among readers got %v after %v", err, time.Since(start))
		}
		l.Supersede(db)
		if !first.IsSuperseded() || other.IsSuperseded() {
			t.Error("a deletion should supersede its own instance's updates, and only those")
		}

		first.Unlock()
		second.Unlock()
		other.Unlock()
		next := lock(db, true)
		if next.IsSuperseded() || !next.IsExclusive() {
			t.Error("a later update should start afresh")
		}
		next.Unlock()
		if len(l.locks.entries) != 0 {
			t.Errorf("%d entries are left", len(l.locks.entries))
		}
	})
}

type numbered int

func (n numbered) JSON() []byte { return fmt.Appendf(nil, `{"n":%d}`, n) }

func TestHistoryKeepsTheNewestInOrder(t *testing.T) {
	r := newReplicas(t)
	r.run("provision a")
	const count = 3 * store.HistoryLength
	for n := range numbered(count) {
		r.one.AddHistory(db, n)
		if n == store.HistoryLength/2 {
			r.run("flush")
		}
	}
	r.run("flush")
	history, err := r.store.History(t.Context(), db)
	rig.Must(t, err)
	if len(history) != store.HistoryLength {
		t.Fatalf("%d decisions are kept", len(history))
	}
	for i, line := range history {
		if want := numbered(count - store.HistoryLength + i).JSON(); string(line) != string(want) {
			t.Errorf("decision %d is %s, want %s", i, line, want)
		}
	}
}
