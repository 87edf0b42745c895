package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/config"
	"osb-proxy/internal/record"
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
	Known    int `json:"already_known"`
	Redacted int `json:"redacted_values"`
	// OtherObjects counts the objects that are not ServiceInstances.
	OtherObjects int      `json:"other_objects"`
	Skipped      []remark `json:"skipped"`
	Conflicts    []remark `json:"conflicts"`

	adoptions []admin.Adoption
	names     map[string]string // By instance id.
}

type remark struct {
	Instance string `json:"instance"`
	Reason   string `json:"reason"`
}

func newAdopt() *cobra.Command {
	var f adoptFlags
	cmd := &cobra.Command{
		Use:   "adopt FILE|-",
		Short: "Create records for instances that were provisioned without the proxy",
		Long: `Read ServiceInstances, as lists or single objects in JSON or YAML, and record the plan and the
fingerprints of the parameters that the broker last accepted. Values from Secrets stay unknown.

It works whether or not the proxy is running. What a record has proven stays, unless you pass
--overwrite. Input is checked to its end before anything is written.`,
		Example: `  kubectl get serviceinstances -A -o json | osb-proxy adopt - --dry-run
  osb-proxy adopt instances.yaml --data-dir /var/lib/osb-proxy --broker azure`,
		Args:              arguments(1, 1),
		ValidArgsFunction: completeFiles("json", "yaml", "yml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			summary := &adoptSummary{DryRun: f.dryRun, names: map[string]string{}}
			reader := servicecatalog.Reader{Visit: summary.consider}
			if err := readInput(args[0], reader.Read); err != nil {
				return err
			}
			summary.OtherObjects = reader.Others
			if err := f.adopt(cmd.Context(), summary); err != nil {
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

func (f *adoptFlags) adopt(ctx context.Context, summary *adoptSummary) error {
	o, err := f.options()
	if err != nil {
		return err
	}
	if f.broker != "" {
		if err := config.CheckName(f.broker); err != nil {
			return fmt.Errorf("--broker: %w", err)
		}
	}
	where := o.Where()
	if f.dryRun && !admin.Exists(ctx, o) { // A dry run leaves no store behind.
		if o.DataDir, err = os.MkdirTemp("", "osb-proxy"); err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(o.DataDir) }()
		o.PostgresURL = ""
	}
	return withRecords(ctx, o, func(records admin.Records, about admin.Info) error {
		if summary.Broker = cmp.Or(f.broker, config.DefaultName); f.broker == "" && len(about.Served) > 0 {
			if summary.Broker, err = chooseBroker("", about.Served); err != nil {
				return err
			}
		}
		if len(about.Served) == 0 {
			summary.Warning = fmt.Sprintf("No proxy has run on %s yet. Start it on this store, with a broker named %q.", where, summary.Broker)
		} else if !slices.Contains(about.Served, summary.Broker) {
			summary.Warning = fmt.Sprintf("The proxy serves no broker named %q, only: %s.", summary.Broker, strings.Join(about.Served, ", "))
		}
		for i := range summary.adoptions {
			summary.adoptions[i].Broker = summary.Broker
		}
		results, err := inBatches(ctx, records, summary.adoptions, func(batch []admin.Adoption) admin.Request {
			return admin.Request{Adopt: batch, DryRun: f.dryRun, Overwrite: f.overwrite}
		})
		for i, result := range results {
			summary.add(summary.names[summary.adoptions[i].Instance], result)
		}
		return err
	})
}

// consider queues an instance for adoption, or notes why it cannot be adopted.
func (s *adoptSummary) consider(i *servicecatalog.Instance) {
	key, accepted, reason := store.NewKey("", i.Spec.ExternalID), i.Status.Accepted, ""
	switch namesake, seen := s.names[key.Instance]; {
	case key.Instance == "":
		reason = "it has no spec.externalID; use the output of kubectl get, not the manifest"
	case accepted.ID() == "":
		reason = "the broker has accepted nothing yet (no plan in status.externalProperties)"
	case i.Metadata.DeletionTimestamp != "":
		reason = "it is being deleted"
	case i.Status.AsyncOpInProgress:
		reason = "an operation is in progress; adopt it when that has ended"
	case seen:
		reason = "it has the same externalID as " + namesake
	}
	if reason != "" {
		s.Skipped = append(s.Skipped, remark{i.Name(), reason})
		return
	}
	_ = accepted.Parameters.Compact() // Indentation is most of what would be held.
	a := admin.Adoption{Key: key, Claim: record.Claim{
		Service: i.Spec.ServiceID(), Plan: accepted.ID(), Parameters: accepted.Parameters.Clone(),
		// After an update, the status lacks whatever the user has removed from the spec since provisioning.
		Unknown: accepted.Redacted(), Complete: i.Status.ReconciledGeneration == 1,
	}}
	if pending := i.Status.InProgress.ID(); pending != "" && pending != a.Plan {
		a.Plan = "" // The plan change that is being retried may have landed.
	}
	s.names[key.Instance], s.Redacted, s.adoptions = i.Name(), s.Redacted+len(a.Unknown), append(s.adoptions, a)
}

func (s *adoptSummary) add(name string, result admin.Result) {
	switch {
	case result.Pending:
		s.Skipped = append(s.Skipped, remark{name, "its record waits for an operation's outcome; pass --overwrite if that has ended"})
	case result.Changed:
		s.Adopted++
	default:
		s.Known++
	}
	if len(result.Kept) > 0 {
		s.Conflicts = append(s.Conflicts, remark{name, "the record differs on " + strings.Join(result.Kept, ", ") + "; pass --overwrite to replace it"})
	}
}

func (s *adoptSummary) print(p *page) {
	const listed = 50
	for _, group := range []struct {
		title   string
		remarks []remark
	}{{"skipped", s.Skipped}, {"kept", s.Conflicts}} {
		for _, r := range group.remarks[:min(listed, len(group.remarks))] {
			p.line("%s %s: %s", group.title, r.Instance, r.Reason)
		}
		if more := len(group.remarks) - listed; more > 0 {
			p.line("%s %d more; -o json lists all", group.title, more)
		}
	}
	verb := "Adopted"
	if s.DryRun {
		verb = "Would adopt"
	}
	p.line("%s %s for broker %q; %d already known, %d skipped.", verb, count(s.Adopted, "instance"), s.Broker, s.Known, len(s.Skipped))
	if s.Warning != "" {
		p.line("%s", s.Warning)
	}
	if s.Redacted > 0 {
		p.line("Unknown, because they come from Secrets: %s.", count(s.Redacted, "value"))
	}
	p.passedOver(s.OtherObjects)
}
