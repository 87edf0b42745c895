package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/config"
	"osb-proxy/internal/servicecatalog"
	"osb-proxy/internal/store"
)

type adoptFlags struct {
	storeFlags
	broker            string
	dryRun, overwrite bool
}

type adoptSummary struct {
	Broker string `json:"broker"`
	// Warning says why the proxy may never read these records.
	Warning string `json:"warning,omitzero"`
	DryRun  bool   `json:"dry_run"`
	Adopted int    `json:"adopted"`
	// Known counts the instances whose records had nothing to gain.
	Known int `json:"already_known"`
	// Redacted counts the values from Secrets that stay unknown.
	Redacted     int                     `json:"redacted_values"`
	OtherObjects int                     `json:"other_objects"`
	Skipped      []servicecatalog.Remark `json:"skipped"`
	Conflicts    []servicecatalog.Remark `json:"conflicts"`
}

func newAdopt() *cobra.Command {
	var f adoptFlags
	cmd := &cobra.Command{
		Use:   "adopt FILE|-",
		Short: "Create records for instances that were provisioned without the proxy",
		Long: `Record the plan, and the fingerprints of the parameters, that the broker last accepted.

The input is ServiceInstances in JSON or YAML. Values from Secrets count if the input has those
Secrets too and the instance's checksum agrees. For other platforms, give one line for each instance:
  {"instance_id": "...", "service_id": "...", "plan_id": "...", "parameters": {...}}

It works whether or not the proxy is running. What a record has proven stays, unless you pass
--overwrite. Input is checked to its end before anything is written.`,
		Example: `  kubectl get serviceinstances,secrets -n shop -o json | osb-proxy adopt - --dry-run
  osb-proxy adopt instances.jsonl --data-dir /var/lib/osb-proxy --broker azure`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeFiles("json", "jsonl", "yaml", "yml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var inventory *servicecatalog.Inventory
			err := readInput(args[0], func(r io.Reader) (err error) {
				inventory, err = servicecatalog.ReadInventory(r)
				return err
			})
			if err != nil {
				return err
			}
			summary, err := f.adopt(cmd.Context(), inventory)
			if err != nil {
				return err
			}
			return emit(cmd, summary, summary.print)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.broker, "broker", "", "`name` of the instances' broker (default: the only one served from this store, else \"default\")")
	flags.BoolVar(&f.dryRun, "dry-run", false, "report what would be adopted, and write nothing")
	flags.BoolVar(&f.overwrite, "overwrite", false, "replace the plan and values that a record has proven")
	f.register(flags)
	return cmd
}

func (f *adoptFlags) adopt(ctx context.Context, inventory *servicecatalog.Inventory) (*adoptSummary, error) {
	options, err := f.options()
	if err != nil {
		return nil, err
	}
	if f.broker != "" {
		if err := config.CheckName(f.broker); err != nil {
			return nil, fmt.Errorf("--broker: %w", err)
		}
	}
	where := options.Where()
	if f.dryRun && !admin.Exists(ctx, options) { // A dry run leaves no store behind.
		options.PostgresURL = ""
		options.DataDir, err = os.MkdirTemp("", "osb-proxy")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(options.DataDir) }()
	}
	summary := &adoptSummary{DryRun: f.dryRun, Skipped: inventory.Skipped, OtherObjects: inventory.OtherObjects}
	err = withRecords(ctx, options, func(records admin.Records, about admin.Info) error {
		if err := summary.chooseBroker(f.broker, about.Served, where); err != nil {
			return err
		}
		results, err := inBatches(ctx, records, inventory.Entries, func(batch []*servicecatalog.Entry) admin.Request {
			return f.request(summary.Broker, batch)
		})
		for i, result := range results {
			summary.add(inventory.Entries[i], result)
		}
		return err
	})
	return summary, err
}

func (f *adoptFlags) request(broker string, batch []*servicecatalog.Entry) admin.Request {
	request := admin.Request{DryRun: f.dryRun, Overwrite: f.overwrite}
	for _, entry := range batch {
		adoption := admin.Adoption{Key: store.NewKey(broker, entry.InstanceID), Claim: entry.Claim}
		if entry.Name != entry.InstanceID {
			adoption.Name = entry.Name
		}
		request.Adopt = append(request.Adopt, adoption)
	}
	return request
}

func (s *adoptSummary) chooseBroker(wanted string, served []string, where string) (err error) {
	s.Broker = cmp.Or(wanted, config.DefaultName)
	switch {
	case len(served) == 0:
		s.Warning = fmt.Sprintf("No proxy has run on %s yet. Start it on this store, with a broker named %q.", where, s.Broker)
	case wanted == "":
		s.Broker, err = chooseBroker("", served)
	case !slices.Contains(served, wanted):
		s.Warning = fmt.Sprintf("The proxy serves no broker named %q, only: %s.", wanted, strings.Join(served, ", "))
	}
	return err
}

func (s *adoptSummary) add(entry *servicecatalog.Entry, result admin.Result) {
	s.Redacted += entry.Redacted
	switch {
	case result.Pending:
		reason := "its record waits for an operation's outcome; pass --overwrite if that has ended"
		s.Skipped = append(s.Skipped, servicecatalog.Remark{Instance: entry.Name, Reason: reason})
	case result.Changed:
		s.Adopted++
	default:
		s.Known++
	}
	if len(result.Doubted) > 0 && !result.Pending {
		reason := "the broker may have another value of " + strings.Join(result.Doubted, ", ") +
			" than the platform; check that there, then run instances forget and adopt again"
		s.Conflicts = append(s.Conflicts, servicecatalog.Remark{Instance: entry.Name, Reason: reason})
	}
	if len(result.Kept) > 0 {
		reason := "the record differs on " + strings.Join(result.Kept, ", ") + "; pass --overwrite to replace it"
		s.Conflicts = append(s.Conflicts, servicecatalog.Remark{Instance: entry.Name, Reason: reason})
	}
}

func (s *adoptSummary) print(p *page) {
	printRemarks(p, "skipped", s.Skipped)
	printRemarks(p, "kept", s.Conflicts)
	verb := "Adopted"
	if s.DryRun {
		verb = "Would adopt"
	}
	p.line("%s %s for broker %q; %d already known, %d skipped.", verb, count(s.Adopted, "instance"), s.Broker, s.Known, len(s.Skipped))
	if s.Warning != "" {
		p.line("%s", s.Warning)
	}
	if s.Redacted > 0 {
		p.line("Unknown, because they come from Secrets: %s. Those Secrets are not in the input, or have changed since.", count(s.Redacted, "value"))
	}
	p.passedOver(s.OtherObjects)
}

func printRemarks(p *page, title string, remarks []servicecatalog.Remark) {
	const most = 50
	for _, r := range remarks[:min(most, len(remarks))] {
		p.line("%s %s: %s", title, r.Instance, r.Reason)
	}
	if len(remarks) > most {
		p.line("%s %d more; -o json lists all", title, len(remarks)-most)
	}
}
