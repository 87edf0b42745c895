package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/cluster"
	"osb-proxy/internal/config"
	"osb-proxy/internal/schema"
)

type checkResult struct {
	OK       bool            `json:"ok"`
	Brokers  []checkedBroker `json:"brokers"`
	Problems config.Problems `json:"problems"`
}

type checkedBroker struct {
	Name       string `json:"name"`
	Mount      string `json:"mount"`
	Connection string `json:"connection,omitzero"`
	// Note says what happens on plans with neither schemas nor rules.
	Note string `json:"note,omitzero"`

	problems config.Problems
}

type checkFlags struct {
	loginFlags
	path    string
	connect bool
	cluster cluster.Access
}

func newCheck() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check --config PATH",
		Short: "Validate broker files",
		Long: `Validate broker files, and the secrets and certificates that they name, as serve would.
Every problem is listed with its file and line, and the exit status is then 1.`,
		Example: `  osb-proxy check --config brokers/
  osb-proxy check --config brokers/azure.yaml --connect`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.path == "" {
				return usageError(cmd, "--config is required")
			}
			result, err := f.check(cmd.Context())
			if err != nil {
				return err
			}
			return verdict(result.OK, emit(cmd, result, result.print))
		},
	}
	cmd.Flags().StringVar(&f.path, "config", "", "the broker file or folder at this `path`")
	cmd.Flags().BoolVar(&f.connect, "connect", false, "also fetch each broker's catalog, and report rules and paths that match nothing in it")
	cmd.Flags().StringVar(&f.cluster.Kubeconfig, "kubeconfig", "", "as for serve: trust the caBundle of each registration in the cluster that this kubeconfig `file` names")
	cmd.Flags().BoolVar(&f.cluster.InCluster, "in-cluster", false, "as for serve: the same for this pod's cluster")
	f.register(cmd.Flags())
	return cmd
}

func (f *checkFlags) check(ctx context.Context) (checkResult, error) {
	var client *cluster.Client
	if f.connect && f.cluster != (cluster.Access{}) {
		var err error
		client, err = cluster.Connect(f.cluster)
		if err != nil {
			return checkResult{}, err
		}
	}
	brokers, err := new(config.Inputs).Load(f.path)
	result := checkResult{Brokers: make([]checkedBroker, len(brokers))}
	result.Problems, _ = errors.AsType[config.Problems](err) // Load has no other error.
	var connections errgroup.Group
	connections.SetLimit(32)
	for i, b := range brokers {
		checked := &result.Brokers[i]
		checked.Name = b.Name
		checked.Mount = cmp.Or(b.Mount, "/")
		if f.connect {
			connections.Go(func() error {
				checked.connect(ctx, b, &f.loginFlags, client)
				return nil
			})
		}
	}
	_ = connections.Wait()
	for _, b := range result.Brokers {
		result.Problems = append(result.Problems, b.problems...)
	}
	result.OK = len(result.Problems) == 0
	return result, nil
}

// connect takes a nil client outside a cluster.
func (c *checkedBroker) connect(ctx context.Context, b *config.Broker, login *loginFlags, client *cluster.Client) {
	if client != nil {
		trusting, err := client.WithRegisteredCAs(ctx, b)
		if err != nil {
			c.problems = config.Problems{b.Problem("registered_as", err.Error())}
			return
		}
		b = trusting
	}
	catalog, err := login.download(ctx, b)
	switch {
	case wantsLogin(err) && !b.SignsIn() && !login.hasLogin():
		c.Connection = "reachable; it wants credentials, so pass --username or --token-file to check its catalog and rules"
	case err != nil:
		c.Connection = "failed"
		c.problems = config.Problems{connectionProblem(b, err)}
	default:
		c.Connection = "reachable, " + count(len(catalog.Services), "service")
		c.Note = unguidedNote(catalog, &b.Policy)
		c.problems = ruleProblems(b, catalog)
	}
}

func failureKind(err error) broker.FailureKind {
	if failure, ok := errors.AsType[*broker.Failure](err); ok {
		return failure.Kind
	}
	return broker.Network
}

// connectionProblem places an error at the key that mends it.
func connectionProblem(b *config.Broker, err error) config.Problem {
	kind := failureKind(err)
	switch {
	case kind == broker.Untrusted && b.Pin != nil:
		return b.Problem("tls.pin_sha256", err.Error()+"; if the broker has a new certificate, pin that one")
	case kind == broker.Untrusted:
		return b.Problem("tls.ca_file", err.Error()+"; name the authority that signed it here, or pin the certificate with tls.pin_sha256. "+
			"If it is in the registration's caBundle, pass --in-cluster or --kubeconfig")
	case kind == broker.Login || wantsLogin(err):
		return b.Problem("auth.broker", err.Error())
	}
	return b.Problem("url", err.Error())
}

func ruleProblems(b *config.Broker, catalog *schema.Catalog) config.Problems {
	var problems config.Problems
	for _, rule := range b.Policy.UnmatchedRules(catalog) {
		problems = append(problems, b.Problem(config.RuleKey(rule), "matches no plan in the broker's catalog"))
	}
	for _, path := range b.Policy.UnknownPaths(catalog) {
		key := fmt.Sprintf("%s.%s[%d]", config.RuleKey(path.Rule), path.List, path.Index)
		problems = append(problems, b.Problem(key, "no schema of the rule's plans has this path; osb-proxy plans lists those they have"))
	}
	return problems
}

func (r checkResult) print(p *page) {
	for _, b := range r.Brokers {
		if b.Connection != "" {
			p.line("%s: %s", b.Name, b.Connection)
		}
		if b.Note != "" {
			p.line("  %s", b.Note)
		}
	}
	for _, problem := range r.Problems {
		p.line("%s", problem)
	}
	if r.OK {
		p.line("ok: %s", count(len(r.Brokers), "broker"))
	} else {
		p.line("%s", count(len(r.Problems), "problem"))
	}
}
