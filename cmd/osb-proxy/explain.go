package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"osb-proxy/internal/cluster"
	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/servicecatalog"
)

type explainFlags struct {
	sourceFlags
	service, plan, newPlan string
}

type explanation struct {
	OK      bool              `json:"ok"`
	Updates []*explain.Report `json:"updates"`
	// New names the instances that do not exist yet, and so are provisioned.
	New []string `json:"new"`
	// Namesakes has, for such an instance, those of the same name in other namespaces.
	Namesakes map[string][]string `json:"namesakes,omitempty"`
}

func newExplain() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [OLD] NEW",
		Short: "Show what an edit would do, before it is applied",
		Long: `Run the proxy's filter on the updates that NEW would cause, and check what would reach the
broker against the plan's update schema. Nothing is sent, and no value is printed.

NEW is a file or a folder of ServiceInstance manifests, in JSON or YAML. They are compared with the
cluster, which is read as kubectl does, or with OLD. The schemas come from the cluster's plans, or
from --catalog. OLD and NEW may also be plain parameter files.

The exit status is 0 if every update would pass, 1 if one would fail, and 2 for unusable input.`,
		Example: `  osb-proxy explain -n shop manifests/
  osb-proxy explain --catalog catalog.json old.yaml new.yaml
  osb-proxy explain --catalog catalog.json --service azure-postgresql-9-6 --plan basic old.json new.json`,
		Args:              arguments(1, 2),
		ValidArgsFunction: completeFiles(manifestExtensions...),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := f.explain(cmd.Context(), args)
			if errors.Is(err, cluster.ErrNoKubeconfig) {
				err = fmt.Errorf("%w; to work without a cluster, give OLD, NEW and --catalog", err)
			}
			if err != nil {
				return exitError{exitUsage, err}
			}
			return verdict(result.OK, emit(cmd, result, result.print))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.service, "service", "", "service `name` or id, for parameter files")
	flags.StringVar(&f.plan, "plan", "", "current plan's `name` or id, for parameter files")
	flags.StringVar(&f.newPlan, "new-plan", "", "new plan's `name` or id, for parameter files")
	f.register(flags)
	return cmd
}

// explainer pairs each new manifest with its baseline, and collects the reports.
type explainer struct {
	*explainFlags
	source *source
	result explanation
	// baselines is nil if each is to be read from the cluster.
	baselines servicecatalog.Baselines
	// only is the instance in OLD, if there is just one. A parameter file on either side pairs with it.
	only *servicecatalog.Instance
}

func (f *explainFlags) explain(ctx context.Context, files []string) (*explanation, error) {
	hasOld := len(files) == 2
	from, err := f.open(ctx, !hasOld || !f.hasCatalog())
	if err != nil {
		return nil, err
	}
	e := &explainer{explainFlags: f, source: from, result: explanation{OK: true, Namesakes: map[string][]string{}}}
	if hasOld {
		err = e.readOld(files[0])
	} else if from.namespace == "" {
		e.baselines = servicecatalog.Baselines{}
		err = from.cluster.Instances(ctx, "", e.addOld)
	}
	if err != nil {
		return nil, err
	}
	newFile := files[len(files)-1]
	visit := func(after *servicecatalog.Instance) error { return e.addNew(ctx, after) }
	if err := from.readFile(newFile, e.reader(newFile, visit), visit); err != nil {
		return nil, err
	}
	if hasOld && len(e.result.Updates) == 0 {
		return nil, fmt.Errorf("%s and %s have no instance in common, so there is no update to explain", files[0], newFile)
	}
	return &e.result, nil
}

// reader takes a file's one plain object for the parameters of an instance with no name.
func (e *explainer) reader(name string, visit func(*servicecatalog.Instance) error) *servicecatalog.Reader {
	reader := &servicecatalog.Reader{Instance: visit}
	if isFolder(name) {
		return reader
	}
	reader.PlainIsFreeForm = true
	reader.Plain = func(parameters jsontext.Value) error {
		if reader.Instances > 1 {
			return errors.New("a parameter file holds one object, and a manifest needs apiVersion and kind")
		}
		return visit(&servicecatalog.Instance{Spec: servicecatalog.Spec{Parameters: parameters, ClusterClassName: e.service}})
	}
	return reader
}

func (e *explainer) readOld(name string) error {
	e.baselines = servicecatalog.Baselines{}
	return readObjects(name, e.reader(name, e.addOld))
}

func (e *explainer) addOld(instance *servicecatalog.Instance) error {
	if instance.AwaitsProvision() {
		return nil
	}
	e.only = nil
	if len(e.baselines) == 0 {
		e.only = instance
	}
	e.baselines.Add(instance)
	return nil
}

// baselineOf returns servicecatalog.ErrNoInstance for one that does not exist yet.
func (e *explainer) baselineOf(ctx context.Context, after *servicecatalog.Instance) (*servicecatalog.Baseline, error) {
	if e.only != nil && (e.only.Metadata.Name == "" || after.Metadata.Name == "") {
		return e.only.Baseline(), nil
	}
	if after.Metadata.Name == "" {
		return nil, errors.New("parameters with no metadata.name can only be compared with an OLD that holds one instance")
	}
	if e.baselines != nil {
		return e.baselines.Find(&after.Metadata)
	}
	after.Metadata.Namespace = cmp.Or(after.Metadata.Namespace, e.source.namespace)
	before, err := e.source.cluster.Instance(ctx, after.Metadata.Namespace, after.Metadata.Name)
	if err != nil {
		return nil, err
	}
	if before.AwaitsProvision() {
		return nil, servicecatalog.ErrNoInstance
	}
	return before.Baseline(), nil
}

func (e *explainer) addNew(ctx context.Context, after *servicecatalog.Instance) error {
	baseline, err := e.baselineOf(ctx, after)
	if errors.Is(err, servicecatalog.ErrNoInstance) {
		e.addProvision(ctx, after)
		return nil
	}
	if err != nil {
		return err
	}
	report, err := e.report(ctx, baseline, after)
	if err != nil && after.Name() != "" {
		return fmt.Errorf("%s: %w", after.Name(), err)
	}
	if err != nil {
		return err
	}
	report.Instance = after.Name()
	e.result.Updates = append(e.result.Updates, &report)
	e.result.OK = e.result.OK && report.OK
	return nil
}

// addProvision looks for namesakes, since a missing -n also makes an instance look new.
func (e *explainer) addProvision(ctx context.Context, instance *servicecatalog.Instance) {
	e.result.New = append(e.result.New, instance.Name())
	if e.baselines != nil {
		return
	}
	if namesakes := e.source.cluster.Namesakes(ctx, instance.Metadata.Name); len(namesakes) > 0 && !slices.Contains(namesakes, instance.Name()) {
		e.result.Namesakes[instance.Name()] = namesakes
	}
}

func (e *explainer) report(ctx context.Context, baseline *servicecatalog.Baseline, after *servicecatalog.Instance) (explain.Report, error) {
	facts, err := e.source.facts(ctx, after)
	if err != nil {
		return explain.Report{}, err
	}
	if facts.MissingSecret != "" {
		return explain.Report{}, errors.New(facts.MissingSecret)
	}
	if facts.Broker.Catalog == nil {
		return explain.Report{}, fmt.Errorf("the cluster has no class %q; pass --catalog", after.Spec.Service())
	}
	edit := baseline.Edit(after, facts.Broker.Catalog, facts.Secrets)
	edit.Declarative = after.Kind != "" || after.Name() != ""
	edit.Before.Service = cmp.Or(edit.Before.Service, edit.Service)
	edit.Before.Plan = cmp.Or(edit.Before.Plan, e.plan, edit.Plan)
	edit.Plan = cmp.Or(edit.Plan, e.newPlan)
	return facts.Broker.Explain(edit)
}

func (e *explanation) print(p *page) {
	for _, report := range e.Updates {
		printReport(p, report)
	}
	for _, name := range e.New {
		p.line("%s: new, so it is provisioned rather than updated", name)
		if namesakes := e.Namesakes[name]; namesakes != nil {
			p.line("  If the manifest is meant for %s, pass -n.", strings.Join(namesakes, " or "))
		}
	}
}

var actionVerbs = map[filter.Action]string{filter.Forward: "keep", filter.Strip: "strip", filter.Refuse: "refuse"}

func printReport(p *page, r *explain.Report) {
	title := strings.TrimPrefix(r.Instance+": "+r.Service+" / "+r.Plan, ": ")
	if r.TargetPlan != "" {
		title += " -> " + r.TargetPlan
	}
	p.line("%s", title)
	var rows [][]string
	for _, f := range r.Parameters {
		rows = append(rows, []string{"  " + actionVerbs[f.Action], f.Path, string(f.Change), f.Reason})
	}
	if len(rows) > 0 {
		p.table([]string{"  ACTION", "PARAMETER", "VALUE", "REASON"}, rows)
	}
	for _, v := range r.Violations {
		p.line("  Invalid: %s: %s", v.Path, v.Reason)
	}
	for _, note := range r.Notes {
		p.line("  %s", note)
	}
	for _, doubt := range r.Doubts {
		p.line("  Not known: %s", doubt)
	}
	outcome := "fail"
	if r.OK {
		outcome = "pass"
	}
	if len(r.Doubts) > 0 {
		outcome += ", as far as can be known"
	}
	p.line("  The update would %s.", outcome)
}
