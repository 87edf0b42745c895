package upstream

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"

	"osb-proxy/internal/config"
)

// login is the proxy's own credentials for a broker.
type login interface {
	authorization(context.Context) (string, error)
	// rejected says that the broker answered 401 to this header.
	rejected(authorization string)
	closeIdle()
}

type fixedLogin string

func newFixedLogin(s config.Secret) fixedLogin {
	if s.Username == "" {
		return fixedLogin("Bearer " + s.Value)
	}
	return fixedLogin("Basic " + base64.StdEncoding.EncodeToString([]byte(s.Username+":"+s.Value)))
}

func (l fixedLogin) authorization(context.Context) (string, error) { return string(l), nil }
func (fixedLogin) rejected(string)                                 {}
func (fixedLogin) closeIdle()                                      {}

// oauth2Login caches the token itself: the library's cache cannot drop a revoked token, and makes
// callers queue for a hanging endpoint with no way to leave.
type oauth2Login struct {
	config *clientcredentials.Config
	client *http.Client
	token  atomic.Pointer[oauth2.Token]
	flight singleflight.Group
}

func newOAuth2Login(b *config.Broker) *oauth2Login {
	roots := x509.NewCertPool()
	if len(b.CAs) > 0 { // The token endpoint is often public where the broker is not.
		if system, err := x509.SystemCertPool(); err == nil {
			roots = system
		}
	}
	return &oauth2Login{config: b.OAuth2, client: &http.Client{Transport: newHTTP(b, roots), Timeout: 10 * time.Second}}
}

func bearer(token *oauth2.Token) string { return "Bearer " + token.AccessToken }

func (l *oauth2Login) authorization(ctx context.Context) (string, error) {
	if token := l.token.Load(); token.Valid() {
		return bearer(token), nil
	}
	select {
	case <-ctx.Done():
		return "", failure(ctx, ctx.Err(), false)
	case result := <-l.flight.DoChan("", func() (any, error) { return l.fetch(context.WithoutCancel(ctx)) }):
		authorization, _ := result.Val.(string)
		return authorization, result.Err
	}
}

func (l *oauth2Login) fetch(ctx context.Context) (string, error) {
	token, err := l.config.Token(context.WithValue(ctx, oauth2.HTTPClient, l.client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its text quotes the endpoint's answer.
		status := refusal.Response.StatusCode
		return "", &Failure{
			Permanent: status < http.StatusInternalServerError && status != http.StatusTooManyRequests,
			Cause:     fmt.Sprintf("the OAuth2 token endpoint answered %d", status),
		}
	}
	if err != nil {
		f := failure(ctx, err, false)
		f.Cause = "no OAuth2 token: " + f.Cause
		return "", f
	}
	l.token.Store(token)
	return bearer(token), nil
}

func (l *oauth2Login) rejected(authorization string) {
	if token := l.token.Load(); token != nil && bearer(token) == authorization {
		l.token.CompareAndSwap(token, nil)
	}
}

func (l *oauth2Login) closeIdle() { l.client.CloseIdleConnections() }
