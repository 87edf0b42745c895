package proxy

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/upstream"
)

var errUnlearned = osb.Unavailable("BrokerUnavailable",
	"osb-proxy has to ask the broker about this instance first, and got no usable answer. The update was not sent; try again.")

func (u *update) service() *schema.Service { return u.in.Catalog.Service(u.in.Request.ServiceID) }

func unverified(f filter.Finding) bool { return f.Change == filter.Unverified }

// wantsToLearn reports whether the decision lacks something that the broker can be asked for.
func (u *update) wantsToLearn() bool { return u.wantsFetch() || u.wantsProbes() }

func (u *update) wantsFetch() bool {
	r, d := u.in.Request, &u.decision
	if service := u.service(); u.fetched || u.recordErr != nil || service == nil || !service.Retrievable {
		return false
	}
	return d.Unproven || d.Plan == "" && (r.PlanID == "" || len(r.Parameters) > 0)
}

func (u *update) wantsProbes() bool {
	d := &u.decision
	return u.profile.AnswersProbes && !u.probed && u.recordErr == nil && u.service() != nil &&
		(len(d.Probeable) > 0 || d.Plan == "" && len(u.in.Request.Parameters) > 0)
}

// learn asks the broker for what the record lacks, and decides again.
func (u *update) learn() error {
	if u.wantsFetch() {
		if err := u.fetch(); err != nil {
			return err
		}
	}
	if u.wantsProbes() {
		return u.probe()
	}
	return nil
}

// learned adds what the broker has said to the record and to the decision.
func (u *update) learned(state record.State, source filter.PlanSource) {
	if u.in.Known.Plan == "" {
		u.in.KnownFrom = source
	}
	service, now := u.in.Request.ServiceID, time.Now()
	u.in.Known = u.in.Known.Fill(state)
	u.amend(func(r *record.Record) *record.Record { return r.Learn(service, state, false, now) })
}

// amend applies an edit to the stored record and to this update's copy, and decides again.
// If the store fails, the next update learns the same again.
func (u *update) amend(edit func(*record.Record) *record.Record) {
	if u.ledger().Write(u.ctx, u.key, edit) == nil {
		u.record = edit(u.record)
	}
	u.decide()
}

// fetch reads the instance from the broker. It sends no plan hint, since a wrong one gets 404.
func (u *update) fetch() error {
	u.fetched = true
	header := u.ownHeader()
	const firstMinor = 14 // The version that added the endpoint.
	if minor, err := strconv.Atoi(strings.TrimPrefix(header.Get(osb.HeaderVersion), "2.")); err == nil && minor < firstMinor {
		header.Set(osb.HeaderVersion, "2."+strconv.Itoa(firstMinor))
	}
	// An update that would pass as it is must not fail, or wait long, for want of this answer.
	d := &u.decision
	guardsChange := d.Has(func(f filter.Finding) bool { return unverified(f) && f.Class == schema.Forbidden.String() })
	depends := guardsChange || d.Plan == "" && u.in.Request.PlanID == "" && u.broker.Policy.FillPlan
	resp, err := u.ask(outgoing{method: http.MethodGet, path: u.route.Resource, header: header}, depends)
	defer upstream.Discard(resp)
	switch code := status(resp); {
	case depends && code == http.StatusUnprocessableEntity:
		return errBusy
	case depends && retry.Passing(resp, err), guardsChange && code == http.StatusInternalServerError:
		return errUnlearned
	case code != http.StatusOK:
		return nil
	}
	body, _ := upstream.Whole(resp)
	body, _ = osb.Decode(resp.Header, body, osb.MaxBodyBytes)
	// The answer has the fields of a request. One that cannot be read says nothing.
	if instance, _ := osb.ParseRequest(body); instance != nil {
		// Brokers may leave parameters out, so what is missing is unknown.
		parameters := record.Snapshot{Fingerprinter: u.in.Fingerprinter}.Of(instance.Parameters)
		u.learned(record.State{Plan: instance.PlanID, Parameters: parameters}, filter.FromFetch)
	}
	return nil
}
