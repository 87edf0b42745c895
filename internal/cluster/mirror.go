package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"osb-proxy/internal/servicecatalog"
)

// A mirror follows every object of a resource, and keeps of each only a T.
type mirror[T any] struct {
	client   *Client
	log      *zap.Logger
	resource schema.GroupVersionResource
	// trim makes a T of an object's JSON, and gives the text by which lookUp finds it.
	trim func(object []byte) (value T, index string, err error)
	// changed, if not nil, is called after each change. It must not block.
	changed func()

	store    cache.Indexer
	informer cache.Controller
	failure  atomic.Pointer[error]
}

const lookUpIndex = "index"

var errNotListed = errors.New("the cluster's objects have not been listed yet")

// open prepares the mirror. It is empty until run is called.
func (m *mirror[T]) open() *mirror[T] {
	m.failure.Store(&errNotListed)
	notify := func(any) {
		if m.changed != nil {
			m.changed()
		}
	}
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: m.list, WatchFuncWithContext: m.watch}, m),
		Transform:     m.transform,
		Indexers:      cache.Indexers{lookUpIndex: func(object any) ([]string, error) { return []string{object.(*trimmed[T]).index}, nil }},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, next any) { notify(next) }},
	})
	m.store = store.(cache.Indexer)
	m.informer = informer
	return m
}

// IsWatchListSemanticsUnSupported makes the informer start with list, which is several times quicker
// than a watch that builds each object in full.
func (*mirror[T]) IsWatchListSemanticsUnSupported() bool { return true }

func (m *mirror[T]) run(ctx context.Context) { m.informer.RunWithContext(ctx) }

// err returns why the mirror may be out of date, or nil.
func (m *mirror[T]) err() error {
	if err := *m.failure.Load(); err != nil {
		return err
	}
	if !m.informer.HasSynced() {
		return errNotListed
	}
	return nil
}

// get finds an object by NAME or NAMESPACE/NAME.
func (m *mirror[T]) get(name string) (value T, found bool) {
	object, found, _ := m.store.GetByKey(name) // A store in memory has no errors.
	if !found {
		return value, false
	}
	return object.(*trimmed[T]).value, true
}

func (m *mirror[T]) lookUp(index string) []T {
	objects, _ := m.store.ByIndex(lookUpIndex, index) // The index exists.
	values := make([]T, len(objects))
	for i, object := range objects {
		values[i] = object.(*trimmed[T]).value
	}
	return values
}

// list trims each item as it arrives: an API server may answer with all objects at once.
func (m *mirror[T]) list(ctx context.Context, options metav1.ListOptions) (_ runtime.Object, err error) {
	defer func() { m.note(ctx, err) }()
	body, err := m.client.request(m.resource, "").SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()

	var page struct {
		Metadata metav1.ListMeta        `json:"metadata"`
		Items    []runtime.RawExtension `json:"items"`
	}
	trimItem := json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, item *runtime.RawExtension) error {
		object, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		item.Object, err = m.newTrimmed(object)
		return err
	})
	if err := json.UnmarshalRead(body, &page, json.WithUnmarshalers(trimItem)); err != nil {
		return nil, err
	}
	return &metav1.List{ListMeta: page.Metadata, Items: page.Items}, nil
}

func (m *mirror[T]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	watcher, err := m.client.dynamic.Resource(m.resource).Watch(ctx, options)
	m.note(ctx, err)
	return watcher, err
}

// transform trims the objects that come from a watch.
func (m *mirror[T]) transform(object any) (any, error) {
	whole, ok := object.(*unstructured.Unstructured)
	if !ok {
		return object, nil
	}
	text, err := whole.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return m.newTrimmed(text)
}

// note keeps the result of a call, and logs the start and the end of a fault.
func (m *mirror[T]) note(ctx context.Context, err error) {
	before := *m.failure.Swap(&err)
	wasFailing := before != nil && !errors.Is(before, errNotListed)
	resource := zap.String("resource", m.resource.Resource)
	switch {
	case ctx.Err() != nil:
	case err != nil && !wasFailing:
		m.log.Warn("cannot read the cluster", resource, zap.Error(err))
	case err == nil && wasFailing:
		m.log.Info("reading the cluster again", resource)
	}
}

// trimmed is a T in the form that an informer stores. It is never changed.
type trimmed[T any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	value T
	index string
}

func (t *trimmed[T]) DeepCopyObject() runtime.Object { return new(*t) }

func (m *mirror[T]) newTrimmed(object []byte) (*trimmed[T], error) {
	var header struct {
		Metadata servicecatalog.Metadata `json:"metadata"`
	}
	if err := json.Unmarshal(object, &header); err != nil {
		return nil, err
	}
	meta := header.Metadata
	t := &trimmed[T]{ObjectMeta: metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, ResourceVersion: meta.ResourceVersion}}
	// An object of an unexpected shape stays empty, so that it cannot hold up the others.
	if value, index, err := m.trim(object); err == nil {
		t.value = value
		t.index = index
	}
	return t, nil
}
