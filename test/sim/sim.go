// Package sim is a simulated strict broker with two personalities: Open Service Broker for Azure and
// cloud-service-broker. It shares no code with the proxy, so that the two cannot share a mistake.
package sim

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// The credentials that a simulated broker accepts, unless it is given others.
const (
	Username = "platform"
	Password = "made-up-broker-password"
)

// Offering is a service and two of its plans.
type Offering struct{ Service, Plan, OtherPlan string }

// What the built-in catalogs offer.
var (
	Azure = Offering{"b43b4bba-5741-4d98-a10b-17dc5cee0175", "09b398f8-f3c1-49ae-b726-459444e22460", "5807fb83-8065-4d91-a1f7-b4437657cd77"}
	Cloud = Offering{"service-db", "plan-small", "plan-large"}
)

// The built-in catalogs.
var (
	//go:embed azure.json
	AzureCatalog []byte
	//go:embed csb.json
	CloudCatalog []byte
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

// Instance is the broker's side of an instance.
type Instance struct {
	Service, Plan string
	Parameters    Object
	// Runs counts the updates that were started.
	Runs int

	operation string // The last one: provisioning, updating or deprovisioning.
	state     string
	wanted    Object // The parameters of the update in progress.
	bindings  map[string]Object
}

// Broker is an http.Handler. Operations are asynchronous and end at their first poll, unless held.
type Broker struct {
	personality personality

	mu        sync.Mutex
	catalog   *catalog
	user      [2]string
	instances map[string]*Instance
	received  []Request
	fault     func(Request) Fault
	held      bool
}

type answer struct {
	status int
	body   string
}

// crash is the answer of a handler that panics.
var crash = answer{}

// call is a request to an instance or binding.
type call struct {
	*http.Request
	id, binding string
	instance    *Instance
	malformed   bool
	body        struct {
		Service    string `json:"service_id"`
		Plan       string `json:"plan_id"`
		Parameters Object `json:"parameters"`
		Previous   struct {
			Plan string `json:"plan_id"`
		} `json:"previous_values"`
	}
}

type personality interface {
	provision(*Broker, *call) answer
	update(*Broker, *call) answer
	deprovision(*call) answer
	fetch(*call) answer
	poll(*call) (answer, bool)
	rebind(stored Object, c *call) answer
}

// NewOSBA returns a broker that behaves as Open Service Broker for Azure does.
func NewOSBA(catalog []byte) *Broker { return newBroker(osba{}, catalog) }

// NewCSB returns a broker that behaves as cloud-service-broker does.
func NewCSB(catalog []byte) *Broker { return newBroker(csb{}, catalog) }

func newBroker(p personality, raw []byte) *Broker {
	return &Broker{personality: p, catalog: parseCatalog(raw), user: [2]string{Username, Password}, instances: map[string]*Instance{}}
}

func (b *Broker) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// SetCatalog replaces the catalog.
func (b *Broker) SetCatalog(raw []byte) { b.locked(func() { b.catalog = parseCatalog(raw) }) }

// SetUser replaces the accepted credentials.
func (b *Broker) SetUser(name, password string) {
	b.locked(func() { b.user = [2]string{name, password} })
}

// SetFault has fault consulted for each request, one at a time. Nil ends the faults.
func (b *Broker) SetFault(fault func(Request) Fault) { b.locked(func() { b.fault = fault }) }

// Hold keeps operations in progress until Finish.
func (b *Broker) Hold(held bool) { b.locked(func() { b.held = held }) }

// Finish ends an instance's operation, if one is in progress.
func (b *Broker) Finish(id string, succeed bool) { b.locked(func() { b.finish(id, succeed) }) }

func (b *Broker) finish(id string, succeed bool) {
	switch i := b.instances[id]; {
	case i == nil || i.state != inProgress:
	case !succeed:
		i.state = "failed"
	case i.operation == deprovisioning:
		delete(b.instances, id)
	case i.wanted != nil:
		i.Parameters, i.wanted = i.wanted, nil
		fallthrough
	default:
		i.state = succeeded
	}
}

// Seed creates an instance that was provisioned before any proxy was there.
func (b *Broker) Seed(id, service, plan string, parameters Object) {
	var normal Object
	text, _ := json.Marshal(parameters)
	_ = json.Unmarshal(text, &normal) // Numbers must be as they are in a request.
	b.locked(func() {
		b.instances[id] = &Instance{Service: service, Plan: plan, Parameters: normal, operation: provisioning, state: succeeded}
	})
}

// Instance returns a copy of an instance, or the zero value.
func (b *Broker) Instance(id string) (i Instance) {
	b.locked(func() {
		if found := b.instances[id]; found != nil {
			i = *found
		}
	})
	return i
}

// Take returns the requests with one of these methods, or with any, and forgets all so far.
func (b *Broker) Take(methods ...string) (taken []Request) {
	b.locked(func() { taken, b.received = b.received, nil })
	return slices.DeleteFunc(taken, func(r Request) bool { return len(methods) > 0 && !slices.Contains(methods, r.Method) })
}

const (
	provisioning, updating, deprovisioning = "provisioning", "updating", "deprovisioning"
	inProgress, succeeded                  = "in progress", "succeeded"
)

func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	request := Request{r.Method, r.URL.EscapedPath(), r.URL.RawQuery, r.Header.Clone(), string(body)}
	var fault Fault
	var a answer
	b.locked(func() {
		if b.received = append(b.received, request); b.fault != nil {
			fault = b.fault(request)
		}
		if fault.Applied || !fault.Reset && fault.Status == 0 {
			a = b.handle(r, body)
		}
	})
	if fault.Then != nil {
		fault.Then()
	}
	if fault.Reset || fault.Status != 0 {
		a = answer{fault.Status, fault.Body}
	}
	if a == crash {
		Reset(w)
		return
	}
	maps.Copy(w.Header(), fault.Header)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(a.status)
	_, _ = io.WriteString(w, a.body)
}

// Reset drops the connection of a request without an answer.
func Reset(w http.ResponseWriter) {
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0)
		}
		_ = conn.Close()
	}
}

func (b *Broker) handle(r *http.Request, body []byte) answer {
	name, password, _ := r.BasicAuth()
	_, path, _ := strings.Cut(r.URL.EscapedPath(), "/v2/") // Any prefix will do.
	parts := strings.Split(path, "/")
	switch version := r.Header.Get("X-Broker-Api-Version"); {
	case r.URL.Path == "/healthz":
		return answer{http.StatusOK, "{}"}
	case [2]string{name, password} != b.user:
		return answer{http.StatusUnauthorized, "{}"}
	case version == "":
		return failure(http.StatusPreconditionFailed, "MissingAPIVersion", "no API version")
	case !strings.HasPrefix(version, "2."):
		return failure(http.StatusPreconditionFailed, "APIVersionIncorrect", "wrong API version")
	case path == "catalog":
		return answer{http.StatusOK, b.catalog.raw}
	case len(parts) < 2 || parts[0] != "service_instances":
		return answer{http.StatusNotFound, "{}"}
	}
	c := &call{Request: r, id: parts[1], instance: b.instances[parts[1]]}
	c.malformed = len(body) > 0 && json.NewDecoder(bytes.NewReader(body)).Decode(&c.body) != nil
	switch {
	case len(parts) == 3 && parts[2] == "last_operation":
		return b.poll(c)
	case len(parts) == 4 && parts[2] == "service_bindings":
		c.binding = parts[3]
		return b.binding(c)
	case len(parts) > 2:
		return answer{http.StatusNotFound, "{}"}
	case r.Method == http.MethodPut:
		return b.personality.provision(b, c)
	case r.Method == http.MethodPatch:
		return b.personality.update(b, c)
	case r.Method == http.MethodDelete:
		return b.personality.deprovision(c)
	}
	return b.personality.fetch(c)
}

func (b *Broker) poll(c *call) answer {
	if a, final := b.personality.poll(c); final {
		return a
	}
	if !b.held {
		b.finish(c.id, true)
	}
	if b.instances[c.id] == nil {
		return answer{http.StatusGone, "{}"}
	}
	return answer{http.StatusOK, `{"state":"` + c.instance.state + `"}`}
}

const credentials = `{"credentials":{"password":"made-up-binding-password"}}`

func (b *Broker) binding(c *call) answer {
	var stored Object
	exists := false
	if c.instance != nil {
		stored, exists = c.instance.bindings[c.binding]
	}
	switch {
	case c.Method == http.MethodDelete && exists:
		delete(c.instance.bindings, c.binding)
		return answer{http.StatusOK, "{}"}
	case c.Method == http.MethodDelete:
		return answer{http.StatusGone, "{}"}
	case c.Method != http.MethodPut:
		return answer{http.StatusMethodNotAllowed, ""}
	case c.instance == nil:
		return answer{http.StatusBadRequest, "{}"}
	case c.instance.state != succeeded:
		return answer{http.StatusUnprocessableEntity, "{}"}
	case exists:
		return b.personality.rebind(stored, c)
	case c.instance.bindings == nil:
		c.instance.bindings = map[string]Object{}
	}
	c.instance.bindings[c.binding] = c.body.Parameters
	return answer{http.StatusCreated, credentials}
}

func failure(status int, code, description string) answer {
	body, _ := json.Marshal(map[string]string{"error": code, "description": description})
	return answer{status, string(body)}
}

func (c *call) allowsAsync() bool { return c.URL.Query().Get("accepts_incomplete") == "true" }

var asyncRequired = failure(http.StatusUnprocessableEntity, "AsyncRequired", "this plan needs asynchronous operations")

func (i *Instance) start(operation string) answer {
	i.operation, i.state = operation, inProgress
	return started(operation)
}

func started(operation string) answer {
	return answer{http.StatusAccepted, `{"operation":"` + operation + `"}`}
}

// merged replaces top-level keys, and so objects and arrays whole.
func (c *call) merged() Object {
	all := Object{}
	maps.Copy(all, c.instance.Parameters)
	maps.Copy(all, c.body.Parameters)
	return all
}

func (b *Broker) create(c *call) answer {
	c.instance = &Instance{Service: c.body.Service, Plan: c.body.Plan}
	c.instance.Parameters, b.instances[c.id] = c.merged(), c.instance
	return c.instance.start(provisioning)
}
