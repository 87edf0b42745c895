// Package admin carries out the commands that touch records. The same code serves them whether it
// runs in the command's own process or in a running proxy, behind the control socket.
package admin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"osb-proxy/internal/ledger"
	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

// Batch is how many records one call reads or writes, so that none holds up the proxy for long.
const Batch = 1000

// Request is one call. Exactly one of the operations is set; with none, the answer is Info.
type Request struct {
	// After asks for the page of records after this key.
	After  *store.Key  `json:"after,omitzero"`
	Get    []store.Key `json:"get,omitzero"`
	Forget []store.Key `json:"forget,omitzero"`
	Adopt  []Adoption  `json:"adopt,omitzero"`
	Import []Entry     `json:"import,omitzero"`

	WithHistory bool `json:"with_history,omitzero"`
	Overwrite   bool `json:"overwrite,omitzero"`
	DryRun      bool `json:"dry_run,omitzero"`
}

// Response is the answer to a Request.
type Response struct {
	Info    Info    `json:"info,omitzero"`
	Entries []Entry `json:"entries,omitzero"`
	// Results has one for each key, adoption or entry of the request.
	Results []Result `json:"results,omitzero"`
}

// Info describes a store.
type Info struct {
	KeyID string `json:"key_id"`
	// Served is the brokers that were last served from it, and Recorded those that have records.
	Served   []string `json:"served"`
	Recorded []string `json:"recorded"`
}

// Entry is a record with its key and decisions. It is also one line of an export.
type Entry struct {
	store.Key
	// Record is nil if it is damaged.
	Record  *record.Record   `json:"record"`
	History []jsontext.Value `json:"history,omitempty"`
}

// Adoption is what a platform knows about an instance.
type Adoption struct {
	store.Key
	// Name is what users call the instance, if that is known.
	Name string `json:"name,omitzero"`
	record.Claim
}

// Result is what became of one record.
type Result struct {
	Changed bool `json:"changed,omitzero"`
	// Kept names what the record has proven to be different, and keeps.
	Kept []string `json:"kept,omitzero"`
	// Doubted names the values that the record cannot take on the platform's word.
	Doubted []string `json:"doubted,omitzero"`
	// Pending is true if the record was left alone because an operation's outcome is open.
	Pending bool `json:"pending,omitzero"`
}

// Records is a store, here or in a running proxy.
type Records interface {
	Call(context.Context, Request) (Response, error)
	Close() error
}

// Service answers calls from a store.
type Service struct {
	// Store is for reading; records change through the Ledger.
	Store  *store.Store
	Ledger *ledger.Ledger
}

// Close closes the store.
func (s Service) Close() error { return s.Store.Close() }

// Call carries out one request.
func (s Service) Call(ctx context.Context, r Request) (Response, error) {
	if r.After == nil || *r.After == (store.Key{}) {
		_ = s.Ledger.Flush(ctx) // A store that cannot be written may still be read; a write reports its own error.
	}
	switch {
	case r.After != nil:
		page, err := s.Store.Page(ctx, *r.After, Batch, r.WithHistory)
		return Response{Entries: entries(page)}, err
	case r.Get != nil:
		return s.get(ctx, r.Get)
	case r.Forget != nil:
		return s.forget(ctx, r.Forget)
	case r.Adopt != nil:
		return s.adopt(ctx, r)
	case r.Import != nil:
		return s.restore(ctx, r)
	}
	served, err := s.Store.Brokers(ctx)
	counts, countErr := s.Store.Counts(ctx)
	return Response{Info: Info{s.Store.Key().ID(), served, slices.Sorted(maps.Keys(counts))}}, errors.Join(err, countErr)
}

func entries(stored []store.Entry) []Entry {
	list := make([]Entry, len(stored))
	for i, e := range stored {
		list[i] = Entry{Key: e.Key, Record: e.Record}
		for _, line := range e.History {
			if jsontext.Value(line).IsValid() { // A damaged line is not worth failing a backup for.
				list[i].History = append(list[i].History, line)
			}
		}
	}
	return list
}

func (s Service) get(ctx context.Context, keys []store.Key) (Response, error) {
	var found []store.Entry
	for _, key := range keys {
		rec, err := s.Store.Get(ctx, key)
		if err != nil && !errors.Is(err, record.ErrDamaged) {
			return Response{}, err
		}
		if rec != nil || err != nil {
			history, err := s.Store.History(ctx, key)
			if err != nil {
				return Response{}, err
			}
			found = append(found, store.Entry{Key: key, Record: rec, History: history})
		}
	}
	return Response{Entries: entries(found)}, nil
}

// edit applies one edit for each of n records, and notes which of them changed.
func (s Service) edit(ctx context.Context, n int, dryRun bool, each func(i int, result *Result) store.Change) (Response, error) {
	results := make([]Result, n)
	changes := make([]store.Change, n)
	for i := range changes {
		change := each(i, &results[i])
		changes[i] = store.Change{Key: change.Key, Edit: func(old *record.Record) *record.Record {
			next := change.Edit(old)
			results[i].Changed = next != old
			if dryRun {
				return old
			}
			return next
		}}
	}
	if err := s.Ledger.Apply(ctx, changes...); err != nil {
		return Response{}, err
	}
	return Response{Results: results}, nil
}

func (s Service) forget(ctx context.Context, keys []store.Key) (Response, error) {
	return s.edit(ctx, len(keys), false, func(i int, _ *Result) store.Change {
		return store.Change{Key: keys[i], Edit: func(*record.Record) *record.Record { return nil }}
	})
}

func (s Service) adopt(ctx context.Context, r Request) (Response, error) {
	now := time.Now()
	return s.edit(ctx, len(r.Adopt), r.DryRun, func(i int, result *Result) store.Change {
		a := r.Adopt[i]
		state := a.State(s.Store.Key().For(a.Instance))
		return store.Change{Key: a.Key, Edit: func(old *record.Record) *record.Record {
			if !r.Overwrite {
				result.Kept = disagreements(old.Known(), state)
				result.Pending = !old.Settled()
			}
			next := old.Adopt(record.Identity{Service: a.Service, Name: a.Name}, state, r.Overwrite, now)
			result.Doubted = doubted(next.Known(), state)
			return next
		}}
	})
}

func doubted(known, offered record.State) []string {
	var names []string
	for _, v := range known.Parameters.Values {
		if (v.IsAssumed() || v.Disputed) && offered.Parameters.Find(v.Name).HasFingerprint() {
			names = append(names, v.Name)
		}
	}
	return names
}

func disagreements(known, offered record.State) []string {
	var names []string
	if known.Plan != "" && offered.Plan != "" && known.Plan != offered.Plan {
		names = append(names, "the plan")
	}
	for _, v := range offered.Parameters.Values {
		old := known.Parameters.Find(v.Name)
		provenAbsent := old == nil && known.Parameters.Complete
		provenOther := old != nil && old.Certainty == record.Proven && old.Fingerprint != v.Fingerprint
		if v.HasFingerprint() && (provenAbsent || provenOther) {
			names = append(names, v.Name)
		}
	}
	return names
}

// restore leaves existing records alone unless told otherwise: they are newer than any export.
func (s Service) restore(ctx context.Context, r Request) (Response, error) {
	response, err := s.edit(ctx, len(r.Import), false, func(i int, _ *Result) store.Change {
		return store.Change{Key: r.Import[i].Key, Edit: func(old *record.Record) *record.Record {
			if old != nil && !r.Overwrite {
				return old
			}
			return r.Import[i].Record
		}}
	})
	var histories []store.Entry
	for i, result := range response.Results {
		if result.Changed && (r.Overwrite || len(r.Import[i].History) > 0) {
			entry := store.Entry{Key: r.Import[i].Key}
			for _, line := range r.Import[i].History {
				_ = line.Compact() // It has been parsed.
				entry.History = append(entry.History, line)
			}
			histories = append(histories, entry)
		}
	}
	if len(histories) > 0 {
		err = s.Store.AppendHistory(ctx, histories, true)
	}
	return response, err
}
