package broker

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"osb-proxy/internal/budget"
	"osb-proxy/internal/config"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/schema"
)

// StatusError is a broker's answer other than 200.
type StatusError int

func (s StatusError) Error() string {
	return fmt.Sprintf("the broker answered %d %s", int(s), http.StatusText(int(s)))
}

// Download reads a broker's catalog once, for a command. Its error may wrap a *Failure or a StatusError.
func Download(ctx context.Context, b *config.Broker, apiVersion string) (*schema.Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	link := NewLink(b)
	defer link.Close()
	path := osb.Route{}.CatalogPath()
	header := http.Header{osb.HeaderVersion: {apiVersion}, "User-Agent": {"osb-proxy"}}
	answer, err := link.Try(ctx, Request{Method: http.MethodGet, Path: path, Header: header, Memory: new(budget.Lease)})
	if err != nil {
		return nil, fmt.Errorf("no answer from the broker: %w", err)
	}
	if answer.Status != http.StatusOK {
		return nil, fmt.Errorf("%w to GET %s", StatusError(answer.Status), b.URL.EscapedPath()+path)
	}
	body, err := answer.Decode(schema.MaxCatalogBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the catalog: %w", err)
	}
	return schema.Parse(body)
}
