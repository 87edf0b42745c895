package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"osb-proxy/internal/config"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/servicecatalog"
)

// recordTimeout is well within the time that the API server gives the webhook.
const recordTimeout = time.Second

// judge returns the paths for which the proxy would refuse the update that an edit causes.
func (a *Agent) judge(ctx context.Context, before, after *servicecatalog.Instance) []filter.Finding {
	deleting := after.Metadata.DeletionTimestamp != ""
	if deleting || before.Status.Accepted == nil || slices.Equal(before.Spec.Parameters, after.Spec.Parameters) {
		return nil
	}
	broker, input := a.prepare(before, after)
	if broker == nil {
		return nil
	}

	// A path counts only if it differs from all three: the spec, so that this edit is the cause; the
	// accepted state, so that a revert passes; and the record, which is what the proxy goes by.
	input.Fingerprinter = record.NewKey(nil).For("") // These fingerprints are never kept.
	spec := record.Claim{Parameters: before.Spec.Parameters, Complete: true}
	accepted := before.AcceptedClaim(nil)
	refused := refusals(input, spec.State(input.Fingerprinter))
	refused = inBoth(refused, refusals(input, accepted.State(input.Fingerprinter)))
	if len(refused) == 0 {
		return nil
	}

	// Anyone may call the webhook, so its answer must not test a guess against the record. That takes
	// the object's UID, which only its readers have, and never covers a value from a Secret.
	refs := a.instances.lookUp(before.Spec.ExternalID)
	if len(refs) != 1 || refs[0].UID != before.Metadata.UID {
		return refused
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	stored, fingerprinter, err := a.Records.Record(ctx, broker.Name, before.Spec.ExternalID)
	if err != nil {
		return nil
	}
	input.Fingerprinter = fingerprinter
	known := stored.Adopt(record.Identity{}, accepted.State(fingerprinter), false, time.Time{}).Known()
	known.Parameters = known.Parameters.WithUnknown(refs[0].fromSecrets)
	return inBoth(refused, refusals(input, known))
}

// prepare makes the update that Service Catalog would send, without the values from Secrets.
// The broker is nil if the proxy would not decide that update, or that cannot be known.
func (a *Agent) prepare(before, after *servicecatalog.Instance) (*config.Broker, filter.Input) {
	class := a.offerings.classOf(before)
	if class == nil {
		return nil, filter.Input{}
	}
	broker := a.brokerBehind(class.Registration())
	if broker == nil || broker.Observe {
		return nil, filter.Input{}
	}
	catalog, err := a.offerings.catalog(class)
	if err != nil {
		return nil, filter.Input{}
	}
	target := catalog.Service(class.Spec.ID).FindPlan(after.Spec.Plan())
	if target == nil {
		return nil, filter.Input{}
	}
	body, _ := json.Marshal(map[string]any{ // Its parts have been parsed.
		"service_id":      class.Spec.ID,
		"plan_id":         target.ID,
		"previous_values": map[string]string{"plan_id": before.Status.Accepted.ID()},
		"parameters":      after.Spec.Parameters,
	})
	request, err := osb.ParseRequest(body)
	if err != nil {
		return nil, filter.Input{}
	}
	return broker, filter.Input{Request: request, Catalog: catalog, Policy: &broker.Policy}
}

// refusals returns the paths that are refused because they are proven to differ from known.
func refusals(input filter.Input, known record.State) []filter.Finding {
	input.Known = known
	return slices.DeleteFunc(filter.Decide(input).Findings, func(f filter.Finding) bool {
		return f.Action != filter.Refuse || !f.Change.Differs()
	})
}

// inBoth returns the members of b whose path is in a.
func inBoth(a, b []filter.Finding) []filter.Finding {
	paths := map[string]bool{}
	for _, f := range a {
		paths[f.Path] = true
	}
	return slices.DeleteFunc(b, func(f filter.Finding) bool { return !paths[f.Path] })
}

// denial is what the user reads in kubectl. It names paths, never values.
func denial(refused []filter.Finding) string {
	var text strings.Builder
	if changed := listPaths(having(refused, filter.Changed)); changed != "" {
		fmt.Fprintf(&text, "Changed, but can only be set at provisioning: %s. Put back the value in status.externalProperties.parameters. ", changed)
	}
	if added := listPaths(having(refused, filter.Added)); added != "" {
		fmt.Fprintf(&text, "Added, but can only be set at provisioning: %s. Remove it. ", added)
	}
	return text.String() + "To use another value, create a new instance."
}

func having(findings []filter.Finding, change filter.Change) []filter.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f filter.Finding) bool { return f.Change != change })
}

func listPaths(findings []filter.Finding) string {
	paths := make([]string, len(findings))
	for i, f := range findings {
		paths[i] = f.Path
	}
	return listNames(paths)
}

// listNames joins the first few names, so that the advice after them is not cut off.
func listNames(names []string) string {
	const maxNamed = 10
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", clip(strings.Join(names[:maxNamed], ", ")), more)
	}
	return clip(strings.Join(names, ", "))
}

func clip(text string) string { return osb.Clip(text, 320) }
