package servicecatalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Cluster is what it takes to retry updates.
type Cluster interface {
	// Instance fails with ErrNoInstance if it is gone.
	Instance(ctx context.Context, namespace, name string) (*Instance, error)
	// Patch returns the generation that results.
	Patch(ctx context.Context, namespace, name string, mergePatch []byte) (int64, error)
}

// Outcome is what a retry came to.
type Outcome string

// The outcomes.
const (
	Healed      Outcome = "healed"
	FailedAgain Outcome = "failed again"
	Unfinished  Outcome = "unfinished"
	NotRetried  Outcome = "not retried"
)

// Retried is the outcome for one instance.
type Retried struct {
	Instance string  `json:"instance"`
	Outcome  Outcome `json:"outcome"`
	Reason   string  `json:"reason,omitzero"`
}

// Retrier sends updates again. It changes nothing in a spec but updateRequests.
type Retrier struct {
	Cluster Cluster
	// Batch is how many updates run at once, and Timeout how long to wait for them.
	Batch   int
	Timeout time.Duration
	// Report gets each outcome as soon as it is known.
	Report func(Retried)
}

const pollInterval = time.Second

// IsSureRetry reports whether sending the update again is all that it takes.
func (d *Diagnosis) IsSureRetry() bool { return d.State == Failed && d.RetryFixes == Yes }

// Run retries the instances of which IsSureRetry holds, and reports one outcome for each.
// After a batch in which none has healed, it leaves that broker's other instances alone.
func (r Retrier) Run(ctx context.Context, diagnoses []*Diagnosis) {
	var registrations []string
	byRegistration := map[string][]*Diagnosis{}
	for _, d := range diagnoses {
		if !d.IsSureRetry() {
			continue
		}
		if byRegistration[d.Registration] == nil {
			registrations = append(registrations, d.Registration)
		}
		byRegistration[d.Registration] = append(byRegistration[d.Registration], d)
	}
	for _, registration := range registrations {
		hopeless := false
		for batch := range slices.Chunk(byRegistration[registration], r.Batch) {
			if hopeless {
				r.skip(batch)
				continue
			}
			started := r.start(ctx, batch)
			hopeless = len(started) > 0 && r.await(ctx, started) == 0
		}
	}
}

func (r Retrier) skip(batch []*Diagnosis) {
	for _, d := range batch {
		r.Report(Retried{d.Instance(), NotRetried, "no instance of its broker healed in the last batch"})
	}
}

// runningRetry is an update that Service Catalog has been asked to send again.
type runningRetry struct {
	*Diagnosis
	generation int64
}

func (r Retrier) start(ctx context.Context, batch []*Diagnosis) []runningRetry {
	var started []runningRetry
	for _, d := range batch {
		// With the version, the patch fails if the object has changed since it was diagnosed.
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"updateRequests":%d}}`, d.version, d.updateRequests+1)
		generation, err := r.Cluster.Patch(ctx, d.Namespace, d.Name, patch)
		if err != nil {
			r.Report(Retried{d.Instance(), NotRetried, err.Error()})
			continue
		}
		started = append(started, runningRetry{d, generation})
	}
	return started
}

// await returns how many have healed.
func (r Retrier) await(ctx context.Context, running []runningRetry) (healed int) {
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	for len(running) > 0 && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		}
		var still []runningRetry
		for _, retry := range running {
			result := r.check(ctx, retry)
			if result.Outcome == Unfinished {
				still = append(still, retry)
				continue
			}
			if result.Outcome == Healed {
				healed++
			}
			r.Report(result)
		}
		running = still
	}
	for _, retry := range running {
		r.Report(r.unfinished(retry))
	}
	return healed
}

func (r Retrier) unfinished(retry runningRetry) Retried {
	return Retried{retry.Instance(), Unfinished, "no outcome after " + r.Timeout.String()}
}

func (r Retrier) check(ctx context.Context, retry runningRetry) Retried {
	instance, err := r.Cluster.Instance(ctx, retry.Namespace, retry.Name)
	switch {
	case errors.Is(err, ErrNoInstance):
		return Retried{retry.Instance(), FailedAgain, "it has been deleted"}
	case err != nil || instance.Status.ObservedGeneration < retry.generation:
		return r.unfinished(retry) // The next poll may know more.
	case instance.condition("Failed").Status == "True":
		return Retried{retry.Instance(), FailedAgain, "see kubectl describe"}
	case instance.condition("Ready").Status == "True":
		return Retried{Instance: retry.Instance(), Outcome: Healed}
	}
	return r.unfinished(retry)
}
