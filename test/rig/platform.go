package rig

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"osb-proxy/test/sim"
)

// Client follows no redirect and adds no header.
var Client = &http.Client{
	Timeout:       2 * time.Minute,
	Transport:     &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 256},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Platform calls a broker, or the proxy in its place.
type Platform struct {
	URL string
	sim.Offering
	// Header overrides the defaults: the simulated broker's credentials and API version 2.13.
	Header http.Header
	// Client overrides the package's.
	Client *http.Client

	kind string
}

// Answer is what a request got. Status is 0 if Err is not nil.
type Answer struct {
	Status int
	Header http.Header
	Body   string
	Err    error
}

func (a Answer) String() string {
	if a.Err != nil {
		return a.Err.Error()
	}
	return fmt.Sprintf("%d %s", a.Status, a.Body)
}

// Succeeded reports whether the status is 2xx.
func (a Answer) Succeeded() bool { return a.Status/100 == 2 }

// Field returns a text field of the body.
func (a Answer) Field(name string) string {
	var fields sim.Object
	_ = json.Unmarshal([]byte(a.Body), &fields) // Another body has no fields.
	text, _ := fields[name].(string)
	return text
}

// Basic is the Authorization header for "username:password".
func Basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

// As returns the platform with another Authorization header.
func (p Platform) As(authorization string) Platform {
	p.Header = http.Header{"Authorization": {authorization}}
	return p
}

// From returns the platform with the originating identity of a kind of platform, such as
// "kubernetes". Its provisions and updates name that kind in their context too.
func (p Platform) From(kind string) Platform {
	p.kind = kind
	return p
}

func (p Platform) context() sim.Object {
	if p.kind == "" {
		return nil
	}
	return sim.Object{"platform": p.kind}
}

// Do sends one request.
func (p Platform) Do(method, path, body string) Answer {
	return p.DoContext(context.Background(), method, path, strings.NewReader(body))
}

// DoContext sends one request, and hangs up when ctx ends.
func (p Platform) DoContext(ctx context.Context, method, path string, body io.Reader) Answer {
	req, err := http.NewRequestWithContext(ctx, method, p.URL+path, body)
	if err != nil {
		return Answer{Err: err}
	}
	req.SetBasicAuth(sim.Username, sim.Password)
	req.Header.Set("X-Broker-Api-Version", "2.13")
	req.Header.Set("Content-Type", "application/json")
	if p.kind != "" {
		req.Header.Set("X-Broker-Api-Originating-Identity", p.kind+" "+base64.StdEncoding.EncodeToString([]byte("{}")))
	}
	maps.Copy(req.Header, p.Header)
	resp, err := cmp.Or(p.Client, Client).Do(req)
	if err != nil {
		return Answer{Err: err}
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return Answer{Err: err}
	}
	return Answer{Status: resp.StatusCode, Header: resp.Header, Body: string(text)}
}

// Path is where an instance is provisioned, updated and deleted.
func Path(id string) string { return "/v2/service_instances/" + id + "?accepts_incomplete=true" }

// Body is the body of a provision or update. Empty fields are left out.
type Body struct {
	Service    string     `json:"service_id"`
	Plan       string     `json:"plan_id,omitempty"`
	Parameters sim.Object `json:"parameters,omitempty"`
	Previous   *Previous  `json:"previous_values,omitempty"`
	Context    sim.Object `json:"context,omitempty"`
}

// Previous is previous_values.
type Previous struct {
	Plan string `json:"plan_id"`
}

func (b Body) String() string {
	text, _ := json.Marshal(b) // It holds only JSON.
	return string(text)
}

// Parameters returns those of a small database, with these names and values on top.
func Parameters(overrides ...any) sim.Object {
	parameters := sim.Object{
		"location": "eastus", "resourceGroup": "shop", "sslEnforcement": "disabled",
		"firewallRules": []any{sim.Object{"name": "office", "startIPAddress": "192.0.2.1", "endIPAddress": "192.0.2.254"}},
	}
	for i := 0; i < len(overrides); i += 2 {
		parameters[fmt.Sprint(overrides[i])] = overrides[i+1]
	}
	return parameters
}

// Provision creates an instance on the first plan, and polls until that has ended.
func (p Platform) Provision(id string, parameters sim.Object) Answer {
	body := Body{Service: p.Service, Plan: p.Plan, Parameters: parameters, Context: p.context()}
	return p.Await(id, p.Do(http.MethodPut, Path(id), body.String()))
}

// Send sends an update. An empty service is the platform's.
func (p Platform) Send(id string, body Body) Answer {
	body.Service = cmp.Or(body.Service, p.Service)
	if body.Context == nil {
		body.Context = p.context()
	}
	return p.Do(http.MethodPatch, Path(id), body.String())
}

// Update sends parameters and no plan, as Service Catalog 0.2.1 does, and polls until that has ended.
func (p Platform) Update(id string, parameters sim.Object) Answer {
	return p.Await(id, p.Send(id, Body{Parameters: parameters}))
}

// Edit sends parameters, with the first plan as both the plan and the previous one, and polls until
// that has ended.
func (p Platform) Edit(id string, parameters sim.Object) Answer {
	return p.Await(id, p.Send(id, Body{Plan: p.Plan, Previous: &Previous{Plan: p.Plan}, Parameters: parameters}))
}

// Delete deprovisions an instance, and polls until that has ended.
func (p Platform) Delete(id string) Answer {
	return p.Await(id, p.Do(http.MethodDelete, Path(id)+"&service_id="+p.Service+"&plan_id="+p.Plan, ""))
}

// Poll asks once for the state of an operation.
func (p Platform) Poll(id, operation string) Answer {
	return p.Do(http.MethodGet, "/v2/service_instances/"+id+"/last_operation?operation="+operation, "")
}

// Await polls after a 202 until the operation is no longer in progress. It returns the answer it was given.
func (p Platform) Await(id string, a Answer) Answer {
	if a.Status == http.StatusAccepted {
		Await(time.Minute, func() bool { return p.Poll(id, a.Field("operation")).Field("state") != "in progress" })
	}
	return a
}
