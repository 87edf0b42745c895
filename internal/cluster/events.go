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
				refs := a.awaitRefs(ctx, e.instanceID, time.Until(e.giveUp))
				if len(refs) != 1 {
					continue
				}
				e.about = refs[0].objectRef
			}
			if err := a.Client.createEvent(ctx, e); err != nil {
				a.Metrics.eventsDropped.Inc()
				warn.Do(func() { a.Log.Warn("cannot write an Event", zap.Error(err)) })
			}
		}
	}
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
