package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// binding is one entry of Cloud Foundry's VCAP_SERVICES.
type binding struct {
	Name         string `json:"name"`
	InstanceName string `json:"instance_name"`
	// Credentials are whatever the service's broker chose to give.
	Credentials map[string]jsontext.Value `json:"credentials"`
}

// postgresURL returns "" for a service of another kind.
func (b binding) postgresURL() string {
	for _, member := range []string{"uri", "url"} {
		var url string
		_ = json.Unmarshal(b.Credentials[member], &url) // Anything but a string is not a URL.
		if strings.HasPrefix(url, "postgres://") || strings.HasPrefix(url, "postgresql://") {
			return url
		}
	}
	return ""
}

// BoundPostgres returns the URL of the PostgreSQL service in VCAP_SERVICES, or "" if none is bound.
// If name is not empty, it must be the service with that binding or instance name.
func BoundPostgres(vcapServices, name string) (string, error) {
	var offerings map[string][]binding
	if err := json.Unmarshal([]byte(cmp.Or(vcapServices, "{}")), &offerings); err != nil {
		return "", errors.New("VCAP_SERVICES is not the JSON that Cloud Foundry writes") // The parser's message can quote it.
	}
	var names []string
	var url string
	for _, bindings := range offerings {
		for _, b := range bindings {
			wanted := name == "" || name == b.Name || name == b.InstanceName
			if wanted && b.postgresURL() != "" {
				names = append(names, b.Name)
				url = b.postgresURL()
			}
		}
	}
	slices.Sort(names)
	switch {
	case len(names) > 1:
		return "", fmt.Errorf("several PostgreSQL services are bound (%s): name one in OSB_PROXY_POSTGRES_SERVICE", strings.Join(names, ", "))
	case len(names) == 0 && name != "":
		return "", errors.New("--postgres-service: no bound service has that name and a postgres:// uri in its credentials; see cf services")
	}
	return url, nil
}
