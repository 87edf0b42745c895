package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"osb-proxy/internal/textfile"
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
		Args:          cobra.ArbitraryArgs,
		RunE:          helpOrUnknown,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(readEnvironment(cmd.Flags()), checkFileNames(cmd.Flags()))
		},
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, err.Error()) })
	root.PersistentFlags().VarP(new(textOutput), "output", "o", "output format: text or json")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp))
	root.AddCommand(newServe(), newCheck(), newPlans(), newExplain(), newAdopt(), newRecover(), newInstances(), newAttach(), newDetach())
	return root
}

// helpOrUnknown runs a command that only groups others.
func helpOrUnknown(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	problem := fmt.Sprintf("unknown command %q", args[0])
	cmd.SuggestionsMinimumDistance = 2
	if len(cmd.SuggestionsFor(args[0])) > 0 {
		problem += fmt.Sprintf(" (did you mean %s?)", cmd.SuggestionsFor(args[0])[0])
	}
	return usageError(cmd, problem)
}

// alternatives are flags that stand in for each other: one on the command line beats the other's variable.
var alternatives = map[string]string{
	"broker-url": "config", "config": "broker-url", "postgres-url": "postgres-url-file", "postgres-url-file": "postgres-url",
}

// readEnvironment fills the flags that the command line leaves out.
func readEnvironment(flags *pflag.FlagSet) (err error) {
	given := map[string]bool{"version": true, "help": true}
	flags.Visit(func(flag *pflag.Flag) {
		given[flag.Name] = true
		given[alternatives[flag.Name]] = true
	})
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "OSB_PROXY_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !given[flag.Name] {
			if invalid := flags.Set(flag.Name, value); invalid != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", name, invalid))
			}
		}
	})
	return err
}

// checkFileNames looks at every flag whose help calls its value a file, folder or path.
func checkFileNames(flags *pflag.FlagSet) error {
	var problems []error
	flags.Visit(func(flag *pflag.Flag) {
		kind, _ := pflag.UnquoteUsage(flag)
		if kind != "file" && kind != "folder" && kind != "path" {
			return
		}
		if err := textfile.CheckName(flag.Value.String()); err != nil {
			problems = append(problems, fmt.Errorf("--%s: %w", flag.Name, err))
		}
	})
	return errors.Join(problems...)
}

func usageError(cmd *cobra.Command, problem string) error {
	return exitError{exitUsage, fmt.Errorf("%s; see %s --help", problem, cmd.CommandPath())}
}

// arguments accepts from least to most arguments; most may be -1 for any number.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || (most >= 0 && len(args) > most) {
			return usageError(cmd, "usage: "+cmd.UseLine())
		}
		return nil
	}
}
