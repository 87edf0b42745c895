package sim

import (
	"cmp"
	"net/http"
)

// Traits says how a generic broker behaves. With the zero value it answers at once, merges whatever
// an update holds into the instance's parameters, and shows them as they are.
type Traits struct {
	// Update returns an instance's parameters after an update, or else a rejection.
	Update func(Update) (Object, *Rejection)
	// Show returns the parameters that a GET of the instance shows, or nil if the broker has no GET.
	Show func(stored Object) Object
	// Async makes provisions and updates asynchronous.
	Async bool
}

// Update is an update as a generic broker sees it.
type Update struct {
	// Plan is the instance's, and TargetPlan the one that it is to be on.
	Plan, TargetPlan string
	// Stored is the instance's parameters, and Sent the request's: nil if it has no such field.
	Stored, Sent Object
}

// Rejection is a broker's no.
type Rejection struct {
	Status      int
	Description string
}

// NewGeneric returns a broker that follows the specification where traits does not say otherwise.
func NewGeneric(catalog []byte, traits Traits) *Broker {
	if traits.Update == nil {
		traits.Update = func(u Update) (Object, *Rejection) { return Merge(u.Stored, u.Sent), nil }
	}
	if traits.Show == nil {
		traits.Show = func(stored Object) Object { return Merge(nil, stored) }
	}
	return newBroker(generic{traits}, catalog)
}

// RejectKeys returns an Update trait that merges, but gives this rejection if one of the keys is present.
func RejectKeys(rejection Rejection, keys ...string) func(Update) (Object, *Rejection) {
	return func(u Update) (Object, *Rejection) {
		for _, key := range keys {
			if _, present := u.Sent[key]; present {
				return nil, &rejection
			}
		}
		return Merge(u.Stored, u.Sent), nil
	}
}

type generic struct{ Traits }

func (g generic) provision(c *call) answer {
	switch {
	case c.malformed:
		return badRequest
	case c.instance != nil:
		return conflict
	}
	c.create()
	if g.Async {
		return c.start(provisioning)
	}
	return answer{http.StatusCreated, "{}"}
}

func (g generic) update(c *call) answer {
	i := c.instance
	switch {
	case c.malformed:
		return badRequest
	case i == nil:
		return notFound
	}
	update := Update{Plan: i.Plan, TargetPlan: cmp.Or(c.body.Plan, i.Plan), Stored: i.Parameters, Sent: c.body.Parameters}
	parameters, rejection := g.Update(update)
	if rejection != nil {
		return described(rejection.Status, rejection.Description)
	}
	i.Plan = update.TargetPlan
	i.Parameters = parameters
	i.Runs++
	if g.Async {
		return c.start(updating)
	}
	return done
}

func (generic) deprovision(c *call) answer {
	if c.instance == nil {
		return gone
	}
	delete(c.broker.instances, c.id)
	return done
}

func (g generic) fetch(c *call) answer {
	if c.instance == nil {
		return notFound
	}
	shown := g.Show(c.instance.Parameters)
	if shown == nil {
		return notAllowed
	}
	return fetched(c.instance, shown)
}

func (generic) rejectPoll(*call) (a answer, rejected bool) { return answer{}, false }

func (generic) rebind(*call, Object) answer { return conflict }

func (generic) unauthorized() answer { return unauthorized }

func (generic) token(_ *call, operation string) string { return operation }
