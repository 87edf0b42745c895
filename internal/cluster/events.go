package cluster

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/servicecatalog"
)

const (
	maxQueuedEvents = 1000
	maxEventMessage = 1000
	eventTimeout    = 10 * time.Second
	// mirrorLag is how long an Event waits for the mirror to have its instance.
	mirrorLag = 5 * time.Second

	normalEvent  = "Normal"
	warningEvent = "Warning"
)

var coreEvents = schema.GroupVersionResource{Version: "v1", Resource: "events"}

// objectRef names one of Service Catalog's objects. kubectl describe finds Events by the UID.
type objectRef struct{ Kind, Namespace, Name, UID string }

func newObjectRef(kind string, meta servicecatalog.Metadata) objectRef {
	return objectRef{Kind: kind, Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID}
}

type event struct {
	severity, reason, message string

	// about is empty if the object is to be found by instanceID, before giveUp.
	about      objectRef
	instanceID string
	giveUp     time.Time
}

// emit queues an Event, or drops it if the API server is far behind.
func (a *Agent) emit(e event) {
	select {
	case a.events <- e:
	default:
		a.Metrics.eventsDropped.Inc()
	}
}

// writeEvents tries each Event once: the log has the same facts.
func (a *Agent) writeEvents(ctx context.Context) {
	warn := rate.Sometimes{Interval: time.Minute}
	for {
		select {
		case <-ctx.Done():
			return
		case e := <-a.events:
			if e.instanceID != "" {
				e.about = a.awaitInstance(ctx, e)
			}
			if e.about == (objectRef{}) {
				continue
			}
			if err := a.Client.createEvent(ctx, e); err != nil {
				a.Metrics.eventsDropped.Inc()
				warn.Do(func() { a.Log.Warn("cannot write an Event", zap.Error(err)) })
			}
		}
	}
}

// awaitInstance returns the one object of an event's instance, or the zero value.
func (a *Agent) awaitInstance(ctx context.Context, e event) objectRef {
	var refs []instanceRef
	isMirrored := func(context.Context) (bool, error) {
		refs = a.instances.lookUp(e.instanceID)
		return len(refs) > 0, nil
	}
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Until(e.giveUp), true, isMirrored) // refs says how it ended.
	if len(refs) != 1 {
		return objectRef{}
	}
	return refs[0].objectRef
}

func (c *Client) createEvent(ctx context.Context, e event) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	now := time.Now().UTC().Format(time.RFC3339)
	object := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1",
		"kind":       "Event",
		"metadata":   map[string]any{"generateName": "osb-proxy-"},
		"involvedObject": map[string]any{
			"apiVersion": serviceCatalog.String(), "kind": e.about.Kind,
			"namespace": e.about.Namespace, "name": e.about.Name, "uid": e.about.UID,
		},
		"type":           e.severity,
		"reason":         e.reason,
		"message":        osb.Clip(e.message, maxEventMessage),
		"source":         map[string]any{"component": "osb-proxy"},
		"firstTimestamp": now,
		"lastTimestamp":  now,
		"count":          1,
	}}
	namespace := cmp.Or(e.about.Namespace, metav1.NamespaceDefault)
	_, err := c.dynamic.Resource(coreEvents).Namespace(namespace).Create(ctx, object, metav1.CreateOptions{})
	return err
}
