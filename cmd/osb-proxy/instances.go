package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/filter"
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
		Short: "List, show, forget, export and import records",
		Long: `Work with the records of instances. If a proxy is running on the data folder, these commands
go through its control socket; otherwise they open the store themselves.`,
		Example: `  osb-proxy instances list --data-dir /var/lib/osb-proxy
  osb-proxy instances show 7c2f0d6e-5a41-4a0b-9d53-0d5e6f1c8a21`,
		RunE: helpOrUnknown,
	}
	f.register(cmd.PersistentFlags())
	for _, sub := range []*cobra.Command{f.newList(), f.newShow(), f.newForget()} {
		sub.Flags().StringVar(&f.broker, "broker", "", "only the broker with this `name`")
		cmd.AddCommand(sub)
	}
	cmd.AddCommand(newExport(&f.storeFlags), newImport(&f.storeFlags), newKey(&f.storeFlags))
	return cmd
}

// instanceSummary is what is known about an instance, without its fingerprints.
type instanceSummary struct {
	store.Key
	Service string    `json:"service_id"`
	Plan    string    `json:"plan_id"`
	State   string    `json:"state"`
	Updated time.Time `json:"updated"`
}

func summarise(e admin.Entry) instanceSummary {
	s := instanceSummary{Key: e.Key, State: "damaged"}
	if r := e.Record; r != nil {
		s.Service, s.Plan, s.State, s.Updated = r.Service, r.Known().Plan, "settled", r.Updated
		if !r.Settled() {
			op := r.Pending[len(r.Pending)-1]
			if s.State = "update " + string(op.Stage); op.Deletes {
				s.State = "deleting"
			}
		}
	}
	return s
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
			return emit(cmd, list, func(p *page) {
				rows := make([][]string, len(list))
				for i, s := range list {
					rows[i] = []string{s.Broker, s.Instance, cmp.Or(s.Plan, "unknown"), s.State, s.Updated.Format(time.RFC3339)}
				}
				p.table([]string{"BROKER", "INSTANCE", "PLAN", "STATE", "UPDATED"}, rows)
			})
		},
	}
}

func (f *instanceFlags) list(ctx context.Context) (list []instanceSummary, err error) {
	err = f.use(ctx, func(records admin.Records, about admin.Info) error {
		if names := slices.Concat(about.Served, about.Recorded); f.broker != "" && len(names) > 0 {
			if _, err := chooseBroker(f.broker, slices.Compact(slices.Sorted(slices.Values(names)))); err != nil {
				return err
			}
		}
		return admin.Each(ctx, records, false, func(e admin.Entry) error {
			if f.broker == "" || e.Broker == f.broker {
				list = append(list, summarise(e))
			}
			return nil
		})
	})
	return list, err
}

func (f *instanceFlags) completeIDs(cmd *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	if readEnvironment(cmd.Flags()) == nil {
		list, _ := f.list(cmd.Context()) // Completion has nowhere to report an error.
		for _, s := range list {
			if strings.HasPrefix(s.Instance, prefix) {
				ids = append(ids, printable(s.Instance))
			}
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// find returns the one record with this id.
func (f *instanceFlags) find(ctx context.Context, records admin.Records, about admin.Info, id string) (admin.Entry, error) {
	keys := []store.Key{}
	for _, broker := range about.Recorded {
		if f.broker == "" || broker == f.broker {
			keys = append(keys, store.NewKey(broker, id))
		}
	}
	found, err := records.Call(ctx, admin.Request{Get: keys})
	switch {
	case err != nil:
		return admin.Entry{}, err
	case len(found.Entries) == 0:
		return admin.Entry{}, fmt.Errorf("no record of instance %q; its id is the ServiceInstance's spec.externalID, or cf service --guid", id)
	case len(found.Entries) > 1:
		return admin.Entry{}, fmt.Errorf("several brokers have an instance %q; pass --broker", id)
	}
	return found.Entries[0], nil
}

type instanceDetail struct {
	instanceSummary
	Parameters []parameterDetail `json:"parameters"`
	// Complete is true if the instance is known to have no other parameters.
	Complete  bool             `json:"complete"`
	Decisions []jsontext.Value `json:"decisions"`
}

type parameterDetail struct {
	Name      string           `json:"name"`
	Certainty record.Certainty `json:"value"`
}

func (f *instanceFlags) newShow() *cobra.Command {
	return &cobra.Command{
		Use:   "show INSTANCE-ID",
		Short: "Show a record and the instance's last 20 decisions",
		Long: `Show an instance's plan, how well each parameter's value is known, and its last 20 decisions.
A value is proven (the broker accepted it), assumed (it was stripped unverified), unknown, or
untracked (it is updatable, so no decision needs it).`,
		Example:           `  osb-proxy instances show "$(kubectl get serviceinstance db -o jsonpath='{.spec.externalID}')"`,
		Args:              arguments(1, 1),
		ValidArgsFunction: f.completeIDs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.use(cmd.Context(), func(records admin.Records, about admin.Info) error {
				entry, err := f.find(cmd.Context(), records, about, args[0])
				if err != nil {
					return err
				}
				known := entry.Record.Known().Parameters
				detail := instanceDetail{instanceSummary: summarise(entry), Complete: known.Complete, Decisions: entry.History}
				for _, v := range known.Values {
					detail.Parameters = append(detail.Parameters, parameterDetail{v.Name, v.Certainty})
				}
				return emit(cmd, detail, detail.print)
			})
		},
	}
}

func (d instanceDetail) print(p *page) {
	p.table([]string{"Instance", d.Instance}, [][]string{
		{"Broker", d.Broker}, {"Service", cmp.Or(d.Service, "unknown")}, {"Plan", cmp.Or(d.Plan, "unknown")},
		{"State", d.State}, {"Updated", d.Updated.Format(time.RFC3339)},
	})
	var rows [][]string
	for _, parameter := range d.Parameters {
		rows = append(rows, []string{parameter.Name, parameter.Certainty.String()})
	}
	others := "unknown"
	if d.Complete {
		others = "absent"
	}
	p.line("")
	p.table([]string{"PARAMETER", "VALUE"}, append(rows, []string{"(any other)", others}))
	p.line("")
	if len(d.Decisions) == 0 {
		p.line("No decisions yet.")
		return
	}
	rows = nil
	for _, line := range d.Decisions {
		rows = append(rows, decisionRow(line))
	}
	p.table([]string{"TIME", "OUTCOME", "STATUS", "TRIES", "USER", "DETAILS"}, rows)
}

func decisionRow(line jsontext.Value) []string {
	var d struct {
		Time       time.Time        `json:"ts"`
		Mode       string           `json:"mode"`
		Outcome    string           `json:"outcome"`
		Status     int              `json:"status"`
		Tries      int              `json:"tries"`
		User       string           `json:"user"`
		TargetPlan string           `json:"target_plan"`
		Parameters []filter.Finding `json:"parameters"`
		Note       string           `json:"note"`
	}
	_ = json.Unmarshal(line, &d) // Whatever can be read is shown.
	var details []string
	for _, f := range d.Parameters {
		details = append(details, fmt.Sprintf("%s %s (%s)", f.Action, f.Path, f.Change))
	}
	if d.TargetPlan != "" {
		details = append(details, "to plan "+d.TargetPlan)
	}
	if d.Mode == "observe" {
		d.Outcome += " (observed)"
	}
	details = slices.DeleteFunc(append(details, d.Note), func(s string) bool { return s == "" })
	return []string{d.Time.Format(time.RFC3339), d.Outcome, strconv.Itoa(d.Status), strconv.Itoa(d.Tries), cmp.Or(d.User, "-"), strings.Join(details, ", ")}
}

func (f *instanceFlags) newForget() *cobra.Command {
	return &cobra.Command{
		Use:   "forget INSTANCE-ID...",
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
