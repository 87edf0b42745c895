package main

import (
	"context"

	"github.com/spf13/cobra"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/servicecatalog"
	"osb-proxy/internal/store"
)

type pruneResult struct {
	Gone   []instanceSummary `json:"gone"`
	DryRun bool              `json:"dry_run"`
}

func (f *instanceFlags) newPrune() *cobra.Command {
	var target clusterFlags
	var dryRun, unnamed bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Drop the records of instances that are gone from the cluster",
		Long: `Drop the records whose ServiceInstance no longer exists, because it was deleted around the proxy.
Records from Cloud Foundry stay. Do not prune a store that several clusters share.`,
		Example: "  kubectl exec -n osb deploy/osb-proxy -- osb-proxy instances prune --dry-run",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			return f.use(ctx, func(records admin.Records, about admin.Info) error {
				// Records first: an instance that is created meanwhile then has no record to lose.
				var entries []admin.Entry
				if err := f.each(ctx, records, about, func(e admin.Entry) { entries = append(entries, e) }); err != nil {
					return err
				}
				ids, err := instanceIDs(ctx, &target)
				if err != nil {
					return err
				}
				gone, err := admin.Gone(entries, ids, unnamed)
				if err != nil {
					return err
				}
				result := pruneResult{DryRun: dryRun}
				var keys []store.Key
				for _, e := range gone {
					result.Gone = append(result.Gone, summarise(e))
					keys = append(keys, e.Key)
				}
				if !dryRun {
					forget := func(batch []store.Key) admin.Request { return admin.Request{Forget: batch} }
					if _, err := inBatches(ctx, records, keys, forget); err != nil {
						return err
					}
				}
				return emit(cmd, result, result.print)
			})
		},
	}
	target.register(cmd.Flags())
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only list them")
	cmd.Flags().BoolVar(&unnamed, "unnamed", false, "include records with no name, which may be from another platform")
	return cmd
}

// instanceIDs returns those of all namespaces.
func instanceIDs(ctx context.Context, target *clusterFlags) ([]string, error) {
	client, _, err := target.connect()
	if err != nil {
		return nil, err
	}
	var ids []string
	err = client.Reader().Instances(ctx, "", func(instance *servicecatalog.Instance) error {
		ids = append(ids, instance.Spec.ExternalID)
		return nil
	})
	return ids, err
}

func (r pruneResult) print(p *page) {
	if len(r.Gone) > 0 {
		printInstances(p, r.Gone)
	}
	if r.DryRun {
		p.line("Would forget %s.", count(len(r.Gone), "instance"))
	} else {
		p.line("Forgot %s.", count(len(r.Gone), "instance"))
	}
}
