package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/schema"
)

type planListing struct {
	Service       string           `json:"service"`
	ServiceID     string           `json:"service_id"`
	Plan          string           `json:"plan"`
	PlanID        string           `json:"plan_id"`
	Parameters    []filter.Listing `json:"parameters"`
	NotUnderstood []string         `json:"not_understood"`
	// Unguided is true if neither a schema nor a rule says which parameters are provision-only.
	Unguided bool `json:"no_schemas_or_rules"`
}

type planFilter struct {
	filter.Rule
	provisionOnly, problems bool
}

func newPlans() *cobra.Command {
	var source catalogFlags
	var only planFilter
	cmd := &cobra.Command{
		Use:   "plans [CATALOG]",
		Short: "List the updatable and provision-only parameters of each plan",
		Long: `List each plan's parameters, which of them the proxy treats as provision-only and why, and the
parts of its schemas that were not understood. CATALOG is a file, "-" or a broker's URL.`,
		Example: `  osb-proxy plans catalog.json --service azure-postgresql-9-6 --plan basic
  osb-proxy plans https://broker.example.com --username admin --password-file password
  osb-proxy plans --config brokers/ --broker azure --provision-only -o json`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completeFiles("json"),
		RunE: func(cmd *cobra.Command, args []string) error {
			loaded, err := source.load(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			listings, err := only.list(loaded.Catalog, loaded.Policy)
			if err != nil {
				return err
			}
			return emit(cmd, listings, func(p *page) {
				printPlans(p, listings)
				if note := unguidedNote(loaded.Catalog, loaded.Policy); note != "" {
					p.line("%s", note)
				}
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&only.Service, "service", "", "only services whose name or id matches this `glob`")
	flags.StringVar(&only.Plan, "plan", "", "only plans whose name or id matches this `glob`")
	flags.BoolVar(&only.provisionOnly, "provision-only", false, "only provision-only parameters")
	flags.BoolVar(&only.problems, "problems", false, "only plans with a schema that was not fully understood")
	source.register(flags)
	return cmd
}

func (f *planFilter) list(catalog *schema.Catalog, policy *filter.Policy) ([]planListing, error) {
	var listings []planListing
	matched := f.Service+f.Plan == ""
	for _, service := range catalog.Services {
		for _, plan := range service.Plans {
			if !f.Matches(service, plan) {
				continue
			}
			matched = true
			listing := planListing{
				Service: service.Name, ServiceID: service.ID, Plan: plan.Name, PlanID: plan.ID,
				Parameters:    filter.Describe(policy, service, plan),
				NotUnderstood: plan.Problems(),
				Unguided:      explain.IsUnguided(policy, service, plan),
			}
			if f.provisionOnly {
				listing.Parameters = slices.DeleteFunc(listing.Parameters, func(l filter.Listing) bool { return !l.ProvisionOnly })
			}
			if f.admits(listing) {
				listings = append(listings, listing)
			}
		}
	}
	if !matched {
		return nil, errors.New("no plan matches --service and --plan; leave them out to see all")
	}
	return listings, nil
}

func (f *planFilter) admits(l planListing) bool {
	if f.problems && len(l.NotUnderstood) == 0 {
		return false
	}
	return !f.provisionOnly || len(l.Parameters) > 0
}

// unguidedNote says what happens on plans with neither schemas nor rules. It is empty if there are none.
func unguidedNote(catalog *schema.Catalog, policy *filter.Policy) string {
	unguided, all := explain.CountUnguided(catalog, policy)
	if unguided == 0 {
		return ""
	}
	return fmt.Sprintf("No update schema and no rule for %d of the broker's %s. Updates on those are forwarded whole. "+
		"If the broker's rejection names parameters in a known wording, those that are proven unchanged are stripped, "+
		"and the update is sent again.", unguided, count(all, "plan"))
}

func printPlans(p *page, listings []planListing) {
	for _, l := range listings {
		p.line("%s / %s", l.Service, l.Plan)
		var rows [][]string
		for _, parameter := range l.Parameters {
			status := parameter.Class
			if parameter.ProvisionOnly {
				status = "provision-only (" + status + ")"
			}
			rows = append(rows, []string{"  " + parameter.Path, status, parameter.Reason})
		}
		if len(rows) > 0 {
			p.table([]string{"  PARAMETER", "ON UPDATE", "REASON"}, rows)
		}
		if l.Unguided {
			p.line("  No update schema and no rule, so only the broker knows what is provision-only.")
		} else if len(rows) == 0 {
			p.line("  Its schemas name no parameter.")
		}
		for _, problem := range l.NotUnderstood {
			p.line("  Not understood: %s", problem)
		}
		p.line("")
	}
	p.line("%s", count(len(listings), "plan"))
}
