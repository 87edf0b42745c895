package main

import "github.com/spf13/cobra"

func newDetach() *cobra.Command {
	var target clusterFlags
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "detach REGISTRATION",
		Short: "Point a registration back at its broker",
		Long: `Restore the url and caBundle that attach changed in a ClusterServiceBroker (NAME) or a
ServiceBroker (NAMESPACE/NAME). The proxy need not be running.`,
		Example: "  osb-proxy detach osba",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, _, err := target.connect()
			if err != nil {
				return err
			}
			done, err := client.Detach(cmd.Context(), args[0], dryRun)
			if err != nil {
				return err
			}
			return emit(cmd, done, func(p *page) { printSwitch(p, done) })
		},
	}
	target.register(cmd.Flags())
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would change, and change nothing")
	return cmd
}
