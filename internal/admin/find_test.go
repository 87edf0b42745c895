package admin

import (
	"errors"
	"slices"
	"testing"

	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

func TestOnlyKubernetesRecordsAreGone(t *testing.T) {
	var entries []Entry
	for _, name := range []string{"shop/live", "shop/deleted", "org/space/db", ""} {
		entries = append(entries, Entry{Key: store.NewKey("b", "id:"+name), Record: &record.Record{Identity: record.Identity{Name: name}}})
	}
	for unnamed, want := range map[bool][]string{false: {"shop/deleted"}, true: {"shop/deleted", ""}} {
		gone, err := Gone(entries, []string{"id:shop/live"}, unnamed)
		if err != nil || !slices.EqualFunc(gone, want, func(e Entry, name string) bool { return e.Name() == name }) {
			t.Errorf("unnamed %v: got %v, %v", unnamed, gone, err)
		}
	}
	if _, err := Gone(entries, []string{"another"}, false); !errors.Is(err, ErrOtherCluster) {
		t.Errorf("in another cluster: got %v", err)
	}
}
