// Package cluster is everything that talks to Kubernetes: reading Service Catalog's objects, proof
// from their status, Events, admission, and the broker's registration.
package cluster

import (
	"errors"
	"fmt"
	"path"
	"sync"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

var serviceCatalog = schema.GroupVersion{Group: "servicecatalog.k8s.io", Version: "v1beta1"}

// Service Catalog's resources.
var (
	serviceInstances      = serviceCatalog.WithResource("serviceinstances")
	clusterServiceBrokers = serviceCatalog.WithResource("clusterservicebrokers")
	serviceBrokers        = serviceCatalog.WithResource("servicebrokers")
	clusterServiceClasses = serviceCatalog.WithResource("clusterserviceclasses")
	serviceClasses        = serviceCatalog.WithResource("serviceclasses")
	clusterServicePlans   = serviceCatalog.WithResource("clusterserviceplans")
	servicePlans          = serviceCatalog.WithResource("serviceplans")
)

// ErrNoKubeconfig says that there is neither a kubeconfig nor a pod's service account.
var ErrNoKubeconfig = errors.New("found no kubeconfig: set KUBECONFIG or pass --kubeconfig")

// Access says how to reach a cluster. The zero value finds one as kubectl does.
type Access struct {
	Kubeconfig string
	Context    string
	// InCluster uses the pod's service account, whatever kubeconfig there is.
	InCluster bool
}

// Client is a connection to one cluster.
type Client struct {
	// Namespace is the one that the kubeconfig's context names, or the pod's, or "default".
	Namespace string

	config  *rest.Config
	dynamic dynamic.Interface
	// rest gives answers as bytes, for the reads that must not hold whole objects in memory.
	rest *rest.RESTClient
}

// silenceKlog keeps client-go's own lines, which may quote objects, off standard error.
var silenceKlog = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// Connect reads the credentials. It sends no request, so it succeeds while the API server is down.
func Connect(access Access) (*Client, error) {
	silenceKlog()
	config, namespace, err := access.load()
	if clientcmd.IsEmptyConfig(err) && access.InCluster {
		return nil, errors.New("--in-cluster needs a pod with a service account token; elsewhere, pass --kubeconfig")
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoKubeconfig
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the cluster's credentials: %w", err)
	}
	config.UserAgent = "osb-proxy"
	config.QPS = -1 // Callers bound their own concurrency, and the API server has its own limits.
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster's credentials: %w", err)
	}
	return &Client{Namespace: namespace, config: config, dynamic: dynamic.New(client), rest: client}, nil
}

func (a Access) load() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.Kubeconfig
	if a.InCluster {
		rules = new(clientcmd.ClientConfigLoadingRules) // With no file to read, the loader turns to the pod.
	}
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.Context})
	config, err = loader.ClientConfig()
	if err != nil {
		return nil, "", err
	}
	namespace, _, err = loader.Namespace()
	return config, namespace, err
}

// request starts a GET of a resource in a namespace, or in all if that is empty.
func (c *Client) request(resource schema.GroupVersionResource, namespace string) *rest.Request {
	root := path.Join("/apis", resource.Group, resource.Version)
	return c.rest.Get().AbsPath(root).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}

// isLasting reports whether asking again would not help: the object or its API is missing, or access is denied.
func isLasting(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}
