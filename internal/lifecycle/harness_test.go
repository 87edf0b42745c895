package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/budget"
	"osb-proxy/internal/catalog"
	"osb-proxy/internal/config"
	"osb-proxy/internal/ledger"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/record"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/schema"
	"osb-proxy/test/faulty"
	"osb-proxy/test/rig"
)

// Catalogs of one service, s, with one plan, p. An instance has a region and a size.
const (
	closed = `"plans":[{"id":"p","name":"small","schemas":{"service_instance":{
		"create":{"parameters":{"properties":{"region":{},"size":{}}}},
		"update":{"parameters":{"properties":{"size":{"maximum":9}},"additionalProperties":false}}}}}]`
	open = `"plans":[{"id":"p","name":"small","schemas":{"service_instance":{
		"create":{"parameters":{"properties":{"region":{},"size":{}}}},
		"update":{"parameters":{"properties":{"size":{}}}}}}}]`
	schemaless = `"plans":[{"id":"p","name":"small"}]`
	// hung is a catalog that never comes.
	hung        = "hung"
	retrievable = `"instances_retrievable":true,`
)

// world is a lifecycle before a broker that plays a script. It has no socket, and makes no retry.
type world struct {
	*Broker
	t     *testing.T
	store *faulty.Store
	// service is the catalog's, or empty while the catalog is down.
	service  string
	password string
	// script is the answers still to give, each a status and a body, or "dropped".
	script  []string
	seen    []string
	reports []*Report
}

func newWorld(t *testing.T, service string) *world {
	t.Helper()
	w := &world{t: t, store: faulty.NewStore(t), service: service, password: "the platform's"}
	settings, err := config.ForURL("http://broker.invalid")
	rig.Must(t, err)
	settings.RetryWindow = new(time.Duration)
	w.Broker = &Broker{Config: settings, Client: broker.NewClient(w, w), Ledger: ledger.Offline(w.store), Reporters: []Reporter{w}}
	w.Catalogs = catalog.New(t.Context(), func(catalog.Result, *schema.Catalog) {})
	return w
}

func (w *world) Report(r *Report) { w.reports = append(w.reports, r) }

func (*world) Retrying(*broker.Session, *broker.Result, retry.Cause, time.Duration, bool) {}
func (*world) Ended(*broker.Session, *broker.Result)                                      {}

// Try notes a request as its method and the names of its parameters, and plays the script's next step.
func (w *world) Try(ctx context.Context, r broker.Request) (*osb.Answer, error) {
	if r.Path == "/v2/catalog" {
		if w.service == hung {
			<-ctx.Done()
		}
		if w.service == "" || w.service == hung {
			return play("503")
		}
		return play(`200 {"services":[{"id":"s","name":"db",` + w.service + `}]}`)
	}
	words := []string{r.Method}
	if sent, _ := osb.ParseRequest(r.Edits.Apply(r.Body)); sent != nil {
		words = append(words, sent.ParameterNames()...)
	}
	w.seen = append(w.seen, strings.Join(words, " "))
	if len(w.script) == 0 {
		w.t.Fatalf("the script has no answer to the last of %q", w.seen)
	}
	step := w.script[0]
	w.script = w.script[1:]
	return play(step)
}

func play(step string) (*osb.Answer, error) {
	if step == "dropped" {
		return nil, &broker.Failure{Cause: step, Sent: true}
	}
	code, body, _ := strings.Cut(step, " ")
	status, _ := strconv.Atoi(code)
	return &osb.Answer{Status: status, Header: http.Header{}, Body: []byte(body)}, nil
}

// do makes one request, and returns the caller's answer as a status and a body.
func (w *world) do(method, path, body string, script ...string) string {
	w.script = script
	w.seen = nil
	path = "/v2/service_instances/db" + path
	request := broker.Request{Method: method, Path: path, Body: []byte(body), Header: http.Header{"Authorization": {w.password}}, Memory: new(budget.Lease)}
	answer, err := w.Handle(w.t.Context(), w.NewCall(osb.ParseRoute(method, path), request, time.Now()))
	if own, ok := errors.AsType[*osb.Error](err); ok {
		answer = own.Answer()
	}
	return fmt.Sprintf("%d %s", answer.Status, answer.Body)
}

func (w *world) provision() {
	w.do(http.MethodPut, "", `{"service_id":"s","plan_id":"p","parameters":{"region":"east","size":1}}`, "201 {}")
}

// update is Service Catalog's.
func (w *world) update(region string, size int, script ...string) string {
	const body = `{"service_id":"s","previous_values":{"plan_id":"p"},"context":{"platform":"kubernetes"},"parameters":{"region":%q,"size":%d}}`
	return w.do(http.MethodPatch, "", fmt.Sprintf(body, region, size), script...)
}

// cluster is a platform that has one thing to say.
type cluster struct {
	parameters string
	err        error
}

func (c cluster) Claim(context.Context, string, *osb.Request) (*record.Claim, error) {
	if c.err != nil {
		return nil, c.err
	}
	return &record.Claim{Service: "s", Plan: "p", Parameters: []byte(c.parameters), Complete: true}, nil
}
