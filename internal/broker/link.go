package broker

import (
	"errors"
	"net"
	"net/http"

	"osb-proxy/internal/config"
)

// Link is the connections, TLS settings and credentials for one broker.
type Link struct {
	Transport
	wire    *wire
	login   login
	streams *http.Transport
}

// NewLink returns a link that has no connection yet.
func NewLink(b *config.Broker) *Link {
	l := &Link{wire: newWire(b), login: newLogin(b)}
	l.Transport = signedIn{l.login, l.wire}
	l.streams = &http.Transport{
		Proxy:                  http.ProxyFromEnvironment,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        b.TLSConfig(),
		TLSHandshakeTimeout:    connectTimeout,
		ResponseHeaderTimeout:  tryTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
		IdleConnTimeout:        idleTimeout,
	}
	return l
}

// RoundTrip serves httputil.ReverseProxy, for what the proxy streams unread. It makes one try.
func (l *Link) RoundTrip(r *http.Request) (*http.Response, error) {
	authorization, err := l.login.authorization(r.Context())
	if err != nil {
		return nil, err
	}
	if authorization != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", authorization)
	}
	response, err := l.streams.RoundTrip(r)
	if err != nil {
		network, isNetwork := errors.AsType[*net.OpError](err)
		return nil, failure(r.Context(), err, !isNetwork || network.Op != "dial")
	}
	if response.StatusCode == http.StatusUnauthorized {
		l.login.discard(authorization)
	}
	return response, nil
}

// Close closes each connection once no request is using it.
func (l *Link) Close() {
	l.wire.close()
	l.streams.CloseIdleConnections()
}
