package sim

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
)

func (b *Broker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	a, fault := b.receive(r, body)
	if fault.Then != nil {
		fault.Then()
	}
	if fault.replacesAnswer() {
		a = answer{fault.Status, fault.Body}
	}
	if a == crash {
		Reset(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	maps.Copy(w.Header(), fault.Header)
	w.WriteHeader(a.status)
	_, _ = io.WriteString(w, a.body)
}

// Reset drops the connection of a request without an answer.
func Reset(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}

// receive notes a request, and acts on it unless a fault comes first.
func (b *Broker) receive(r *http.Request, body []byte) (answer, Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	request := Request{Method: r.Method, Path: r.URL.EscapedPath(), Query: r.URL.RawQuery, Header: r.Header.Clone(), Body: string(body)}
	b.received = append(b.received, request)
	var fault Fault
	if b.fault != nil {
		fault = b.fault(request)
	}
	if fault.replacesAnswer() && !fault.Applied {
		return answer{}, fault
	}
	return b.handle(r, body), fault
}

func (b *Broker) handle(r *http.Request, body []byte) answer {
	username, password, _ := r.BasicAuth()
	version := r.Header.Get("X-Broker-Api-Version")
	_, path, _ := strings.Cut(r.URL.EscapedPath(), "/v2/") // Any prefix will do.
	segments := strings.Split(path, "/")
	switch {
	case r.URL.Path == "/healthz":
		return done
	case username != b.username || password != b.password:
		return b.personality.unauthorized()
	case version == "":
		return failure(http.StatusPreconditionFailed, "MissingAPIVersion", "no API version")
	case !strings.HasPrefix(version, "2."):
		return failure(http.StatusPreconditionFailed, "APIVersionIncorrect", "wrong API version")
	case path == "catalog":
		return answer{http.StatusOK, b.catalog.raw}
	case len(segments) < 2 || segments[0] != "service_instances":
		return notFound
	}

	c := &call{Request: r, broker: b, id: segments[1], instance: b.instances[segments[1]]}
	if len(body) > 0 {
		c.malformed = json.NewDecoder(bytes.NewReader(body)).Decode(&c.body) != nil
	}
	switch {
	case len(segments) == 3 && segments[2] == "last_operation":
		return b.poll(c)
	case len(segments) == 4 && segments[2] == "service_bindings":
		return b.binding(c, segments[3])
	case len(segments) > 2:
		return notFound
	case r.Method == http.MethodPut:
		return b.personality.provision(c)
	case r.Method == http.MethodPatch:
		return b.personality.update(c)
	case r.Method == http.MethodDelete:
		return b.personality.deprovision(c)
	}
	return b.personality.fetch(c)
}

func (b *Broker) poll(c *call) answer {
	if a, rejected := b.personality.rejectPoll(c); rejected {
		return a
	}
	if !b.held {
		b.finish(c.id, true)
	}
	if b.instances[c.id] == nil {
		return gone
	}
	return answer{http.StatusOK, encode(Object{"state": c.instance.state})}
}

const credentials = `{"credentials":{"password":"made-up-binding-password"}}`

func (b *Broker) binding(c *call, id string) answer {
	var bindings map[string]Object
	if c.instance != nil {
		bindings = c.instance.bindings
	}
	stored, exists := bindings[id]
	switch {
	case c.Method == http.MethodDelete && exists:
		delete(bindings, id)
		return done
	case c.Method == http.MethodDelete:
		return gone
	case c.Method != http.MethodPut:
		return notAllowed
	case c.instance == nil:
		return badRequest
	case c.instance.state != succeeded:
		return answer{http.StatusUnprocessableEntity, "{}"}
	case exists:
		return b.personality.rebind(c, stored)
	}
	if bindings == nil {
		c.instance.bindings = map[string]Object{}
	}
	c.instance.bindings[id] = c.body.Parameters
	return answer{http.StatusCreated, credentials}
}

// call is a request to an instance or a binding. The broker is locked while it lasts.
type call struct {
	*http.Request
	broker    *Broker
	id        string
	instance  *Instance // Nil if there is none.
	malformed bool
	body      struct {
		Service     string      `json:"service_id"`
		Plan        string      `json:"plan_id"`
		Parameters  Object      `json:"parameters"`
		Maintenance maintenance `json:"maintenance_info"`
		Previous    struct {
			Plan        string      `json:"plan_id"`
			Maintenance maintenance `json:"maintenance_info"`
		} `json:"previous_values"`
	}
}

func (c *call) allowsAsync() bool { return c.URL.Query().Get("accepts_incomplete") == "true" }

// requestedPlan returns the plan that the body names, or nil.
func (c *call) requestedPlan() *plan { return c.broker.catalog.plan(c.body.Service, c.body.Plan) }

// create stores the instance that the body describes.
func (c *call) create() {
	c.instance = &Instance{
		Service:    c.body.Service,
		Plan:       c.body.Plan,
		Parameters: Merge(nil, c.body.Parameters),
		operation:  provisioning,
		state:      succeeded,
	}
	c.broker.instances[c.id] = c.instance
}

// start begins an asynchronous operation.
func (c *call) start(operation string) answer {
	c.instance.operation = operation
	c.instance.state = inProgress
	return started(c.broker.personality.token(c, operation))
}

// Merge returns stored with the top-level keys of sent on top. Objects and arrays are replaced whole.
func Merge(stored, sent Object) Object {
	all := Object{}
	maps.Copy(all, stored)
	maps.Copy(all, sent)
	return all
}
