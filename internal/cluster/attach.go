package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"osb-proxy/internal/config"
)

const fieldManager = "osb-proxy"

// AttachOptions says which registration is to point at which proxy.
type AttachOptions struct {
	// Registration is NAME, or NAMESPACE/NAME.
	Registration string
	// URL is the broker's address at the proxy. If it is empty, the chart's Service gives it, and CA.
	URL string
	// Namespace is where that Service is.
	Namespace string
	// CA is the PEM authority of the proxy's certificate. Empty means a public one.
	CA []byte
	// Via, if set, is the HOST:PORT at which this machine reaches the proxy.
	Via string
	// AllowPlaintext lets a registration move from https to http.
	AllowPlaintext bool
	DryRun         bool
}

// Switch is what was done to a registration, or would be in a dry run.
type Switch struct {
	Registration string `json:"registration"`
	From         string `json:"from"`
	To           string `json:"to"`
	// Changed is false if there was nothing to do.
	Changed bool `json:"changed"`
	DryRun  bool `json:"dry_run"`
	// Plans counts the registration's plans, all of which attach has seen through the proxy.
	Plans int `json:"plans,omitzero"`
}

// Attach checks the way through the proxy to the broker, and then points the registration at it.
func (c *Client) Attach(ctx context.Context, o AttachOptions) (Switch, error) {
	r, err := c.readRegistration(ctx, o.Registration)
	if err != nil {
		return Switch{}, err
	}
	proxy := route{URL: strings.TrimRight(o.URL, "/"), ca: o.CA}
	if o.URL == "" {
		proxy, err = c.findRoute(ctx, o.Namespace, o.Registration)
		if err != nil {
			return Switch{}, err
		}
	}
	if isHTTPS(r.Spec.URL) && !isHTTPS(proxy.URL) && !o.AllowPlaintext {
		return Switch{}, fmt.Errorf("the broker's credentials now travel over TLS, and to %s they would not: "+
			"serve TLS (the chart's tls.existingSecret), or pass --allow-plaintext", proxy.URL)
	}
	plans, err := c.checkRoute(ctx, r, proxy, o.Via)
	if err != nil && r.Spec.SkipVerify {
		err = fmt.Errorf("%w (the proxy does not follow the registration's insecureSkipTLSVerify: "+
			"if it distrusts the broker, set the broker's tls.pin_sha256 or tls.insecure_skip_verify)", err)
	}
	if err != nil {
		return Switch{}, fmt.Errorf("%w; the registration is unchanged", err)
	}
	done, err := c.switchRegistration(ctx, o.Registration, o.DryRun, func(r *registration) (pointer, error) { return r.attachedTo(proxy) })
	done.Plans = plans
	return done, err
}

// Detach undoes Attach. A broker's authority that was put in caBundle since then stays.
func (c *Client) Detach(ctx context.Context, name string, dryRun bool) (Switch, error) {
	return c.switchRegistration(ctx, name, dryRun, (*registration).detached)
}

func isHTTPS(address string) bool { return strings.HasPrefix(strings.ToLower(address), "https:") }

// pointer is the part of a registration that attach and detach set.
type pointer struct {
	url      string
	caBundle []byte
	// attachment is the annotation's text, or empty for none.
	attachment string
}

func (r *registration) has(p pointer) bool {
	_, labelled := r.Metadata.Labels[attachedAnnotation]
	sameNote := p.attachment == r.Metadata.Annotations[attachedAnnotation] && labelled == (p.attachment != "")
	return sameNote && p.url == r.Spec.URL && bytes.Equal(p.caBundle, r.Spec.CABundle)
}

var errNotAttached = errors.New("osb-proxy attach has not changed this registration, so there is nothing to restore")

func (r *registration) detached() (pointer, error) {
	attached := r.attachment()
	if attached == nil {
		return pointer{}, errNotAttached
	}
	p := pointer{url: r.Spec.URL, caBundle: bytes.Replace(r.Spec.CABundle, []byte(attached.AddedCA), nil, 1)}
	if p.url == attached.ProxyURL {
		p.url = attached.BrokerURL
	}
	return p, nil
}

// attachedTo keeps the broker's authority in caBundle, since that is where the proxy reads it.
func (r *registration) attachedTo(proxy route) (pointer, error) {
	direct, err := r.detached()
	if errors.Is(err, errNotAttached) {
		direct = pointer{url: r.Spec.URL, caBundle: r.Spec.CABundle}
	}
	attached := attachment{BrokerURL: direct.url, ProxyURL: proxy.URL}
	if sameHost(direct.url, proxy.URL) && proxy.BrokerURL != "" { // It was pointed at the proxy by hand.
		attached.BrokerURL = proxy.BrokerURL
	}
	if isHTTPS(proxy.URL) && !r.Spec.SkipVerify {
		if len(proxy.ca) == 0 && len(direct.caBundle) > 0 {
			return pointer{}, errors.New("the registration trusts only its caBundle, so it needs the proxy's authority: pass --ca-file")
		}
		if len(proxy.ca) > 0 {
			attached.AddedCA = "\n" + string(proxy.ca)
		}
	}
	return pointer{url: proxy.URL, caBundle: slices.Concat(direct.caBundle, []byte(attached.AddedCA)), attachment: attached.String()}, nil
}

// registrations returns the resource that holds NAME or NAMESPACE/NAME, and the bare name.
func (c *Client) registrations(qualified string) (dynamic.ResourceInterface, string) {
	namespace, name := splitName(qualified)
	if namespace == "" {
		return c.dynamic.Resource(clusterServiceBrokers), name
	}
	return c.dynamic.Resource(serviceBrokers).Namespace(namespace), name
}

func (c *Client) readRegistration(ctx context.Context, qualified string) (*registration, error) {
	resource, name := c.registrations(qualified)
	r, err := getAs[registration](ctx, resource, name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no registration %s: give NAME for a ClusterServiceBroker or NAMESPACE/NAME for a ServiceBroker, "+
			"as in: kubectl get clusterservicebrokers,servicebrokers -A", qualified)
	}
	return r, err
}

// WithRegisteredCAs returns the broker as a proxy in this cluster has it: trusting its registration's caBundle.
func (c *Client) WithRegisteredCAs(ctx context.Context, b *config.Broker) (*config.Broker, error) {
	r, err := c.readRegistration(ctx, b.RegisteredAs)
	if err != nil {
		return nil, err
	}
	return b.WithExtraCAs(r.Spec.CABundle), nil
}

func getAs[T any](ctx context.Context, resource dynamic.ResourceInterface, name string) (*T, error) {
	object, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	text, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return decode[T](text)
}

func (c *Client) switchRegistration(ctx context.Context, qualified string, dryRun bool, next func(*registration) (pointer, error)) (Switch, error) {
	resource, name := c.registrations(qualified)
	var done Switch
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		r, err := c.readRegistration(ctx, qualified)
		if err != nil {
			return err
		}
		p, err := next(r)
		if err != nil {
			return err
		}
		same := r.has(p)
		done = Switch{Registration: qualified, From: r.Spec.URL, To: p.url, Changed: !same, DryRun: dryRun}
		if same || dryRun {
			return nil
		}
		_, err = resource.Patch(ctx, name, types.MergePatchType, p.patch(r.Metadata.ResourceVersion), metav1.PatchOptions{FieldManager: fieldManager})
		return err
	})
	if err != nil || dryRun {
		return done, err
	}
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return disown(ctx, resource, name) }); err != nil {
		return done, fmt.Errorf("the registration points at %s, but its next helm upgrade may report a conflict; run this again: %w", done.To, err)
	}
	return done, nil
}

func (p pointer) patch(resourceVersion string) []byte {
	var caBundle, attachment, label any // In a merge patch, null removes a field.
	if len(p.caBundle) > 0 {
		caBundle = p.caBundle
	}
	if p.attachment != "" {
		attachment = p.attachment
		label = "true"
	}
	patch, _ := json.Marshal(map[string]any{ // It holds only text.
		"metadata": map[string]any{
			"resourceVersion": resourceVersion,
			"annotations":     map[string]any{attachedAnnotation: attachment},
			"labels":          map[string]any{attachedAnnotation: label},
		},
		"spec": map[string]any{"url": p.url, "caBundle": caBundle},
	})
	return patch
}

// disown gives up the fields that a write has made ours. A server-side apply, such as Helm's, fails
// on a field that another manager owns, and takes over one that nobody does.
func disown(ctx context.Context, resource dynamic.ResourceInterface, name string) error {
	object, err := resource.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	managers := object.GetManagedFields()
	others := slices.DeleteFunc(slices.Clone(managers), func(m metav1.ManagedFieldsEntry) bool { return m.Manager == fieldManager })
	if len(others) == len(managers) {
		return nil
	}
	object.SetManagedFields(others)
	_, err = resource.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}
