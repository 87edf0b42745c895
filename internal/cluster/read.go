package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"osb-proxy/internal/servicecatalog"
)

const (
	readPageSize = "500"
	readTimeout  = time.Minute
)

// Reader is how commands read Service Catalog's objects. It decodes each answer straight into the few
// fields that matter, a page at a time. It is not safe for concurrent use.
type Reader struct {
	client *Client

	clusterWide *scopeOfferings
	// namespaced is of the latest namespace alone, since instances are listed by namespace.
	namespaced *scopeOfferings
	attached   map[string]bool
}

type scopeOfferings struct {
	namespace string
	offerings servicecatalog.Offerings
	err       error
}

// Reader returns a new Reader.
func (c *Client) Reader() *Reader { return &Reader{client: c, attached: map[string]bool{}} }

func fetchInto(ctx context.Context, request *rest.Request, into any) error {
	result := request.Timeout(readTimeout).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	err := json.Unmarshal(body, into)
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return fmt.Errorf("%s has the wrong type", mismatch.JSONPointer) // The error itself may quote a value.
	}
	return err
}

func listPages[T any](ctx context.Context, r *Reader, resource schema.GroupVersionResource, namespace string, visit func(*T) error) error {
	next := ""
	for {
		var page struct {
			Metadata struct {
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []*T `json:"items"`
		}
		request := r.client.request(resource, namespace).Param("limit", readPageSize).Param("continue", next)
		err := fetchInto(ctx, request, &page)
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("the cluster has no %s; is Service Catalog installed there?", resource.GroupResource())
		}
		if err != nil {
			return fmt.Errorf("cannot list %s: %w", resource.Resource, err)
		}
		for _, item := range page.Items {
			if err := visit(item); err != nil {
				return err
			}
		}
		next = page.Metadata.Continue
		if next == "" {
			return nil
		}
	}
}

func listAll[T any](ctx context.Context, r *Reader, resource schema.GroupVersionResource, namespace string) ([]*T, error) {
	var items []*T
	err := listPages(ctx, r, resource, namespace, func(item *T) error {
		items = append(items, item)
		return nil
	})
	return items, err
}

// Instances visits the instances of a namespace, or of all if it is empty.
func (r *Reader) Instances(ctx context.Context, namespace string, visit func(*servicecatalog.Instance) error) error {
	return listPages(ctx, r, serviceInstances, namespace, visit)
}

// Instance reads one instance. Its error may be servicecatalog.ErrNoInstance.
func (r *Reader) Instance(ctx context.Context, namespace, name string) (*servicecatalog.Instance, error) {
	instance := new(servicecatalog.Instance)
	err := fetchInto(ctx, r.client.request(serviceInstances, namespace).Name(name), instance)
	if apierrors.IsNotFound(err) {
		return nil, servicecatalog.ErrNoInstance
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s/%s: %w", namespace, name, err)
	}
	return instance, nil
}

// Namesakes returns a few of the instances that have this name, in any namespace. It finds none without the right to list all.
func (r *Reader) Namesakes(ctx context.Context, name string) []string {
	var list struct {
		Items []*servicecatalog.Instance `json:"items"`
	}
	selector := fields.OneTermEqualSelector("metadata.name", name).String()
	_ = fetchInto(ctx, r.client.request(serviceInstances, "").Param("fieldSelector", selector).Param("limit", "3"), &list)
	var names []string
	for _, instance := range list.Items {
		names = append(names, instance.Name())
	}
	return names
}

// Patch applies a patch to an instance, and returns the generation that results.
func (r *Reader) Patch(ctx context.Context, namespace, name string, mergePatch []byte) (generation int64, err error) {
	var patched servicecatalog.Instance
	request := r.client.rest.Patch(types.MergePatchType).AbsPath("apis", serviceCatalog.Group, serviceCatalog.Version).
		Namespace(namespace).Resource(serviceInstances.Resource).Name(name).Body(mergePatch)
	err = fetchInto(ctx, request, &patched)
	return patched.Metadata.Generation, err
}

// AddSecrets adds the Secrets that an instance refers to, unless they are there already or do not exist.
func (r *Reader) AddSecrets(ctx context.Context, secrets servicecatalog.Secrets, instance *servicecatalog.Instance) error {
	namespace := instance.Metadata.Namespace
	for _, source := range instance.Spec.ParametersFrom {
		if source.Secret.Name == "" || secrets.Has(namespace, source) {
			continue
		}
		var secret jsontext.Value
		request := r.client.rest.Get().AbsPath("api", "v1").Namespace(namespace).Resource(coreSecrets.Resource).Name(source.Secret.Name)
		err := fetchInto(ctx, request, &secret)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot read a Secret of %s: %w", instance.Name(), err)
		}
		secrets.Add(secret)
	}
	return nil
}

// Offering returns an instance's class with its plans, or nil if the cluster has no such class.
func (r *Reader) Offering(ctx context.Context, instance *servicecatalog.Instance) (*servicecatalog.Offering, error) {
	if !instance.Spec.IsNamespaced() {
		if r.clusterWide == nil {
			r.clusterWide = r.readScope(ctx, "", clusterServiceClasses, clusterServicePlans)
		}
		return r.clusterWide.offerings.Find(&instance.Spec), r.clusterWide.err
	}
	if r.namespaced == nil || r.namespaced.namespace != instance.Metadata.Namespace {
		r.namespaced = r.readScope(ctx, instance.Metadata.Namespace, serviceClasses, servicePlans)
	}
	return r.namespaced.offerings.Find(&instance.Spec), r.namespaced.err
}

func (r *Reader) readScope(ctx context.Context, namespace string, classResource, planResource schema.GroupVersionResource) *scopeOfferings {
	classes, err := listAll[servicecatalog.Class](ctx, r, classResource, namespace)
	if err != nil {
		return &scopeOfferings{namespace: namespace, err: fmt.Errorf("%w; pass --catalog instead", err)}
	}
	plans, err := listAll[servicecatalog.Plan](ctx, r, planResource, namespace)
	if err != nil {
		return &scopeOfferings{namespace: namespace, err: err}
	}
	offerings, err := servicecatalog.NewOfferings(classes, plans)
	return &scopeOfferings{namespace, offerings, err}
}

// IsAttached reports whether attach has pointed a registration at the proxy, and it still points there.
// False proves nothing: the registration may have been edited by hand, or be unreadable.
func (r *Reader) IsAttached(ctx context.Context, name string) bool {
	if attached, known := r.attached[name]; known {
		return attached
	}
	r.attached[name] = false
	if registration, err := r.client.readRegistration(ctx, name); err == nil {
		note := registration.attachment()
		r.attached[name] = note != nil && note.ProxyURL == registration.Spec.URL
	}
	return r.attached[name]
}
