package lifecycle

import (
	"context"
	"net/http"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/retry"
)

// observe forwards an update as it came, keeps the record, and reports what enforce would have done.
func (b *Broker) observe(ctx context.Context, c *Call, e *evidence, report *Report) (*osb.Answer, error) {
	b.readRecord(ctx, c, e)
	if err := b.admitWrite(c, e.record.Size()+len(e.request.Parameters)); err != nil {
		return nil, err
	}
	b.findCatalog(ctx, c, e)
	d := b.decideWithoutBroker(ctx, c, e)

	op := b.beginUpdate(ctx, c, e, d)
	result := b.forward(ctx, c, nil)
	b.endUpdate(ctx, c, e, op, d, result)
	report.addTries(result)

	// Only if enforce would have sent the same parameters would it have got the same answer.
	sameParameters := d.Outcome == filter.Untouched || d.Outcome == filter.Filled
	if sameParameters && result.Answer.IsRejection() {
		b.addFailure(e, d, result.Answer)
		d = b.decideWithoutBroker(ctx, c, e)
	}
	b.describe(report, e, d)
	if reason := b.whyUnknown(e, d, result); reason != "" {
		report.Outcome = Unknown
		report.addNote("observe mode cannot know the outcome: " + reason)
	}
	return outcome(result)
}

// decideWithoutBroker asks every source that enforce would, except the broker about the instance.
func (b *Broker) decideWithoutBroker(ctx context.Context, c *Call, e *evidence) *decision {
	for {
		d := b.decide(c, e)
		from := b.nextSource(e, d)
		if from == noSource || from == fromBroker {
			return d
		}
		_ = b.ask(ctx, c, e, from, d) // Only asking the broker can fail.
	}
}

// whyUnknown says what enforce would have found out that could change the decision, or "".
func (b *Broker) whyUnknown(e *evidence, d *decision, result broker.Result) string {
	service := e.service()
	canBeAsked := e.profile.Traits().ChecksPlan || (service != nil && service.Retrievable)
	mayBeRejected := d.Outcome == filter.Stripped && e.rejection == nil && result.Answer.IsRejection()
	switch {
	case canBeAsked && b.nextSource(e, d) == fromBroker:
		return "enforce would ask the broker about the instance first"
	case mayBeRejected && d.Has(func(f filter.Finding) bool { return f.Action == filter.Forward }):
		return "it depends on the broker's answer to the stripped update"
	case e.profile.Traits().IgnoresLonePlanChange && d.MovesPlan && result.Answer.StatusOrZero() == http.StatusOK:
		return "enforce would check whether the broker has ignored the plan change, and refuse if so"
	}
	return ""
}

// ObserveUnread accounts for a provision or update that observe mode has streamed to the broker, being too large to hold.
// status is 0 if there was no answer.
func (b *Broker) ObserveUnread(ctx context.Context, c *Call, status int) {
	identity := record.Identity{Prefix: c.Route.Scope()}
	answer := &osb.Answer{Status: status}
	if answer.IsSuccess() || (c.Trusted && status/100 != 4) {
		op := ledger.NewOperation(c.Key, record.Intent{Identity: identity, Change: record.Change{Replaces: true}})
		b.Ledger.End(ctx, op, ledger.Succeeded, "")
	}
	if c.Route.Operation == osb.Update {
		report := b.newReport(c, identity)
		report.Outcome = Opaque
		report.addTries(broker.Result{Try: retry.Try{Answer: answer}, Tries: 1})
		b.finishReport(ctx, c, report, answer, nil)
	}
}
