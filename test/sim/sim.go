// Package sim simulates brokers: Open Service Broker for Azure, cloud-service-broker, Kyma's broker,
// and a generic one whose traits a test chooses. It shares no code with the proxy, so that the two
// cannot share a mistake.
package sim

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
)

// The credentials that a simulated broker accepts, unless it is given others.
const (
	Username = "platform"
	Password = "made-up-broker-password"
)

// Object is free-form JSON.
type Object = map[string]any

// Request is what the broker received.
type Request struct {
	Method, Path, Query string
	Header              http.Header
	Body                string
}

// Fault replaces the broker's answer to one request. The zero value is no fault.
type Fault struct {
	// Applied lets the broker act on the request first, so that only the reply is lost.
	Applied bool
	// Reset drops the connection; otherwise the answer is Status, Body and Header.
	Reset  bool
	Status int
	Body   string
	Header http.Header
	// Then, if not nil, runs before the answer goes out.
	Then func()
}

func (f Fault) replacesAnswer() bool { return f.Reset || f.Status != 0 }

// The kinds and states of an operation.
const (
	provisioning   = "provisioning"
	updating       = "updating"
	deprovisioning = "deprovisioning"

	inProgress = "in progress"
	succeeded  = "succeeded"
	failed     = "failed"
)

// Instance is the broker's side of an instance.
type Instance struct {
	Service, Plan string
	Parameters    Object
	// Runs counts the updates that were started.
	Runs int

	operation string // The kind of the last one.
	state     string
	wanted    Object // The parameters that the update in progress will store.
	bindings  map[string]Object
}

func (i *Instance) isBusyWith(operation string) bool {
	return i.state == inProgress && i.operation == operation
}

// personality is what differs between brokers.
type personality interface {
	provision(*call) answer
	update(*call) answer
	deprovision(*call) answer
	fetch(*call) answer
	// rejectPoll returns the answer to a poll that the broker does not serve.
	rejectPoll(*call) (a answer, rejected bool)
	// rebind answers a bind whose binding exists, and was made with the stored parameters.
	rebind(c *call, stored Object) answer
	unauthorized() answer
	// token is what the platform is to poll an operation with.
	token(c *call, operation string) string
}

// Broker is an http.Handler. An asynchronous operation ends at its first poll, unless it is held.
type Broker struct {
	personality personality

	mu                 sync.Mutex
	catalog            *catalog
	username, password string
	instances          map[string]*Instance
	received           []Request
	fault              func(Request) Fault
	held               bool
}

func newBroker(p personality, rawCatalog []byte) *Broker {
	return &Broker{
		personality: p,
		catalog:     parseCatalog(rawCatalog),
		username:    Username,
		password:    Password,
		instances:   map[string]*Instance{},
	}
}

// SetCatalog replaces the catalog.
func (b *Broker) SetCatalog(raw []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catalog = parseCatalog(raw)
}

// SetUser replaces the accepted credentials.
func (b *Broker) SetUser(name, password string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.username = name
	b.password = password
}

// SetFault has fault consulted for each request, one at a time. Nil ends the faults.
func (b *Broker) SetFault(fault func(Request) Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = fault
}

// Hold keeps operations in progress until Finish.
func (b *Broker) Hold(held bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held = held
}

// Finish ends an instance's operation, if one is in progress.
func (b *Broker) Finish(id string, succeed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.finish(id, succeed)
}

func (b *Broker) finish(id string, succeed bool) {
	i := b.instances[id]
	if i == nil || i.state != inProgress {
		return
	}
	if !succeed {
		i.state = failed
		return
	}
	i.state = succeeded
	if i.wanted != nil {
		i.Parameters = i.wanted
		i.wanted = nil
	}
	if i.operation == deprovisioning {
		delete(b.instances, id)
	}
}

// Seed creates or replaces an instance where no proxy sees it.
func (b *Broker) Seed(id, service, plan string, parameters Object) {
	var decoded Object
	_ = json.Unmarshal([]byte(encode(parameters)), &decoded) // Numbers must be as they are in a request.
	b.mu.Lock()
	defer b.mu.Unlock()
	b.instances[id] = &Instance{Service: service, Plan: plan, Parameters: decoded, operation: provisioning, state: succeeded}
}

// Instance returns a copy of an instance, or the zero value.
func (b *Broker) Instance(id string) Instance {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := b.instances[id]; i != nil {
		return *i
	}
	return Instance{}
}

// Take returns the requests with one of these methods, or with any, and forgets all so far.
func (b *Broker) Take(methods ...string) []Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.received
	b.received = nil
	if len(methods) == 0 {
		return taken
	}
	return slices.DeleteFunc(taken, func(r Request) bool { return !slices.Contains(methods, r.Method) })
}
