package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"osb-proxy/internal/config"
	"osb-proxy/internal/record"
)

// Records is the proxy's store, as far as admission reads it.
type Records interface {
	// Record returns an instance's record, or nil, and what its fingerprints are made with.
	Record(ctx context.Context, broker, instanceID string) (*record.Record, record.Fingerprinter, error)
}

// AgentOptions is what an Agent works with.
type AgentOptions struct {
	Client  *Client
	Log     *zap.Logger
	Metrics *Metrics
	// Records is nil if the agent serves no admission webhook. It then follows no classes or plans.
	Records Records
}

// Agent is a running proxy's side in the cluster. It gives proof, writes Events, judges edits and
// follows registrations. Only Claim ever waits for the API server.
type Agent struct {
	AgentOptions

	instances     *mirror[instanceRef]
	registrations scoped[*registration]
	offerings     *offerings
	events        chan event
	workers       []func(context.Context)

	brokers              atomic.Pointer[[]*config.Broker]
	registrationsChanged chan struct{}
	// faults holds what was last reported of each broker's registration. Only Configure uses it.
	faults map[string]fault
}

// NewAgent returns an agent that knows nothing until Run is called.
func NewAgent(o AgentOptions) *Agent {
	a := &Agent{
		AgentOptions:         o,
		events:               make(chan event, maxQueuedEvents),
		registrationsChanged: make(chan struct{}, 1),
	}
	a.brokers.Store(new([]*config.Broker))
	a.workers = append(a.workers, a.writeEvents)
	a.instances = follow(a, serviceInstances, trimInstance, nil)
	a.registrations = followScoped(a, clusterServiceBrokers, serviceBrokers, trimRegistration, a.signalRegistrations)
	if o.Records != nil {
		a.offerings = followOfferings(a)
	}
	o.Metrics.agent.Store(a)
	return a
}

// Run follows the cluster until ctx ends.
func (a *Agent) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, work := range a.workers {
		running.Go(func() { work(ctx) })
	}
	running.Wait()
}

func follow[T any](a *Agent, resource schema.GroupVersionResource, trim func([]byte) (T, string, error), changed func()) *mirror[T] {
	m := (&mirror[T]{client: a.Client, log: a.Log, resource: resource, trim: trim, changed: changed}).open()
	a.workers = append(a.workers, m.run)
	return m
}

// awaitList waits until the first list has succeeded or failed, or ctx ends, and returns err.
func (m *mirror[T]) awaitList(ctx context.Context) error {
	listed := func(context.Context) (bool, error) { return !errors.Is(m.err(), errNotListed), nil }
	_ = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, listed) // err says how it ended.
	return m.err()
}

// scoped is a kind that Service Catalog has twice: for the cluster, and in namespaces.
type scoped[T any] struct{ cluster, namespaced *mirror[T] }

func followScoped[T any](a *Agent, cluster, namespaced schema.GroupVersionResource, trim func([]byte) (T, string, error), changed func()) scoped[T] {
	return scoped[T]{follow(a, cluster, trim, changed), follow(a, namespaced, trim, changed)}
}

// of returns the mirror that holds the object called NAME or NAMESPACE/NAME.
func (s scoped[T]) of(name string) *mirror[T] {
	if namespace, _ := splitName(name); namespace != "" {
		return s.namespaced
	}
	return s.cluster
}

func (s scoped[T]) get(name string) (T, bool) { return s.of(name).get(name) }

func decode[T any](object []byte) (*T, error) {
	value := new(T)
	return value, json.Unmarshal(object, value)
}
