package lifecycle

import (
	"slices"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
)

// decision is the filter's, with what it was made from and what it means for the record.
type decision struct {
	filter.Decision
	input  filter.Input
	intent record.Intent
	// writes is true if the update has to be written down. Most need not.
	writes bool
}

// decide goes by the evidence as it stands.
func (b *Broker) decide(c *Call, e *evidence) *decision {
	in, learned := b.input(c, e)
	d := &decision{Decision: filter.Decide(in), input: in}
	d.intent = record.Intent{Identity: e.identity, Change: d.Effect, Learned: learned}
	d.writes = changesRecord(e.record, d.intent)
	return d
}

// doubt is the intent of a caller who may be a stranger. If its request is lost, that puts in doubt
// what the broker could have changed, and no more.
func (d *decision) doubt() record.Intent {
	isOutright := func(v record.Value) bool { return slices.Contains(d.Outright, v.Name) }
	change := d.Effect
	change.Parameters.Values = slices.DeleteFunc(slices.Clone(change.Parameters.Values), isOutright)
	return record.Intent{Identity: record.Identity{Prefix: d.intent.Prefix}, Change: change}
}

func changesRecord(rec *record.Record, intent record.Intent) bool {
	if rec == nil || !rec.Settled() || len(intent.Parameters.Values) > 0 || intent.Or(rec.Identity) != rec.Identity {
		return true
	}
	return !rec.State.Fill(intent.Learned).Apply(intent.Change).Equal(rec.State)
}

// input puts the evidence together for a decision. learned is the part of it that the record lacks.
func (b *Broker) input(c *Call, e *evidence) (in filter.Input, learned record.State) {
	traits := e.profile.Traits()
	in = filter.Input{
		Request: e.request, Catalog: e.catalog.Catalog, Policy: &b.Config.Policy, Traits: traits.Traits,
		Fingerprinter: b.Ledger.Key().For(c.Key.Instance), Observe: b.Config.Observe,
		Evidence: filter.Evidence{
			Known: e.record.Known(), RecordUnread: e.down[fromStore], RunningPlan: e.record.RunningPlan(), Differs: e.lesson.Differs,
			Rejection: e.rejection, PlanRejected: e.planRejected, Stranger: e.record != nil && !c.Trusted,
		},
	}
	if e.claim != nil {
		learned = in.Known.Admit(*e.claim)
		in.Plan, in.PlanSource = e.claim.Plan, filter.FromCluster
	}
	if e.lesson.Plan != "" {
		learned.Plan = e.lesson.Plan
		in.Plan, in.PlanSource = e.lesson.Plan, e.lesson.PlanSource
	}
	in.Known = in.Known.Fill(learned)
	if len(e.lesson.Reported) == 0 {
		return in, learned
	}
	if traits.ReportsExactly {
		in.Known.Parameters = in.Known.Parameters.WithUnknown(contradicted(in, e.lesson.Reported))
	}
	confirmed := record.State{Parameters: in.Fingerprinter.Confirmed(e.request.Parameters, e.lesson.Reported)}
	in.Known = in.Known.Fill(confirmed)
	return in, learned.Fill(confirmed)
}

// contradicted names the known values that the broker reports otherwise.
func contradicted(in filter.Input, reported []osb.Value) []string {
	var names []string
	for _, v := range reported {
		known := in.Known.Parameters.Find(v.Name).BeforeLeftOut()
		if known.HasFingerprint() && !in.Fingerprinter.Matches(known, v.Raw) {
			names = append(names, v.Name)
		}
	}
	return names
}
