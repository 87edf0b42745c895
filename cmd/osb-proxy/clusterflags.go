package main

import (
	"cmp"

	"github.com/spf13/pflag"

	"osb-proxy/internal/cluster"
)

// clusterFlags chooses a cluster and a namespace, as kubectl's flags of the same names do.
type clusterFlags struct {
	access        cluster.Access
	namespace     string
	allNamespaces bool
}

// register adds --kubeconfig and --context.
func (f *clusterFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.access.Kubeconfig, "kubeconfig", "", "kubeconfig `file` (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.access.Context, "context", "", "`name` of the kubeconfig context to use")
}

// registerNamespace adds -n and -A.
func (f *clusterFlags) registerNamespace(flags *pflag.FlagSet) {
	flags.StringVarP(&f.namespace, "namespace", "n", "", "`namespace` to look in (default: that of the context)")
	flags.BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in all namespaces")
}

// connect also returns the chosen namespace, which is empty for all of them.
func (f *clusterFlags) connect() (*cluster.Client, string, error) {
	client, err := cluster.Connect(f.access)
	if err != nil {
		return nil, "", err
	}
	if f.allNamespaces {
		return client, "", nil
	}
	return client, cmp.Or(f.namespace, client.Namespace), nil
}
