package main

import (
	"cmp"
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
)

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
		Use:   "show (NAMESPACE/NAME | ID)",
		Short: "Show a record and the instance's last 20 decisions",
		Long: `Show an instance's plan, how well each parameter's value is known, and its last 20 decisions.
A value is proven (the broker accepted it), assumed (it was stripped unverified), unknown, or
untracked (it is updatable, so no decision needs it).`,
		Example: `  osb-proxy instances show shop/orders
  osb-proxy instances show my-org/my-space/orders`,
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
		{"Name", cmp.Or(d.Name, "unknown")}, {"Broker", d.Broker},
		{"Service", cmp.Or(d.Service, "unknown")}, {"Plan", cmp.Or(d.Plan, "unknown")},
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
