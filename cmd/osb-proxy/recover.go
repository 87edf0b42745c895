package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"osb-proxy/internal/servicecatalog"
)

type recoverFlags struct {
	sourceFlags
	apply   bool
	batch   int
	timeout time.Duration
}

type recovery struct {
	Checked      int                         `json:"checked"`
	OtherObjects int                         `json:"other_objects"`
	Instances    []*servicecatalog.Diagnosis `json:"instances"`
	// Warnings says what could not be read.
	Warnings []string `json:"warnings,omitempty"`
	// Retries has the outcomes of --apply.
	Retries []servicecatalog.Retried `json:"retries,omitzero"`
}

func newRecover() *cobra.Command {
	var f recoverFlags
	cmd := &cobra.Command{
		Use:   "recover [FILE|-]",
		Short: "Say why instances are failed or stuck, and how to fix them",
		Long: `For each ServiceInstance that is failed, retrying without end or hung, print the cause, whether a
retry through the proxy fixes it, and the kubectl command to run.

It reads the cluster as kubectl does, and runs the proxy's filter on each edit with the schemas of
the cluster's plans. Given a FILE of ServiceInstances it reads that instead, and needs --catalog to be sure.

It changes nothing, unless you pass --apply. That runs the retries that it is sure of, and waits for
them. It never reverts a spec. The exit status is then 1 if a retry has not healed its instance.`,
		Example: `  osb-proxy recover -A
  osb-proxy recover -n shop --apply
  osb-proxy recover instances.json --catalog catalog.json -o json`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completeFiles(manifestExtensions...),
		RunE:              f.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&f.apply, "apply", false, "run the retries that are sure to fix their instance")
	flags.IntVar(&f.batch, "batch", 5, "`number` of retries to run at once")
	flags.DurationVar(&f.timeout, "timeout", 15*time.Minute, "how long to wait for each batch")
	f.register(flags)
	return cmd
}

func (f *recoverFlags) run(cmd *cobra.Command, args []string) error {
	if f.apply && len(args) > 0 {
		return usageError(cmd, "--apply reads the cluster, so it takes no file")
	}
	if f.batch < 1 || f.timeout <= 0 {
		return usageError(cmd, "--batch and --timeout must be above 0")
	}
	from, err := f.open(cmd.Context(), len(args) == 0)
	if err != nil {
		return err
	}
	result := new(recovery)
	visit := func(instance *servicecatalog.Instance) error {
		result.diagnose(cmd.Context(), from, instance)
		return nil
	}
	if len(args) == 0 {
		err = from.cluster.Instances(cmd.Context(), from.namespace, visit)
	} else {
		var reader servicecatalog.Reader
		err = from.readFile(args[0], &reader, visit)
		result.OtherObjects = reader.Others
		if len(result.Instances) > 0 && !f.hasCatalog() && from.cluster == nil {
			result.Warnings = append(result.Warnings, "no edit was checked against a schema; pass --catalog, or leave out the file to read the cluster")
		}
	}
	if err != nil {
		return err
	}
	if !f.apply {
		return emit(cmd, result, result.print)
	}
	f.retry(cmd, from, result)
	return verdict(result.healed() == len(result.Retries), emit(cmd, result, result.printApplied))
}

func (r *recovery) diagnose(ctx context.Context, from *source, instance *servicecatalog.Instance) {
	r.Checked++
	if !instance.InTrouble(from.now) {
		return
	}
	facts, err := from.facts(ctx, instance)
	const maxWarnings = 10
	if err != nil && len(r.Warnings) < maxWarnings && !slices.Contains(r.Warnings, err.Error()) {
		r.Warnings = append(r.Warnings, err.Error())
	}
	r.Instances = append(r.Instances, servicecatalog.Diagnose(instance, facts))
}

// retry writes its progress to standard error, since a batch can take many minutes.
func (f *recoverFlags) retry(cmd *cobra.Command, from *source, r *recovery) {
	total := r.sureRetries()
	progress := func(format string, args ...any) { cmd.PrintErrln(printable(fmt.Sprintf(format, args...))) }
	if total > 0 {
		progress("Retrying %s, %d at a time.", count(total, "instance"), f.batch)
	}
	for _, hint := range r.attachHints((*servicecatalog.Diagnosis).IsSureRetry) {
		progress("%s", hint)
	}
	r.Retries = []servicecatalog.Retried{}
	retrier := servicecatalog.Retrier{Cluster: from.cluster, Batch: f.batch, Timeout: f.timeout}
	retrier.Report = func(retried servicecatalog.Retried) {
		r.Retries = append(r.Retries, retried)
		progress("[%d/%d] %s: %s", len(r.Retries), total, retried.Instance, retried.Outcome)
	}
	retrier.Run(cmd.Context(), r.Instances)
}

func (r *recovery) sureRetries() (n int) {
	for _, d := range r.Instances {
		if d.IsSureRetry() {
			n++
		}
	}
	return n
}

func (r *recovery) healed() (n int) {
	for _, retried := range r.Retries {
		if retried.Outcome == servicecatalog.Healed {
			n++
		}
	}
	return n
}

func (r *recovery) print(p *page) {
	for _, d := range r.Instances {
		printDiagnosis(p, d)
	}
	r.printWarnings(p)
	for _, hint := range r.attachHints(func(*servicecatalog.Diagnosis) bool { return true }) {
		p.line("%s", hint)
	}
	p.line("Failed or stuck: %d of %s.", len(r.Instances), count(r.Checked, "instance"))
	p.passedOver(r.OtherObjects)
}

func (r *recovery) printApplied(p *page) {
	for _, retried := range r.Retries {
		if retried.Outcome != servicecatalog.Healed {
			p.line("%s: %s: %s", retried.Instance, retried.Outcome, retried.Reason)
		}
	}
	r.printWarnings(p)
	p.line("Healed %d of %s.", r.healed(), count(len(r.Retries), "instance"))
	if others := len(r.Instances) - len(r.Retries); others > 0 {
		p.line("Left alone, since a retry is not sure to help: %s. Run recover without --apply to see why.", count(others, "instance"))
	}
}

func (r *recovery) printWarnings(p *page) {
	for _, warning := range r.Warnings {
		p.line("Warning: %s", warning)
	}
}

// attachHints has one for each registration that the chosen instances need at the proxy.
func (r *recovery) attachHints(isChosen func(*servicecatalog.Diagnosis) bool) []string {
	var hints []string
	for _, d := range r.Instances {
		if !d.NeedsAttach || !isChosen(d) {
			continue
		}
		registration := shellescape.Quote(cmp.Or(d.Registration, "REGISTRATION"))
		hint := "If the broker is not behind the proxy yet, first run: osb-proxy attach " + registration + " -n PROXY_NAMESPACE"
		if !slices.Contains(hints, hint) {
			hints = append(hints, hint)
		}
	}
	return hints
}

func printDiagnosis(p *page, d *servicecatalog.Diagnosis) {
	p.line("%s: %s", d.Instance(), d.State)
	p.line("  Cause: %s", d.Cause)
	p.line("  A retry through the proxy fixes it: %s", d.RetryFixes)
	for _, doubt := range d.Doubts {
		p.line("    %s", doubt)
	}
	p.line("  %s", d.Advice)
	if d.Command != "" {
		p.line("    %s", d.Command)
	}
	if d.Fallback != "" {
		p.line("  If it fails again, ask again, or go back to what the broker last accepted:")
		p.line("    %s", d.Fallback)
	}
	p.line("")
}
