package proxy

import (
	"errors"
	"net/http"
	"sync/atomic"

	"osb-proxy/internal/buffer"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/upstream"
)

// errOvertaken reports that another replica changed the record after the decision was made.
var errOvertaken = errors.New("the record changed")

// sendNoted sends the update. If it changes what is known, it is noted in the record first, so that
// a crash or a lost reply leaves those values unknown rather than wrong.
func (u *update) sendNoted(body *buffer.Buffer, outcome filter.Outcome) (*http.Response, error) {
	send := func() (*http.Response, error) {
		u.report.outcome = outcome
		return u.forward(body)
	}
	if u.recordErr == nil && !u.changesRecord() {
		return send()
	}
	op, basis, service := newOperation(u.decision.After), u.record, u.report.serviceID
	begin := func(r *record.Record) *record.Record { return r.Begin(service, op, basis) }
	if err := u.checkWriter(); err != nil {
		return nil, err
	}
	// For a caller who may be a stranger, nothing is written until the broker has said yes.
	noted, storeErr := u.trusted(), u.recordErr
	if noted && storeErr == nil {
		switch storeErr = u.note(op.ID, begin); {
		case errors.Is(storeErr, errOvertaken):
			return nil, storeErr
		case storeErr != nil && basis != nil && u.decision.MustBeRecorded() && !u.broker.Observe:
			return nil, errNoStore
		}
	}

	// A broker that saves a plan only when it starts a run also answers 202 about one that is already going.
	idle := u.decision.MovesPlan() && u.decision.Plan != "" && u.profile.MovesPlanOnlyWithWork && u.idle()
	resp, err := send()
	ended := op
	ended.After.Plan = u.planAfter(resp, idle)
	switch end := u.outcome(ended, resp); {
	case storeErr != nil:
		u.oweDoubt(resp)
	case noted:
		u.ledger().Record(u.ctx, u.key, end)
	case accepted(resp):
		u.ledger().Record(u.ctx, u.key, func(r *record.Record) *record.Record { return end(begin(r)) })
	}
	return resp, err
}

// checkWriter has the caller vouched for before a record is touched. It insists only if the update
// cannot safely go unnoted.
func (u *update) checkWriter() error {
	switch {
	case u.record == nil || u.trusted():
		return nil
	case !u.broker.Observe && (u.in.Request == nil || u.decision.MustBeRecorded()):
		return u.vouch(true)
	}
	return u.screen()
}

func (u *update) idle() bool {
	if u.broker.Observe {
		return false
	}
	resp, err := u.askState(u.profile.PollTokens[0], false)
	defer upstream.Discard(resp)
	return err == nil && upstream.Reply(resp).State == osb.Succeeded
}

// note writes the operation ahead, unless the record is no longer the one that was decided on.
func (u *update) note(id uint64, begin ledger.Edit) error {
	var overtaken atomic.Bool
	basis, checks := u.record, !u.broker.Observe && u.in.Request != nil
	err := u.ledger().Write(u.ctx, u.key, func(r *record.Record) *record.Record {
		if checks && r.BeganSince(basis) {
			overtaken.Store(true)
			return r
		}
		return begin(r)
	})
	if err != nil { // The write may have happened all the same.
		u.ledger().Owe(u.key, func(r *record.Record) *record.Record { return r.Rejected(id) })
	} else if overtaken.Load() {
		return errOvertaken
	}
	return err
}

// planAfter returns the plan that the instance is on if the update succeeds, given the broker's answer.
func (u *update) planAfter(resp *http.Response, wasIdle bool) string {
	d := &u.decision
	switch {
	case !d.MovesPlan() || !u.profile.MovesPlanOnlyWithWork || !accepted(resp):
		return d.After.Plan
	case u.call.Landed && u.in.Request.PreviousPlanID == "", resp.StatusCode == http.StatusAccepted && !wasIdle:
		return "" // The answer may be about an earlier try or run.
	case resp.StatusCode == http.StatusAccepted:
		return d.After.Plan
	}
	if d.Plan != "" {
		u.report.note("the broker answered 200 but keeps the old plan: it changes plans only together with a parameter")
	}
	return d.Plan
}

// oweDoubt accounts for an update that went out while the store was down.
func (u *update) oweDoubt(resp *http.Response) {
	plan, names := u.decision.Plan, u.decision.Forwarded
	if u.decision.MovesPlan() {
		plan = ""
	}
	switch {
	case !accepted(resp) && (!u.mayHaveLanded(resp) || !u.trusted()):
	case u.in.Request == nil:
		u.ledger().Owe(u.key, forget)
	default:
		u.ledger().Owe(u.key, func(r *record.Record) *record.Record { return r.Doubt(plan, names) })
	}
}
