// Package cluster is everything that talks to Kubernetes: reading Service Catalog's objects, proof
// from their status, Events, admission, and the broker's registration.
package cluster

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

var serviceCatalog = schema.GroupVersion{Group: "servicecatalog.k8s.io", Version: "v1beta1"}

// Service Catalog's resources.
var (
	serviceInstances      = serviceCatalog.WithResource("serviceinstances")
	clusterServiceBrokers = serviceCatalog.WithResource("clusterservicebrokers")
	serviceBrokers        = serviceCatalog.WithResource("servicebrokers")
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
	// Namespace is the one that the kubeconfig's context names, or "default".
	Namespace string

	config  *rest.Config
	dynamic dynamic.Interface
}

// Connect reads the credentials. It sends no request, so it succeeds while the API server is down.
func Connect(access Access) (*Client, error) {
	config, namespace, err := access.load()
	if clientcmd.IsEmptyConfig(err) {
		return nil, ErrNoKubeconfig
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load the cluster's credentials: %w", err)
	}
	config.UserAgent = "osb-proxy"
	config.QPS = -1 // Callers bound their own concurrency, and the API server has its own limits.
	config.WarningHandler = rest.NoWarnings{}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster's credentials: %w", err)
	}
	return &Client{Namespace: namespace, config: config, dynamic: client}, nil
}

func (a Access) load() (config *rest.Config, namespace string, err error) {
	if a.InCluster {
		config, err = rest.InClusterConfig()
		return config, "default", err
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = a.Kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: a.Context})
	config, err = loader.ClientConfig()
	if err != nil {
		return nil, "", err
	}
	namespace, _, err = loader.Namespace()
	return config, namespace, err
}
