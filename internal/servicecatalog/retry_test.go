package servicecatalog

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// scriptedCluster gives each instance the fate that its name starts with, five seconds after its patch.
type scriptedCluster struct {
	patchedAt map[string]time.Time
	patches   map[string]string
}

func (c *scriptedCluster) Patch(_ context.Context, _, name string, patch []byte) (int64, error) {
	if strings.HasPrefix(name, "edited") {
		return 0, errors.New("the object has been modified")
	}
	c.patchedAt[name] = time.Now()
	c.patches[name] = string(patch)
	return 4, nil
}

func (c *scriptedCluster) Instance(_ context.Context, _, name string) (*Instance, error) {
	failed := []Condition{{Type: "Failed", Status: "True"}}
	status := Status{ObservedGeneration: 4}
	switch elapsed := time.Since(c.patchedAt[name]); {
	case elapsed < 2*time.Second:
		return nil, errors.New("the API server is busy")
	case elapsed < 5*time.Second:
		status = Status{ObservedGeneration: 3, Conditions: failed}
	case strings.HasPrefix(name, "heals"):
		status.Conditions = []Condition{{Type: "Ready", Status: "True"}}
	case strings.HasPrefix(name, "fails"):
		status.Conditions = failed
	}
	return &Instance{Status: status}, nil
}

func TestRetriesRunInBatchesAndStopWhereNoneHeals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		diagnoses := []*Diagnosis{{Name: "unsure", State: Failed, RetryFixes: Unknown}, {Name: "locked", State: Retrying, RetryFixes: Yes}}
		for line := range strings.FieldsSeq("direct/fails1 azure/heals1 direct/fails2 direct/heals2 azure/hangs azure/edited azure/heals3") {
			registration, name, _ := strings.Cut(line, "/")
			diagnoses = append(diagnoses, &Diagnosis{Name: name, Registration: registration, State: Failed, RetryFixes: Yes, version: "17", updateRequests: 2})
		}
		cluster := &scriptedCluster{map[string]time.Time{}, map[string]string{}}
		got := map[string]Outcome{}
		Retrier{Cluster: cluster, Batch: 2, Timeout: time.Minute, Report: func(r Retried) { got[r.Instance] += r.Outcome }}.Run(t.Context(), diagnoses)

		want := map[string]Outcome{
			"fails1": FailedAgain, "fails2": FailedAgain, "heals2": NotRetried,
			"heals1": Healed, "hangs": Unfinished, "edited": NotRetried, "heals3": Healed,
		}
		if !maps.Equal(got, want) || len(cluster.patches) != 5 {
			t.Errorf("got %v after the patches %v, want %v", got, cluster.patches, want)
		}
		if gap := cluster.patchedAt["heals3"].Sub(cluster.patchedAt["hangs"]); gap != time.Minute {
			t.Errorf("the next batch started %s after one that hung", gap)
		}
		if patch := cluster.patches["heals1"]; patch != `{"metadata":{"resourceVersion":"17"},"spec":{"updateRequests":3}}` {
			t.Errorf("the patch is %s", patch)
		}
	})
}
