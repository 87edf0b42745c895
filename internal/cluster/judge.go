package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/servicecatalog"
)

// recordTimeout is well within the time that the API server gives the webhook.
const recordTimeout = time.Second

// judge returns the paths for which the proxy would refuse the update that an edit causes. A path
// counts only if it differs from all three: the accepted state, so that a revert passes; the spec, so
// that this edit is the cause; and the record, which is what the proxy goes by.
func (a *Agent) judge(ctx context.Context, before, after *servicecatalog.Instance) []filter.Finding {
	deleting := after.Metadata.DeletionTimestamp != ""
	if deleting || before.Status.Accepted == nil || bytes.Equal(before.Spec.Parameters, after.Spec.Parameters) {
		return nil
	}
	class := a.offerings.classOf(before)
	if class == nil {
		return nil
	}
	b := a.brokerBehind(class.Registration())
	if b == nil || b.Observe {
		return nil
	}
	catalog, err := a.offerings.catalog(class)
	if err != nil {
		return nil
	}
	broker := explain.Broker{Catalog: catalog, Policy: &b.Policy, Profile: b.Profile}

	fromAccepted := before.Baseline().Edit(after, catalog, nil)
	fromSpec := fromAccepted
	fromSpec.Before.Parameters = before.Spec.Parameters
	fromSpec.Before.Unknown = nil
	fromSpec.Before.Complete = true
	refused := inBoth(refusals(broker, fromSpec), refusals(broker, fromAccepted))
	if len(refused) == 0 {
		return nil
	}
	fromRecord, err := a.withRecord(ctx, b.Name, before, fromAccepted)
	if err != nil {
		return nil
	}
	return inBoth(refused, refusals(broker, fromRecord))
}

// withRecord adds the instance's record to an edit. Anyone may call the webhook, so its answer must
// not test a guess against the record: that takes the object's UID, which only its readers have, and
// never covers a value from a Secret.
func (a *Agent) withRecord(ctx context.Context, broker string, instance *servicecatalog.Instance, edit explain.Edit) (explain.Edit, error) {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	refs := a.awaitRefs(ctx, instance.Spec.ExternalID, recordTimeout/2)
	if len(refs) > 1 {
		return edit, errors.New("several objects have this id, so the status proves nothing")
	}
	if len(refs) == 0 || refs[0].UID != instance.Metadata.UID {
		return edit, nil
	}
	stored, fingerprinter, err := a.Records.Record(ctx, broker, instance.Spec.ExternalID)
	edit.Fingerprinter = fingerprinter
	edit.Record = stored.Known()
	edit.Record.Parameters = edit.Record.Parameters.WithUnknown(refs[0].fromSecrets)
	return edit, err
}

// refusals returns the paths that are refused because they are proven to differ.
func refusals(broker explain.Broker, edit explain.Edit) []filter.Finding {
	decision, err := broker.Decide(edit)
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(decision.Findings, func(f filter.Finding) bool { return f.Action != filter.Refuse || !f.Change.Differs() })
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
	if changed := listPaths(refused, func(f filter.Finding) bool { return f.Change == filter.Changed }); changed != "" {
		fmt.Fprintf(&text, "Changed, but can only be set at provisioning: %s. Put the earlier value back. ", changed)
	}
	if added := listPaths(refused, func(f filter.Finding) bool { return f.Change == filter.Added }); added != "" {
		fmt.Fprintf(&text, "Added, but can only be set at provisioning: %s. Remove it. ", added)
	}
	return text.String() + "To use another value, create a new instance."
}

// listPaths joins the paths of the findings that satisfy test.
func listPaths(findings []filter.Finding, test func(filter.Finding) bool) string {
	return listNames(filter.PathsWhere(findings, test))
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
