package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/servicecatalog"
)

// TunnelledAuthorization stands in for the Authorization header in a request that comes through the
// API server, which keeps that header for itself.
const TunnelledAuthorization = "X-Osb-Proxy-Authorization"

const (
	// routesAnnotation, on the chart's Service, maps each registration's name to a route.
	routesAnnotation = "osb-proxy/routes"
	checkTimeout     = time.Minute
)

var (
	coreServices = kubeschema.GroupVersionResource{Version: "v1", Resource: "services"}
	coreSecrets  = kubeschema.GroupVersionResource{Version: "v1", Resource: "secrets"}
)

// route is how Service Catalog reaches one broker through a proxy.
type route struct {
	URL       string `json:"url"`
	BrokerURL string `json:"brokerURL"`
	// TLSSecret holds the proxy's certificate, and its authority under CAKey.
	TLSSecret string `json:"tlsSecret"`
	CAKey     string `json:"caKey"`

	ca []byte
}

type secret struct {
	Data map[string][]byte `json:"data"`
}

// findRoute looks for the one release of the chart that serves a registration. It looks in one
// namespace only: anyone can label a Service, and the broker's credentials will be sent to it.
func (c *Client) findRoute(ctx context.Context, namespace, registration string) (route, error) {
	services, err := c.dynamic.Resource(coreServices).Namespace(namespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=osb-proxy"})
	if err != nil {
		return route{}, fmt.Errorf("cannot look for the proxy's Service, so pass --url: %w", err)
	}
	var found []route
	for _, service := range services.Items {
		var routes map[string]route
		_ = json.Unmarshal([]byte(service.GetAnnotations()[routesAnnotation]), &routes) // An older release has none.
		if r, served := routes[registration]; served {
			found = append(found, r)
		}
	}
	if len(found) == 0 {
		return route{}, fmt.Errorf("no release of the chart in namespace %s serves the registration %s: "+
			"pass the proxy's namespace with -n, set brokers.NAME.registered_as=%[2]s, or pass --url", namespace, registration)
	}
	if len(found) > 1 {
		return route{}, fmt.Errorf("both %s and %s serve the registration %s: pass --url", found[0].URL, found[1].URL, registration)
	}
	r := found[0]
	if r.TLSSecret == "" {
		return r, nil
	}
	files, err := getAs[secret](ctx, c.dynamic.Resource(coreSecrets).Namespace(namespace), r.TLSSecret)
	if err != nil {
		return route{}, fmt.Errorf("cannot read the proxy's certificate: %w", err)
	}
	r.ca = files.Data[r.CAKey]
	if err := r.verify(files.Data["tls.crt"]); err != nil {
		return route{}, fmt.Errorf("the certificate in Secret %s/%s would not be trusted with its %s: %w", namespace, r.TLSSecret, r.CAKey, err)
	}
	return r, nil
}

// verify checks a PEM chain as Service Catalog will. The API server's tunnel does not.
func (r route) verify(chain []byte) error {
	leaf, rest := pem.Decode(chain)
	if leaf == nil {
		return errors.New("tls.crt holds no PEM certificate")
	}
	certificate, err := x509.ParseCertificate(leaf.Bytes)
	if err != nil {
		return err
	}
	_, err = certificate.Verify(x509.VerifyOptions{DNSName: hostOf(r.URL), Roots: poolOf(r.ca), Intermediates: poolOf(rest)})
	return err
}

// poolOf returns nil, which stands for the system's authorities, if there are no certificates.
func poolOf(certificates []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(certificates) {
		return nil
	}
	return pool
}

// checkRoute asks for the catalog through the proxy, as Service Catalog will, and returns how many
// plans the registration has. A plan that is missing there would be marked as removed.
func (c *Client) checkRoute(ctx context.Context, r *registration, proxy route, via string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	authorization, err := c.authorization(ctx, r)
	if err != nil {
		return 0, fmt.Errorf("cannot read the registration's credentials: %w", err)
	}
	catalog, err := c.fetchCatalog(ctx, proxy, via, authorization)
	if err != nil {
		return 0, err
	}
	registered, err := c.registeredPlans(ctx, r.Metadata.Metadata)
	if err != nil {
		return 0, fmt.Errorf("cannot list the registration's plans: %w", err)
	}
	offered := map[string]bool{}
	for _, service := range catalog.Services {
		for _, plan := range service.Plans {
			offered[plan.ID] = true
		}
	}
	var missing []string
	for _, plan := range registered {
		if !offered[plan.Spec.ID] {
			missing = append(missing, plan.Spec.Name)
		}
	}
	if len(missing) > 0 {
		return 0, fmt.Errorf("the catalog at %s lacks registered plans (%s), so the proxy's url may be another broker's", proxy.URL, listNames(missing))
	}
	return len(registered), nil
}

// authorization returns the header that Service Catalog sends to the broker, or "".
func (c *Client) authorization(ctx context.Context, r *registration) (string, error) {
	auth := r.Spec.AuthInfo
	source := cmp.Or(auth.Basic, auth.Bearer)
	if source == nil {
		return "", nil
	}
	namespace := cmp.Or(r.Metadata.Namespace, source.Secret.Namespace)
	login, err := getAs[secret](ctx, c.dynamic.Resource(coreSecrets).Namespace(namespace), source.Secret.Name)
	if err != nil {
		return "", err
	}
	if auth.Basic == nil {
		return "Bearer " + string(login.Data["token"]), nil
	}
	request := http.Request{Header: http.Header{}}
	request.SetBasicAuth(string(login.Data["username"]), string(login.Data["password"]))
	return request.Header.Get("Authorization"), nil
}

// fetchCatalog reaches a Service through the API server, since its name resolves only in the cluster.
func (c *Client) fetchCatalog(ctx context.Context, proxy route, via, authorization string) (*schema.Catalog, error) {
	target, err := url.Parse(proxy.URL + osb.Route{}.CatalogPath())
	if err != nil || target.Host == "" || target.User != nil {
		return nil, errors.New("the proxy's URL is not an http or https URL without credentials")
	}
	transport := directTransport(proxy.ca, via)
	header := "Authorization"
	hint := "check that the proxy runs there"
	if namespace, name := serviceOf(target.Hostname()); name != "" && via == "" {
		port := target.Scheme + ":" + name + ":" + portOf(target)
		target = c.rest.Get().AbsPath("/api/v1/namespaces", namespace, "services", port, "proxy", target.Path).URL()
		transport = c.rest.Client.Transport
		header = TunnelledAuthorization
		hint = "check that its pod is ready; if the API server may not reach it, use kubectl port-forward and --via"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set(osb.HeaderVersion, "2.14")
	if authorization != "" {
		request.Header.Set(header, authorization)
	}
	response, err := transport.RoundTrip(request) // No redirect is followed with the credentials.
	if err != nil {
		return nil, fmt.Errorf("no answer from %s (%s): %w", proxy.URL, hint, err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, schema.MaxCatalogBytes))
	if err != nil {
		return nil, fmt.Errorf("the answer from %s broke off: %w", proxy.URL, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("asking %s for the catalog gave %s%s", proxy.URL, response.Status, explainFailure(body, hint))
	}
	return schema.Parse(body)
}

func directTransport(ca []byte, via string) http.RoundTripper {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, cmp.Or(via, address))
	}
	return &http.Transport{
		DialContext:       dial,
		TLSClientConfig:   &tls.Config{RootCAs: poolOf(ca), MinVersion: tls.VersionTLS12},
		DisableKeepAlives: true,
	}
}

// explainFailure quotes the proxy's or the broker's description, or the API server's message with the hint.
func explainFailure(body []byte, hint string) string {
	var failure struct {
		Description string `json:"description"`
		Message     string `json:"message"`
	}
	_ = json.Unmarshal(body, &failure) // Another body explains nothing.
	switch {
	case failure.Description != "":
		return ": " + strings.TrimSuffix(clip(failure.Description), ".")
	case failure.Message != "":
		return ": " + clip(failure.Message) + " (" + hint + ")"
	}
	return ""
}

type registeredPlan struct {
	Spec struct {
		ID            string `json:"externalID"`
		Name          string `json:"externalName"`
		ClusterBroker string `json:"clusterServiceBrokerName"`
		Broker        string `json:"serviceBrokerName"`
	} `json:"spec"`
	Status struct {
		Removed bool `json:"removedFromBrokerCatalog"`
	} `json:"status"`
}

// registeredPlans returns the plans that Service Catalog last got from a registration's broker.
func (c *Client) registeredPlans(ctx context.Context, registration servicecatalog.Metadata) ([]registeredPlan, error) {
	resource := clusterServicePlans
	if registration.Namespace != "" {
		resource = servicePlans
	}
	text, err := c.request(resource, registration.Namespace).Do(ctx).Raw()
	if err != nil {
		return nil, err
	}
	var list struct {
		Items []registeredPlan `json:"items"`
	}
	if err := json.Unmarshal(text, &list); err != nil {
		return nil, err
	}
	var plans []registeredPlan
	for _, plan := range list.Items {
		if cmp.Or(plan.Spec.ClusterBroker, plan.Spec.Broker) == registration.Name && !plan.Status.Removed {
			plans = append(plans, plan)
		}
	}
	return plans, nil
}
