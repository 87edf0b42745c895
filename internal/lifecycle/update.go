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
const maxSends = 16

// Update answers a PATCH, and reports on it.
func (b *Broker) Update(ctx context.Context, c *Call) (answer *osb.Answer, err error) {
	request, identity := b.parse(c)
	report := b.newReport(c, identity)
	switch {
	case request == nil:
		answer, err = b.forwardOpaque(ctx, c, identity, report)
	case b.Config.Observe:
		answer, err = b.observe(ctx, c, b.newEvidence(request), identity, report)
	default:
		answer, err = b.enforce(ctx, c, b.newEvidence(request), identity, report)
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

func (b *Broker) newEvidence(request *osb.Request) *evidence {
	return &evidence{request: request, profile: profile.Select(b.Config.Profile, profile.Clues{ServiceID: request.ServiceID})}
}

// enforce is the update loop. It decides from the evidence, and then asks for more, refuses or sends.
// If the broker's answer teaches something, it goes round again.
func (b *Broker) enforce(ctx context.Context, c *Call, e *evidence, identity record.Identity, report *Report) (*osb.Answer, error) {
	var lock ledger.Lock
	defer lock.Unlock()
	c.Superseded = lock.IsSuperseded
	if err := b.lockAndRead(ctx, c, e, &lock, false); err != nil {
		return nil, err
	}
	if err := b.admitWrite(c, e.record.Size()+len(e.request.Parameters)); err != nil {
		return nil, err
	}
	b.findCatalog(ctx, c, e)

	var last *broker.Result
	var lastEdits osb.Edits
	for sends := 0; ; {
		in, learned := b.input(c, e)
		d := filter.Decide(in)
		intent := record.Intent{Identity: identity, Change: d.Effect, Learned: learned}
		writes := changesRecord(e, intent)
		from := b.nextSource(e, &d)
		nothingNew := last != nil && (slices.Equal(d.Edits, lastEdits) || sends == maxSends || lock.IsSuperseded())
		sendsAndWrites := writes && !nothingNew && d.Outcome != filter.Refused

		var err error
		switch {
		case d.TooDeep:
			return nil, osb.OverLimit(osb.Update, tooDeep)
		// What is found out now must still hold when it is acted on.
		case !lock.IsExclusive() && !lock.IsSuperseded() && (from >= fromCluster || sendsAndWrites):
			err = b.lockAndRead(ctx, c, e, &lock, true)
		case from != noSource:
			err = b.ask(ctx, c, e, from, &d)
		case b.actsOnUnproven(&d) && e.missingProof() != noSource:
			return nil, errSourceDown[e.missingProof()]
		case d.Outcome == filter.Refused:
			b.describe(report, e, &d)
			return nil, d.Refusal(c.Platform)
		case nothingNew:
			if slices.Equal(d.Edits, lastEdits) {
				b.describe(report, e, &d)
			}
			return conclude(c, e, in, &d, *last)
		default:
			b.describe(report, e, &d)
			result, again, err := b.send(ctx, c, e, &d, intent, writes)
			report.addTries(result)
			if err != nil {
				return nil, err
			}
			if !again {
				return conclude(c, e, in, &d, result)
			}
			last = &result
			lastEdits = d.Edits
			sends++
		}
		if err != nil {
			return nil, err
		}
	}
}

// changesRecord reports whether an update has to be written down. Most need not.
func changesRecord(e *evidence, intent record.Intent) bool {
	rec := e.record
	if rec == nil || !rec.Settled() || len(intent.Parameters.Values) > 0 || intent.Or(rec.Identity) != rec.Identity {
		return true
	}
	return !rec.State.Fill(intent.Learned).Apply(intent.Change).Equal(rec.State)
}

// send notes an update, sends it and records how it ended. again is true if the answer has added to the evidence.
func (b *Broker) send(ctx context.Context, c *Call, e *evidence, d *filter.Decision, intent record.Intent, writes bool) (result broker.Result, again bool, err error) {
	crashesBroker := e.profile.Traits().NeedsPlan && e.request.PlanID == "" && !d.PlanFilled && len(e.request.Parameters) > 0
	if crashesBroker && e.down[fromCatalog] && b.Config.Policy.FillPlan {
		return result, false, errSourceDown[fromCatalog]
	}
	if err := b.admitWrite(c, len(d.Findings)); err != nil {
		return result, false, err
	}
	var op *ledger.Operation
	if writes {
		op = b.begin(ctx, c, e, intent)
	}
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
	if lesson.Plan != "" {
		b.addLesson(ctx, c, e, lesson)
		return result, true, nil
	}
	if result.Answer.Status < http.StatusBadRequest {
		return result, false, nil
	}
	rejected := result.Answer.IsRejection() && !result.MayHaveLanded
	b.addFailure(e, result.Answer, rejected)
	return result, rejected, nil
}

// begin writes an update ahead. A caller who may be a stranger writes nothing until the broker has answered.
func (b *Broker) begin(ctx context.Context, c *Call, e *evidence, intent record.Intent) *ledger.Operation {
	op := ledger.NewOperation(c.Key, intent)
	if c.Trusted {
		b.writeAhead(ctx, op, e.down[fromStore])
	}
	return op
}

// endUpdate is end for an update. op is nil if the record stays as it is.
func (b *Broker) endUpdate(ctx context.Context, c *Call, e *evidence, op *ledger.Operation, d *filter.Decision, result broker.Result) {
	unknownToBroker := !c.Trusted && e.catalog.Catalog == nil
	if op == nil || unknownToBroker {
		return
	}
	// A caller who has only been given the catalog may be the platform, with a new password. Its lost
	// request puts in doubt what the broker could have changed, and no more.
	if !c.Trusted {
		isOutright := func(v record.Value) bool { return slices.Contains(d.Outright, v.Name) }
		op.Intent.Parameters.Values = slices.DeleteFunc(slices.Clone(op.Intent.Parameters.Values), isOutright)
		op.Intent.Name = ""
		op.OnlyIfRecorded = true
	}
	b.end(ctx, op, result)
}

// forwardOpaque sends a body that the broker may read differently than the proxy. If the broker takes
// it, nothing is known about the instance any more.
func (b *Broker) forwardOpaque(ctx context.Context, c *Call, identity record.Identity, report *Report) (*osb.Answer, error) {
	var lock ledger.Lock
	defer lock.Unlock()
	c.Superseded = lock.IsSuperseded
	e := new(evidence)
	if err := b.lockAndRead(ctx, c, e, &lock, !b.Config.Observe); err != nil {
		return nil, err
	}
	if err := b.admitWrite(c, e.record.Size()); err != nil {
		return nil, err
	}
	op := b.begin(ctx, c, e, record.Intent{Identity: identity, Change: record.Change{Replaces: true}})
	wasTrusted := c.Trusted
	result := b.forward(ctx, c, nil)
	if wasTrusted || c.Trusted {
		b.end(ctx, op, result)
	}
	report.Outcome = Opaque
	report.addNote("the body is not a JSON object with unambiguous keys, so it was forwarded as it is")
	report.addTries(result)
	return outcome(result)
}
