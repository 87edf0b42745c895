package catalog

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"osb-proxy/internal/config"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/upstream"
)

// StatusError is a broker's answer other than 200.
type StatusError int

func (s StatusError) Error() string {
	return fmt.Sprintf("the broker answered %d %s", int(s), http.StatusText(int(s)))
}

// Download reads a broker's catalog once, for a command.
func Download(ctx context.Context, b *config.Broker, apiVersion string) (*schema.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, b.URL.String()+osb.Route{}.CatalogPath(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set(osb.HeaderVersion, apiVersion)
	transport := upstream.New(b, nil)
	defer transport.CloseIdle()
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("no answer from the broker: %w", err)
	}
	defer upstream.Discard(resp)
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%w to GET %s", StatusError(resp.StatusCode), req.URL.EscapedPath())
	}
	body, err := upstream.ReadAll(ctx, resp, nil, schema.MaxCatalogBytes)
	if err == nil {
		body, err = osb.Decode(resp.Header, body, schema.MaxCatalogBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the catalog: %w", err)
	}
	return schema.Parse(body)
}
