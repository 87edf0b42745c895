package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/profile"
	"osb-proxy/internal/record"
)

// maxSends bounds how often one update is sent in another form. A broker may name one key at a time.
const maxSends = 64

// Update answers a PATCH, and reports on it.
func (b *Broker) Update(ctx context.Context, c *Call) (answer *osb.Answer, err error) {
	request, identity := b.parse(c)
	report := b.newReport(c, identity)
	switch {
	case request == nil:
		answer, err = b.forwardOpaque(ctx, c, &evidence{identity: identity}, report)
	case b.Config.Observe:
		answer, err = b.observe(ctx, c, b.newEvidence(request, identity), report)
	default:
		answer, err = b.enforce(ctx, c, b.newEvidence(request, identity), report)
	}
	if verdict, ok := errors.AsType[profile.Verdict](err); ok {
		report.addNote(verdict.Error())
		report.BrokerStatus = verdict.Answer.Status
		answer = verdict.Answer
		err = nil
	}
	b.finishReport(ctx, c, report, answer, err)
	return answer, err
}

// enforce is the update loop. It decides, and then refuses or sends. If the broker's answer teaches
// something that changes the decision, it goes round again.
func (b *Broker) enforce(ctx context.Context, c *Call, e *evidence, report *Report) (*osb.Answer, error) {
	defer e.lock.Unlock()
	if err := b.lockAndRead(ctx, c, e, false); err != nil {
		return nil, err
	}
	if err := b.admitWrite(c, e.record.Size()+len(e.request.Parameters)); err != nil {
		return nil, err
	}
	b.findCatalog(ctx, c, e)

	var result broker.Result
	var sent osb.Edits
	for sends := 0; ; sends++ {
		d, err := b.gatherAndDecide(ctx, c, e)
		if err != nil {
			return nil, err
		}
		if d.Outcome == filter.Refused {
			b.describe(report, e, d)
			return nil, d.Refusal(c.Platform)
		}
		if sends == maxSends || (sends > 0 && e.lock.IsSuperseded()) {
			return conclude(c, e, d, result)
		}
		b.describe(report, e, d)
		if sends > 0 && slices.Equal(d.Edits, sent) {
			return conclude(c, e, d, result)
		}

		sent = d.Edits
		var taught bool
		result, taught, err = b.send(ctx, c, e, d)
		report.addTries(result)
		if err != nil {
			return nil, err
		}
		if !taught {
			return conclude(c, e, d, result)
		}
	}
}

// gatherAndDecide asks each source that could change the decision, and returns the one to act on.
func (b *Broker) gatherAndDecide(ctx context.Context, c *Call, e *evidence) (*decision, error) {
	for {
		d := b.decide(c, e)
		from := b.nextSource(e, d)
		// What is found out about the instance must still hold when it is acted on and written down.
		needsInstance := from == fromCluster || from == fromBroker || (d.writes && d.Outcome != filter.Refused)

		var err error
		switch {
		case d.TooDeep:
			err = osb.OverLimit(osb.Update, tooDeep)
		case needsInstance && !e.lock.IsExclusive():
			err = b.lockAndRead(ctx, c, e, true)
		case from != noSource:
			err = b.ask(ctx, c, e, from, d)
		case b.actsOnUnproven(d) && e.missingProof() != noSource:
			err = errSourceDown[e.missingProof()]
		default:
			return d, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// send notes an update, sends it and records how it ended. taught is true if the answer has added to the evidence.
func (b *Broker) send(ctx context.Context, c *Call, e *evidence, d *decision) (result broker.Result, taught bool, err error) {
	crashesBroker := e.profile.Traits().NeedsPlan && e.request.PlanID == "" && !d.PlanFilled && len(e.request.Parameters) > 0
	if crashesBroker && e.down[fromCatalog] && b.Config.Policy.FillPlan {
		return result, false, errSourceDown[fromCatalog]
	}
	if err := b.admitWrite(c, len(d.Findings)); err != nil {
		return result, false, err
	}
	op := b.beginUpdate(ctx, c, e, d)
	result = b.forward(ctx, c, d.Edits)
	if result.Answer == nil {
		b.endUpdate(ctx, c, e, op, d, result)
		return result, false, nil
	}

	lesson, err := e.profile.Review(ctx, &c.Session, e.question(d), profile.Attempt{Edits: d.Edits, Answer: result.Answer, MayHaveLanded: result.MayHaveLanded})
	if err != nil { // The broker has changed nothing, whatever it said.
		b.endUpdate(ctx, c, e, op, d, broker.Result{MayHaveLanded: result.MayHaveLanded})
		return result, false, brokerError(err)
	}
	b.endUpdate(ctx, c, e, op, d, result)
	e.mayHaveLanded = e.mayHaveLanded || result.MayHaveLanded
	switch {
	case lesson.Plan != "":
		b.addLesson(ctx, c, e, lesson)
		taught = true
	case result.Answer.Status >= http.StatusBadRequest:
		taught = b.addFailure(e, d, result.Answer)
	}
	return result, taught, nil
}

// beginUpdate writes an update ahead. It returns nil if the record stays as it is.
func (b *Broker) beginUpdate(ctx context.Context, c *Call, e *evidence, d *decision) *ledger.Operation {
	if !d.writes {
		return nil
	}
	op := ledger.NewOperation(c.Key, d.intent)
	if c.Trusted {
		b.writeAhead(ctx, op, e.down[fromStore])
		return op
	}
	op.Intent = d.doubt()
	op.OnlyIfRecorded = true
	if e.mayBePlatform() && (e.record != nil || e.down[fromStore]) {
		b.Ledger.Journal(op) // The record itself changes only once the broker has answered.
		c.Grace = briefWait  // A stranger who hangs up before the 401 must not leave it in doubt.
	}
	return op
}

// mayBePlatform holds for a caller who has been given the catalog, as the platform is when it has a new password.
func (e *evidence) mayBePlatform() bool { return e.catalog.Catalog != nil }

// endUpdate is end for an update. op may be nil.
func (b *Broker) endUpdate(ctx context.Context, c *Call, e *evidence, op *ledger.Operation, d *decision, result broker.Result) {
	if op == nil {
		return
	}
	if c.Trusted { // It may have become so by this very answer.
		op.Intent = d.intent
		op.OnlyIfRecorded = false
	}
	if !op.OnlyIfRecorded || e.mayBePlatform() {
		b.end(ctx, op, result)
	}
}

// forwardOpaque sends a body that the broker may read differently than the proxy. If the broker takes
// it, nothing is known about the instance any more.
func (b *Broker) forwardOpaque(ctx context.Context, c *Call, e *evidence, report *Report) (*osb.Answer, error) {
	defer e.lock.Unlock()
	if err := b.lockAndRead(ctx, c, e, !b.Config.Observe); err != nil {
		return nil, err
	}
	if err := b.admitWrite(c, e.record.Size()); err != nil {
		return nil, err
	}
	op := ledger.NewOperation(c.Key, record.Intent{Identity: e.identity, Change: record.Change{Replaces: true}})
	wasTrusted := c.Trusted
	if wasTrusted {
		b.writeAhead(ctx, op, e.down[fromStore])
	}
	result := b.forward(ctx, c, nil)
	if wasTrusted || c.Trusted {
		b.end(ctx, op, result)
	}
	report.Outcome = Opaque
	report.addNote("the body is not a JSON object with unambiguous keys, so it was forwarded as it is")
	report.addTries(result)
	return outcome(result)
}
