package cluster

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"

	"osb-proxy/internal/config"
	"osb-proxy/internal/servicecatalog"
)

// attachedAnnotation holds an attachment, on the registration. A label of the same name confines the
// chart's webhook to such registrations.
const attachedAnnotation = "osb-proxy/attached"

// attachment is what attach did to a registration, and so what detach undoes.
type attachment struct {
	BrokerURL string `json:"brokerURL"`
	ProxyURL  string `json:"proxyURL"`
	// AddedCA is the PEM text that was appended to caBundle.
	AddedCA string `json:"addedCA,omitzero"`
}

// registration is a ClusterServiceBroker or a ServiceBroker.
type registration struct {
	Metadata struct {
		servicecatalog.Metadata
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		URL        string `json:"url"`
		CABundle   []byte `json:"caBundle"`
		SkipVerify bool   `json:"insecureSkipTLSVerify"`
		AuthInfo   struct {
			Basic  *secretSource `json:"basic"`
			Bearer *secretSource `json:"bearer"`
		} `json:"authInfo"`
	} `json:"spec"`
}

type secretSource struct {
	Secret struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"secretRef"`
}

func trimRegistration(object []byte) (*registration, string, error) {
	r, err := decode[registration](object)
	return r, "", err
}

// splitName takes NAME or NAMESPACE/NAME apart.
func splitName(qualified string) (namespace, name string) {
	namespace, name, found := strings.Cut(qualified, "/")
	if !found {
		return "", qualified
	}
	return namespace, name
}

func joinName(namespace, name string) string {
	return servicecatalog.Metadata{Namespace: namespace, Name: name}.String()
}

func (r *registration) ref() objectRef {
	if r.Metadata.Namespace != "" {
		return newObjectRef("ServiceBroker", r.Metadata.Metadata)
	}
	return newObjectRef("ClusterServiceBroker", r.Metadata.Metadata)
}

// attachment returns nil if attach has left no readable note.
func (r *registration) attachment() *attachment {
	a, err := decode[attachment]([]byte(r.Metadata.Annotations[attachedAnnotation]))
	if err != nil {
		return nil
	}
	return a
}

func (a *attachment) String() string {
	text, _ := json.Marshal(a) // It holds only text.
	return string(text)
}

// distrustsProxy reports whether the URL is still the one that attach set, but its authority is gone.
func (r *registration) distrustsProxy() bool {
	attached := r.attachment()
	if attached == nil || attached.ProxyURL != r.Spec.URL || r.Spec.SkipVerify {
		return false
	}
	return !bytes.Contains(r.Spec.CABundle, []byte(attached.AddedCA))
}

// A fault is why Service Catalog's requests for a broker do not come through the proxy.
type fault int

const (
	noFault fault = iota
	notRegistered
	pointsElsewhere
	distrustsProxy
)

// faultFor judges the registration of a broker. r may be nil.
func (r *registration) faultFor(b *config.Broker) fault {
	if r == nil {
		return notRegistered
	}
	if r.distrustsProxy() {
		return distrustsProxy
	}
	attached := r.attachment()
	if attached != nil && attached.ProxyURL == r.Spec.URL {
		return noFault
	}
	if attached != nil && sameEndpoint(attached.BrokerURL, r.Spec.URL) {
		return pointsElsewhere
	}
	// The proxy has many names, so any URL will do that has the mount and is not the broker's.
	if sameEndpoint(b.URL.String(), r.Spec.URL) || !strings.HasSuffix(strings.TrimRight(r.Spec.URL, "/"), b.Mount) {
		return pointsElsewhere
	}
	return noFault
}
