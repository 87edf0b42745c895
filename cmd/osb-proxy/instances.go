package main

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/record"
	"osb-proxy/internal/store"
)

type instanceFlags struct {
	storeFlags
	broker string
}

func newInstances() *cobra.Command {
	var f instanceFlags
	cmd := &cobra.Command{
		Use:   "instances",
		Short: "List, show, forget, prune, export and import records",
		Long: `Work with the records of instances. If a proxy is running on the data folder, these commands
go through its control socket; otherwise they open the store themselves.`,
		Example: `  osb-proxy instances list --data-dir /var/lib/osb-proxy
  osb-proxy instances show shop/orders`,
		RunE: helpOrUnknown,
	}
	f.register(cmd.PersistentFlags())
	for _, sub := range []*cobra.Command{f.newList(), f.newShow(), f.newForget(), f.newPrune()} {
		sub.Flags().StringVar(&f.broker, "broker", "", "only the broker with this `name`")
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(newExport(&f.storeFlags), newImport(&f.storeFlags), newKey(&f.storeFlags))
	return cmd
}

// instanceSummary is what is known about an instance, without its fingerprints.
type instanceSummary struct {
	store.Key
	Name    string    `json:"name,omitzero"`
	Service string    `json:"service_id"`
	Plan    string    `json:"plan_id"`
	State   string    `json:"state"`
	Updated time.Time `json:"updated"`
}

func summarise(e admin.Entry) instanceSummary {
	r := e.Record
	if r == nil {
		return instanceSummary{Key: e.Key, State: "damaged"}
	}
	return instanceSummary{Key: e.Key, Name: r.Name, Service: r.Service, Plan: r.Known().Plan, State: stateOf(r), Updated: r.Updated}
}

func stateOf(r *record.Record) string {
	if r.Settled() {
		return "settled"
	}
	last := r.Pending[len(r.Pending)-1]
	if last.Deletes {
		return "deleting"
	}
	return "update " + string(last.Stage)
}

func (f *instanceFlags) newList() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the instances on record",
		Example: "  osb-proxy instances list --broker azure -o json",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := f.list(cmd.Context())
			if err != nil {
				return err
			}
			return emit(cmd, list, func(p *page) { printInstances(p, list) })
		},
	}
}

func printInstances(p *page, list []instanceSummary) {
	rows := make([][]string, len(list))
	for i, s := range list {
		rows[i] = []string{s.Broker, s.Instance, cmp.Or(s.Plan, "unknown"), s.State, s.Updated.Format(time.RFC3339), cmp.Or(s.Name, "-")}
	}
	p.table([]string{"BROKER", "INSTANCE", "PLAN", "STATE", "UPDATED", "NAME"}, rows)
}

func (f *instanceFlags) list(ctx context.Context) (list []instanceSummary, err error) {
	err = f.use(ctx, func(records admin.Records, about admin.Info) error {
		return f.each(ctx, records, about, func(e admin.Entry) { list = append(list, summarise(e)) })
	})
	return list, err
}

// each visits the records of the chosen broker, or of all.
func (f *instanceFlags) each(ctx context.Context, records admin.Records, about admin.Info, visit func(admin.Entry)) error {
	names := slices.Concat(about.Served, about.Recorded)
	slices.Sort(names)
	if f.broker != "" && len(names) > 0 {
		if _, err := chooseBroker(f.broker, slices.Compact(names)); err != nil {
			return err
		}
	}
	return admin.Each(ctx, records, false, func(e admin.Entry) error {
		if f.broker == "" || e.Broker == f.broker {
			visit(e)
		}
		return nil
	})
}

func (f *instanceFlags) completeIDs(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if err := readEnvironment(cmd.Flags()); err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	list, _ := f.list(cmd.Context()) // Completion has nowhere to report an error.
	var matches []string
	for _, s := range list {
		for _, candidate := range []string{s.Name, s.Instance} {
			if candidate != "" && strings.HasPrefix(candidate, prefix) {
				matches = append(matches, printable(candidate))
			}
		}
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}

func (f *instanceFlags) find(ctx context.Context, records admin.Records, about admin.Info, idOrName string) (admin.Entry, error) {
	if f.broker != "" {
		return admin.Find(ctx, records, []string{f.broker}, idOrName)
	}
	return admin.Find(ctx, records, about.Recorded, idOrName)
}

func (f *instanceFlags) newForget() *cobra.Command {
	return &cobra.Command{
		Use:   "forget (NAMESPACE/NAME | ID)...",
		Short: "Drop records",
		Long: `Drop records and their decisions. The instances are not touched. The proxy then treats them as
ones that it has never seen, and learns what it can from the broker.`,
		Example:           "  osb-proxy instances forget 7c2f0d6e-5a41-4a0b-9d53-0d5e6f1c8a21 --broker azure",
		Args:              arguments(1, -1),
		ValidArgsFunction: f.completeIDs,
		RunE: func(cmd *cobra.Command, ids []string) error {
			return f.use(cmd.Context(), func(records admin.Records, about admin.Info) error {
				keys := make([]store.Key, len(ids))
				for i, id := range ids {
					entry, err := f.find(cmd.Context(), records, about, id)
					if err != nil {
						return err
					}
					keys[i] = entry.Key
				}
				if _, err := records.Call(cmd.Context(), admin.Request{Forget: keys}); err != nil {
					return err
				}
				return emit(cmd, map[string][]store.Key{"forgotten": keys}, func(p *page) { p.line("Forgot %s.", count(len(keys), "instance")) })
			})
		},
	}
}
