package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"osb-proxy/internal/config"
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

	problems config.Problems
}

func newCheck() *cobra.Command {
	var path string
	var connect bool
	var login loginFlags
	cmd := &cobra.Command{
		Use:   "check --config PATH",
		Short: "Validate broker files",
		Long: `Validate broker files, and the secrets and certificates that they name, as serve would.
Every problem is listed with its file and line, and the exit status is then 1.`,
		Example: `  osb-proxy check --config brokers/
  osb-proxy check --config brokers/azure.yaml --connect`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if path == "" {
				return usageError(cmd, "--config is required")
			}
			brokers, err := new(config.Inputs).Load(path)
			result := checkResult{Brokers: make([]checkedBroker, len(brokers))}
			result.Problems, _ = errors.AsType[config.Problems](err)
			var tries errgroup.Group
			tries.SetLimit(32)
			for i, b := range brokers {
				if result.Brokers[i] = (checkedBroker{Name: b.Name, Mount: cmp.Or(b.Mount, "/")}); connect {
					tries.Go(func() error {
						result.Brokers[i].connect(cmd.Context(), b, &login)
						return nil
					})
				}
			}
			_ = tries.Wait()
			for _, b := range result.Brokers {
				result.Problems = append(result.Problems, b.problems...)
			}
			result.OK = len(result.Problems) == 0
			return verdict(result.OK, emit(cmd, result, result.print))
		},
	}
	cmd.Flags().StringVar(&path, "config", "", "the broker file or folder at this `path`")
	cmd.Flags().BoolVar(&connect, "connect", false, "also fetch each broker's catalog, and report rules that match no plan")
	login.register(cmd.Flags())
	return cmd
}

// verdict turns a result that has been printed into an exit status.
func verdict(ok bool, err error) error {
	if err == nil && !ok {
		return exitError{status: exitFailed}
	}
	return err
}

func (c *checkedBroker) connect(ctx context.Context, b *config.Broker, login *loginFlags) {
	read, err := login.download(ctx, b)
	switch {
	case wantsLogin(err) && !b.SignsIn() && login.username+login.tokenFile == "":
		c.Connection = "reachable; it wants credentials, so pass --username or --token-file to check its catalog and rules"
	case err != nil && strings.Contains(err.Error(), "unknown authority"):
		c.Connection, c.problems = "failed", config.Problems{b.Problem("tls.ca_file", err.Error()+"; name its authority here")}
	case wantsLogin(err), err != nil && strings.Contains(err.Error(), "OAuth2"):
		c.Connection, c.problems = "failed", config.Problems{b.Problem("auth.broker", err.Error())}
	case err != nil:
		c.Connection, c.problems = "failed", config.Problems{b.Problem("url", err.Error())}
	default:
		c.Connection = "reachable, " + count(len(read.Services), "service")
		for _, i := range b.Policy.UnmatchedRules(read) {
			c.problems = append(c.problems, b.Problem(config.RuleKey(i), "matches no plan in the broker's catalog"))
		}
	}
}

func (r checkResult) print(p *page) {
	for _, b := range r.Brokers {
		if b.Connection != "" {
			p.line("%s: %s", b.Name, b.Connection)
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
