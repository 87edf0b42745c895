package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "osb-proxy",
		Short: "A reverse proxy that gets updates past strict Open Service Brokers",
		Long: `osb-proxy stands between a platform and an Open Service Broker. It strips unchanged
provision-only parameters from updates, refuses changed ones, retries transient failures
and logs each decision.

Every flag can also be set in the environment: --data-dir is OSB_PROXY_DATA_DIR.`,
		Example: `  osb-proxy serve --broker-url https://osba.osba.svc
  osb-proxy plans catalog.json --service 'azure-postgresql-*'
  kubectl get serviceinstances -A -o json | osb-proxy recover -`,
		Version:           version,
		SilenceUsage:      true,
		SilenceErrors:     true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, err.Error()) })
	root.PersistentFlags().VarP(new(textOutput), "output", "o", "output format: text or json")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(newServe(), newCheck(), newPlans(), newExplain(), newAdopt(), newRecover(), newInstances())
	return root
}

// readEnvironment fills the flags that the command line leaves out.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "OSB_PROXY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && flag.Name != "version" && flag.Name != "help" {
			if invalid := flags.Set(flag.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, invalid))
			}
		}
	})
	return err
}

func usageError(cmd *cobra.Command, problem string) error {
	return exitError{exitUsage, fmt.Errorf("%s; see %s --help", problem, cmd.CommandPath())}
}

// arguments accepts from least to most arguments; most may be -1 for any number.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return usageError(cmd, "usage: "+cmd.UseLine())
		}
		return nil
	}
}
