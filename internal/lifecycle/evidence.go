package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"osb-proxy/internal/catalog"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/profile"
	"osb-proxy/internal/record"
	"osb-proxy/internal/schema"
)

// source is something that can be asked about an update.
type source uint8

const (
	noSource source = iota
	fromStore
	fromCatalog
	fromCluster
	fromBroker
	sources
)

const (
	// A copy of the catalog is refreshed at staleAge, and at decisiveAge if an update is about to fail on it.
	staleAge    = 5 * time.Minute
	decisiveAge = 10 * time.Second
	clusterWait = time.Second
)

// evidence is everything that has been found out about one update.
type evidence struct {
	request  *osb.Request
	identity record.Identity
	profile  profile.Profile
	// lock keeps the record true while it is acted on.
	lock ledger.Lock

	record    *record.Record
	catalog   *catalog.Copy
	claim     *record.State
	lesson    profile.Lesson
	rejection *filter.Rejection
	// planRejected is true once the broker has taken the filled-in plan for a plan change.
	planRejected bool
	// failed is true once the broker has turned the update down, and mayHaveLanded once it may have acted on it.
	failed, mayHaveLanded bool

	// asked says which sources are not to be asked again, and down which had a passing fault.
	asked, down [sources]bool
}

func (b *Broker) newEvidence(request *osb.Request, identity record.Identity) *evidence {
	return &evidence{request: request, identity: identity, profile: profile.Select(b.Config.Profile, profile.Clues{ServiceID: request.ServiceID})}
}

func (e *evidence) service() *schema.Service { return e.catalog.Catalog.Service(e.request.ServiceID) }

// nextSource returns the source that could change a decision and has not been asked, or noSource.
// Until the broker has said no, that is only one without which the update would not go as it came.
func (b *Broker) nextSource(e *evidence, d *decision) source {
	lacksPlan := e.request.PlanID == "" && d.Plan == "" && b.Config.Policy.FillPlan
	cannotGoOn := lacksPlan || b.actsOnUnproven(d)
	rejected := e.rejection != nil
	aboutToFail := rejected || d.Outcome == filter.Refused

	needsCatalog := aboutToFail && (e.down[fromCatalog] || time.Since(e.catalog.Checked) > decisiveAge)
	needsCluster := b.Platform != nil && (cannotGoOn || rejected || len(d.Outright) > 0)
	needsBroker := cannotGoOn || (e.failed && len(d.Unproven) > 0) || (rejected && (e.rejection.Unnamed || d.Plan == ""))
	switch {
	case needsCatalog && !e.asked[fromCatalog]:
		return fromCatalog
	case needsCluster && !e.asked[fromCluster]:
		return fromCluster
	case needsBroker && !e.asked[fromBroker]:
		return fromBroker
	}
	return noSource
}

// actsOnUnproven reports whether on_unverified has a value stripped or refused for want of proof.
func (b *Broker) actsOnUnproven(d *decision) bool {
	return len(d.Unproven) > 0 && b.Config.Policy.OnUnverified != filter.Forward
}

// ask adds what a source says to the evidence. Its error ends the update.
func (b *Broker) ask(ctx context.Context, c *Call, e *evidence, from source, d *decision) error {
	e.asked[from] = true
	switch from {
	case fromCatalog:
		e.setCatalog(b.refreshCatalog(ctx, c, briefWait))
	case fromCluster:
		b.askCluster(ctx, c, e)
	default:
		return b.askBroker(ctx, c, e, d)
	}
	return nil
}

// lockAndRead takes the instance's lock, in place of any that the update holds, and reads its record.
// It fails if the instance is meanwhile deleted or provisioned anew.
func (b *Broker) lockAndRead(ctx context.Context, c *Call, e *evidence, exclusive bool) (err error) {
	if e.lock.IsSuperseded() {
		return osb.ErrBusy
	}
	e.lock.Unlock()
	e.lock, err = b.Ledger.Lock(ctx, ledger.LockKey{Key: c.Key, Trusted: c.Trusted}, exclusive)
	if err != nil || e.lock.IsSuperseded() {
		return osb.ErrBusy
	}
	c.Superseded = e.lock.IsSuperseded
	if !e.down[fromStore] { // One try is all the waiting that an update does for the store.
		b.readRecord(ctx, c, e)
	}
	return nil
}

func (b *Broker) readRecord(ctx context.Context, c *Call, e *evidence) {
	rec, err := b.read(ctx, c)
	e.record = rec
	e.down[fromStore] = err != nil
}

// findCatalog waits briefly for a catalog only if the copy lacks a plan that the update involves.
func (b *Broker) findCatalog(ctx context.Context, c *Call, e *evidence) {
	e.setCatalog(b.Catalogs.Get(variantOf(c)))
	switch {
	case e.lacksCatalog():
		e.setCatalog(b.refreshCatalog(ctx, c, briefWait))
	case c.Arrived.Sub(e.catalog.Checked) > staleAge:
		b.refreshCatalog(ctx, c, 0)
	}
}

func (e *evidence) lacksCatalog() bool {
	service := e.service()
	lacks := func(plan string) bool { return plan != "" && service.Plan(plan) == nil }
	current := e.request.PreviousPlanID
	if current == "" && e.record != nil {
		current = e.record.State.Plan
	}
	return service == nil || lacks(e.request.PlanID) || lacks(current)
}

func (e *evidence) setCatalog(known *catalog.Copy) {
	e.catalog = known
	// Where the broker is known to publish no catalog, one that is down changes nothing.
	publishesNone := known.Catalog == nil && !known.Checked.IsZero()
	e.down[fromCatalog] = known.IsDown() && !publishesNone && e.lacksCatalog()
}

func (b *Broker) askCluster(ctx context.Context, c *Call, e *evidence) {
	ctx, cancel := context.WithTimeout(ctx, clusterWait)
	defer cancel()
	claim, err := b.Platform.Claim(ctx, c.Route.Instance, e.request)
	e.down[fromCluster] = err != nil
	if claim == nil {
		return
	}
	e.claim = new(claim.State(b.Ledger.Key().For(c.Key.Instance)))
	// Anyone can send no parameters, but only the platform knows the ones that it has in progress.
	c.Trusted = c.Trusted || len(e.request.Parameters) > 0
}

func (b *Broker) askBroker(ctx context.Context, c *Call, e *evidence, d *decision) error {
	// Without an answer, an update can still be sent unless that would crash the broker, and a 500 can be relayed.
	optional := e.rejection == nil && (e.failed || !e.profile.Traits().NeedsPlan)
	if optional {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, briefWait)
		defer cancel()
	}
	lesson, err := e.profile.Learn(ctx, &c.Session, e.question(d))
	e.down[fromBroker] = err != nil
	if err != nil && !optional {
		return brokerError(err)
	}
	b.addLesson(ctx, c, e, lesson)
	return nil
}

func (e *evidence) question(d *decision) profile.Question {
	return profile.Question{Request: e.request, Service: e.service(), Plan: d.Plan, Unproven: d.Unproven}
}

// brokerError turns an error of a profile into an *osb.Error or a profile.Verdict.
func brokerError(err error) error {
	_, isOwn := errors.AsType[*osb.Error](err)
	_, isVerdict := errors.AsType[profile.Verdict](err)
	if isOwn || isVerdict {
		return err
	}
	unanswered := Unanswered(err, false)
	if unanswered.Code == codeUnavailable {
		unanswered.Description = "osb-proxy has to ask the broker about this instance, and got no usable answer. Nothing was changed; try again."
	}
	return unanswered
}

func (b *Broker) addLesson(ctx context.Context, c *Call, e *evidence, lesson profile.Lesson) {
	if lesson.AcceptedWrite {
		b.trust(ctx, c)
	}
	if lesson.Plan != "" {
		e.lesson.Plan, e.lesson.PlanSource = lesson.Plan, lesson.PlanSource
	}
	e.lesson.ServerError = lesson.ServerError
	e.lesson.Reported = append(e.lesson.Reported, lesson.Reported...)
	e.lesson.Differs = append(e.lesson.Differs, lesson.Differs...)
}

// addFailure takes in the broker's no, and reports whether the update is worth deciding again.
// A source that was down gets one more chance.
func (b *Broker) addFailure(e *evidence, d *decision, answer *osb.Answer) bool {
	for from := range sources {
		if e.down[from] && !e.failed {
			e.asked[from] = false
		}
	}
	e.failed = true
	reply := answer.Reply()
	recognised := profile.Select(b.Config.Profile, profile.Clues{ServiceID: e.request.ServiceID, Description: reply.Description})
	if !profile.IsGeneric(recognised) {
		e.profile = recognised
	}
	switch {
	case answer.Status == http.StatusInternalServerError:
		return len(d.Outright) > 0 // With proof these go, whatever the broker meant.
	case !answer.IsRejection() || e.mayHaveLanded:
		return false
	case d.PlanFilled && !e.profile.Traits().NeedsPlan && profile.RejectsPlanChange(reply):
		e.planRejected = true
	default:
		e.rejection = e.rejectionAfter(reply)
	}
	return true
}

// rejectionAfter returns what the broker's rejections say, this one included.
func (e *evidence) rejectionAfter(reply osb.Reply) *filter.Rejection {
	rejection := e.profile.Rejection(reply.Description, e.request.ParameterNames())
	if e.rejection != nil {
		rejection.Keys = slices.Concat(e.rejection.Keys, rejection.Keys)
		rejection.Unknown = slices.Concat(e.rejection.Unknown, rejection.Unknown)
		rejection.Unnamed = rejection.Unnamed || e.rejection.Unnamed
	}
	return &rejection
}
