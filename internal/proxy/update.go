package proxy

import (
	"errors"
	"net/http"
	"time"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/metrics"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/upstream"
)

// update is the state of one PATCH.
type update struct {
	*exchange
	in       filter.Input
	decision filter.Decision

	turn   ledger.Hold
	record *record.Record
	// recordErr is not nil if the record could not be read.
	recordErr error
	// fetched and probed are true once the broker has been asked in that way.
	fetched, probed bool
}

var (
	errNoStore = osb.Unavailable("StoreUnavailable",
		"osb-proxy cannot reach its records, which this update depends on. The update was not sent; try again.")
	errBusy = &osb.Error{
		Status: http.StatusUnprocessableEntity, Code: osb.ConcurrencyError,
		Description: "Another operation on this instance is in progress. The update was not sent; try again when it has ended.",
	}
)

func (x *exchange) update() (*http.Response, error) {
	request, err := x.parse()
	if err != nil {
		return nil, err
	}
	u := &update{exchange: x, in: filter.Input{Request: request, Policy: &x.broker.Policy, Fingerprinter: x.fingerprinter(), Observe: x.broker.Observe}}
	defer u.turn.Release()
	if request == nil {
		return u.opaque()
	}
	x.report.describe(request, nil, nil)
	// Most updates leave the record as it is, and need not wait for each other.
	if err = u.prepare(false); err == nil && !u.broker.Observe && (u.changesRecord() || u.wantsToLearn()) {
		err = u.prepare(true)
	}
	if err != nil {
		return nil, err
	}
	resp, err := u.carryOut()
	if status(resp) == http.StatusBadRequest && !u.broker.Observe {
		u.advise(resp)
	}
	return resp, err
}

// prepare takes a turn at the instance, looks up its record and the catalog, and decides.
func (u *update) prepare(alone bool) (err error) {
	if err := u.takeTurn(alone); err != nil {
		return err
	}
	if u.in.Catalog == nil {
		if u.in.Catalog, err = u.catalogFor(u.in.Request, u.in.Known.Plan, catalog.MaxAge); err != nil {
			return err
		}
	}
	u.decide()
	return nil
}

func (u *update) takeTurn(alone bool) (err error) {
	if u.turn.Release(); !u.broker.Observe {
		if u.turn, err = u.ledger().Lock(u.ctx, u.key, alone); err != nil {
			return errBusy
		}
	}
	u.read()
	return nil
}

// replicaWait is how long an update waits for one that another replica has sent. After that the other
// replica is taken for dead, and what its update would change counts as unknown.
const replicaWait = 5 * time.Second

func (u *update) read() {
	u.record, u.recordErr = u.ledger().Get(u.ctx, u.key)
	for deadline := time.Now().Add(replicaWait); u.raced() && time.Now().Before(deadline) && u.ctx.Err() == nil; {
		time.Sleep(20 * time.Millisecond)
		u.record, u.recordErr = u.ledger().Get(u.ctx, u.key)
	}
	u.in.Known, u.in.KnownFrom = u.record.Known(), filter.FromRecord
}

func (u *update) raced() bool {
	return u.ledger().Shared() && !u.broker.Observe && u.record.SentSince(time.Now().Add(-replicaWait))
}

func (u *update) decide() {
	u.decision = filter.Decide(u.in)
	u.report.describe(u.in.Request, u.in.Catalog, &u.decision)
}

// changesRecord reports whether the update must be noted in the record before it is sent.
func (u *update) changesRecord() bool {
	// With replicas, the note is what makes a plan change elsewhere wait for a plan filled in here.
	guardsPlan := u.ledger().Shared() && u.decision.PlanFilled && u.decision.PlanSource != filter.FromRequest && !u.profile.AnswersProbes
	return !u.record.Settled() || !u.decision.After.Equal(u.in.Known) || guardsPlan
}

// needsRecord reports whether the record could have made a difference to the decision.
func (u *update) needsRecord() bool {
	d := &u.decision
	return len(d.Findings) > 0 || d.MovesPlan() || d.Plan == "" && u.broker.Policy.FillPlan
}

// carryOut acts on the decision, and on a revised one if the broker's answer calls for that.
func (u *update) carryOut() (*http.Response, error) {
	const maxRounds = 5
	for round := 1; ; round++ {
		resp, err := u.act()
		conflict := errors.Is(err, errProbeConflict) || status(resp) == http.StatusConflict && u.profile.AnswersProbes
		switch {
		case u.broker.Observe:
			return resp, err
		case errors.Is(err, errOvertaken):
			if round == maxRounds {
				return nil, errBusy
			}
			u.read()
			u.decide()
		case conflict:
			if err = u.resolveConflict(); err == nil && round == maxRounds {
				err = errBusy
			}
			if resp != nil && errors.Is(err, errBusy) {
				return resp, nil
			}
			if upstream.Discard(resp); err != nil {
				return nil, err
			}
		case status(resp) == http.StatusBadRequest && round < maxRounds && !u.call.Landed && (u.stripsMore() || u.unfills()):
			upstream.Discard(resp)
		default:
			return resp, err
		}
	}
}

// stripsMore revises the decision after a 400, if an omitted parameter whose earlier
// value is unknown may have caused it.
func (u *update) stripsMore() bool {
	if u.in.Rejected || len(u.decision.Paths(filter.Forward)) == 0 {
		return false
	}
	u.in.Rejected = true
	if revised := filter.Decide(u.in); len(revised.Paths(filter.Strip)) <= len(u.decision.Paths(filter.Strip)) {
		return false
	}
	u.report.note("the broker answered 400, so the update was sent again without its omitted parameters")
	u.decide()
	return true
}

// unfills revises the decision after a 400, if the plan that was filled in has left the catalog:
// the broker may take the update as it came.
func (u *update) unfills() bool {
	d, service := &u.decision, u.service()
	plan := service.Plan(d.Plan)
	if !d.PlanFilled || service == nil || plan != nil && !plan.Withdrawn || u.profile.NeedsPlanID && len(d.Forwarded) > 0 {
		return false
	}
	u.in.Unfilled = true
	u.report.note("the broker answered 400, so the update was sent again without its plan, which is not in the catalog")
	u.decide()
	return true
}

// act learns what it must, and then refuses the update or sends it.
func (u *update) act() (*http.Response, error) {
	if !u.broker.Observe {
		if err := u.settleDecision(); err != nil {
			return nil, err
		}
	}
	d := &u.decision
	if u.broker.Observe || len(d.Edits) == 0 {
		return u.sendNoted(u.body, d.Outcome)
	}
	edited := buffer.Get(d.Edits.Size(len(u.body.Bytes)))
	defer u.release(edited)
	edited.Bytes = d.Edits.Apply(edited.Bytes, u.body.Bytes)
	return u.sendNoted(edited, d.Outcome)
}

// settleDecision returns an error if the update is not to be sent.
func (u *update) settleDecision() error {
	if u.recordErr != nil && u.needsRecord() {
		return errNoStore
	}
	if err := u.learn(); err != nil {
		return err
	}
	request := u.in.Request
	if u.decision.Outcome == filter.Refused { // The broker may allow by now what an old catalog forbids.
		fresh, err := u.catalogFor(request, u.in.Known.Plan, refusalAge)
		if err != nil {
			return err
		}
		if fresh != u.in.Catalog {
			u.in.Catalog = fresh
			u.decide()
		}
	}
	refused := u.decision.Outcome == filter.Refused
	switch {
	case refused || u.lacksPlan():
	case u.record != nil && len(u.decision.Findings) > 0:
		return u.screen() // So that a stranger's right guess gets the very answer that a wrong one does.
	default:
		return nil
	}
	// A refusal would tell a stranger whether a guessed value is right.
	if err := u.vouch(true); err != nil {
		return err
	}
	if !refused {
		return errPlanUnknown
	}
	u.report.outcome = filter.Refused
	return u.decision.Refusal()
}

// lacksPlan reports whether the update would crash the broker for want of a plan_id.
func (u *update) lacksPlan() bool {
	r := u.in.Request
	return u.profile.NeedsPlanID && u.broker.Policy.FillPlan && r.PlanID == "" && u.decision.Plan == "" && len(r.Parameters) > 0
}

// opaque forwards a body that the broker may read differently than the proxy. If the broker takes it,
// nothing is known about the instance any more.
func (u *update) opaque() (*http.Response, error) {
	if err := u.takeTurn(true); err != nil {
		return nil, err
	}
	u.report.note("the body is not a JSON object with unambiguous keys, so it was forwarded as it is")
	return u.sendNoted(u.body, metrics.Opaque)
}
