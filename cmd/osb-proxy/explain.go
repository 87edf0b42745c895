package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/servicecatalog"
)

type explainFlags struct {
	catalogFlags
	catalog, service, plan, newPlan string
}

type explanation struct {
	OK      bool             `json:"ok"`
	Updates []explain.Report `json:"updates"`
	// New names the instances that are only in the new file, and so are provisioned.
	New []string `json:"new"`
}

func newExplain() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain --catalog CATALOG OLD NEW",
		Short: "Show what an edit would do, before it is applied",
		Long: `Run the proxy's filter on the update that turns OLD into NEW, and check what would reach the
broker against the plan's update schema. Nothing is sent, and no value is printed.

OLD and NEW are ServiceInstance manifests, paired by name, or plain parameter files, in JSON or
YAML. If OLD comes from kubectl get, what the broker last accepted is taken from its status.

The exit status is 0 if every update would pass, 1 if one would fail, and 2 for unusable input.`,
		Example: `  osb-proxy explain --catalog catalog.json old.yaml new.yaml
  kubectl get serviceinstance db -o json | osb-proxy explain --catalog catalog.json - db.yaml
  osb-proxy explain --catalog catalog.json --service azure-postgresql-9-6 --plan basic old.json new.json`,
		Args:              arguments(2, 2),
		ValidArgsFunction: completeFiles("json", "yaml", "yml"),
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := f.explain(cmd, args[0], args[1])
			if err != nil {
				return exitError{exitUsage, err}
			}
			return verdict(result.OK, emit(cmd, result, result.print))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.catalog, "catalog", "", "the `catalog`: a file or a broker's URL")
	flags.StringVar(&f.service, "service", "", "service `name` or id, for parameter files")
	flags.StringVar(&f.plan, "plan", "", "current plan's `name` or id, for parameter files")
	flags.StringVar(&f.newPlan, "new-plan", "", "new plan's `name` or id, for parameter files")
	f.register(flags)
	return cmd
}

func (f *explainFlags) explain(cmd *cobra.Command, oldFile, newFile string) (*explanation, error) {
	catalog, policy, err := f.load(cmd.Context(), f.catalog)
	if err != nil {
		return nil, err
	}
	olds, err := readSides(oldFile, (*servicecatalog.Instance).Before)
	if err != nil {
		return nil, err
	}
	news, err := readSides(newFile, (*servicecatalog.Instance).After)
	if err != nil {
		return nil, err
	}
	byName := map[string][]namedSide{}
	for _, old := range olds {
		byName[old.name] = append(byName[old.name], old)
	}
	result := &explanation{OK: true}
	for _, after := range news {
		before, found := after.pair(byName[after.name])
		if len(olds) == 1 && len(news) == 1 && (olds[0].name == "" || after.name == "") {
			before, found = olds[0], true
		}
		if !found && after.namespace == "" && len(byName[after.name]) > 1 {
			return nil, fmt.Errorf("%s has an instance %s in several namespaces; give the one in %s its namespace", oldFile, after.name, newFile)
		}
		if !found {
			result.New = append(result.New, after.String())
			continue
		}
		before.Service, before.Plan = cmp.Or(before.Service, f.service, after.Service), cmp.Or(before.Plan, f.plan, after.Plan)
		after.Plan = cmp.Or(after.Plan, f.newPlan)
		report, err := explain.Edit(catalog, policy, before.Side, after.Side)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", cmp.Or(after.String(), newFile), err)
		}
		if report.Instance = after.String(); f.observes {
			report.Notes = append(report.Notes, "The broker file has mode: observe, so for now the proxy would only log this, and forward everything.")
		}
		result.Updates, result.OK = append(result.Updates, report), result.OK && report.OK
	}
	if len(result.Updates) == 0 {
		return nil, fmt.Errorf("%s and %s have no instance in common, so there is no update to explain", oldFile, newFile)
	}
	return result, nil
}

type namedSide struct {
	explain.Side
	namespace, name string
}

func (s namedSide) String() string { return strings.TrimPrefix(s.namespace+"/"+s.name, "/") }

// pair picks this instance from those of the same name. Manifests often leave the namespace to kubectl.
func (s namedSide) pair(namesakes []namedSide) (namedSide, bool) {
	for _, other := range namesakes {
		if cmp.Or(other.namespace, "default") == cmp.Or(s.namespace, "default") || len(namesakes) == 1 && (other.namespace == "" || s.namespace == "") {
			return other, true
		}
	}
	return namedSide{}, false
}

// readSides reads manifests or, if the file's one object is not a Kubernetes object, parameters.
func readSides(name string, side func(*servicecatalog.Instance) explain.Side) (sides []namedSide, err error) {
	reader := servicecatalog.Reader{
		Visit: func(i *servicecatalog.Instance) {
			sides = append(sides, namedSide{side(i), i.Metadata.Namespace, i.Metadata.Name})
		},
		Plain: func(parameters jsontext.Value) {
			sides = append(sides, namedSide{Side: explain.Side{Parameters: parameters}})
		},
	}
	if err = readInput(name, reader.Read); err == nil && len(sides) > 1 && len(sides) > reader.Instances {
		err = fmt.Errorf("%s: a parameter file holds one object, and a manifest needs apiVersion and kind", name)
	}
	return sides, err
}

func (e *explanation) print(p *page) {
	verbs := map[filter.Action]string{filter.Forward: "keep", filter.Strip: "strip", filter.Refuse: "refuse"}
	for _, r := range e.Updates {
		title := strings.TrimPrefix(r.Instance+": "+r.Service+" / "+r.Plan, ": ")
		if r.TargetPlan != "" {
			title += " -> " + r.TargetPlan
		}
		p.line("%s", title)
		var rows [][]string
		for _, f := range r.Parameters {
			rows = append(rows, []string{"  " + verbs[f.Action], f.Path, string(f.Change), f.Reason})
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
		if r.OK {
			p.line("  The update would pass.")
		} else {
			p.line("  The update would fail.")
		}
	}
	for _, name := range e.New {
		p.line("%s: new, so it is provisioned rather than updated", name)
	}
}
