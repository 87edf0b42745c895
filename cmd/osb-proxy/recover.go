package main

import (
	"strings"

	"github.com/spf13/cobra"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/servicecatalog"
)

type recovery struct {
	Checked      int                         `json:"checked"`
	OtherObjects int                         `json:"other_objects"`
	Instances    []*servicecatalog.Diagnosis `json:"instances"`
}

func newRecover() *cobra.Command {
	var source catalogFlags
	var location string
	cmd := &cobra.Command{
		Use:   "recover FILE|-",
		Short: "Say why instances are failed or stuck, and print the commands that fix them",
		Long: `Read ServiceInstances, as lists or single objects in JSON or YAML. For each one that is Failed or
retrying without end, print the cause, whether a retry through the proxy fixes it, and the kubectl
command to run. It changes nothing by itself.

With a catalog it runs the proxy's filter on each edit, which settles most that are only "likely".`,
		Example: `  kubectl get serviceinstances -A -o json | osb-proxy recover -
  osb-proxy recover instances.json --catalog catalog.json -o json`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeFiles("json", "yaml", "yml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var catalog *schema.Catalog
			var policy *filter.Policy
			var err error
			if location != "" || source.configPath != "" {
				if catalog, policy, err = source.load(cmd.Context(), location); err != nil {
					return err
				}
			}
			var result recovery
			reader := servicecatalog.Reader{Visit: func(instance *servicecatalog.Instance) {
				if diagnosis := servicecatalog.Diagnose(instance, catalog, policy); diagnosis != nil {
					result.Instances = append(result.Instances, diagnosis)
				}
			}}
			if err := readInput(args[0], reader.Read); err != nil {
				return err
			}
			result.Checked, result.OtherObjects = reader.Instances, reader.Others
			return emit(cmd, result, result.print)
		},
	}
	cmd.Flags().StringVar(&location, "catalog", "", "the `catalog`: a file or a broker's URL")
	source.register(cmd.Flags())
	return cmd
}

func (r recovery) print(p *page) {
	for _, d := range r.Instances {
		p.line("%s: %s", strings.TrimPrefix(d.Namespace+"/"+d.Name, "/"), d.State)
		p.line("  Cause: %s", d.Cause)
		p.line("  A retry through the proxy fixes it: %s", d.RetryFixes)
		p.line("  %s", d.Advice)
		if d.Command != "" {
			p.line("    %s", d.Command)
		}
		p.line("")
	}
	p.line("Failed or stuck: %d of %s.", len(r.Instances), count(r.Checked, "instance"))
	p.passedOver(r.OtherObjects)
}
