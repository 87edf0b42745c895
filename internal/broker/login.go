package broker

import (
	"context"
	"crypto/tls"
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
	"osb-proxy/internal/osb"
)

// login is the proxy's own credentials for a broker.
type login interface {
	// authorization returns the header's value, or "" to leave the caller's.
	authorization(context.Context) (string, error)
	// discard drops a value that the broker has answered 401 to, and reports whether another can be had.
	discard(authorization string) bool
}

func newLogin(b *config.Broker) login {
	switch {
	case b.OAuth2 != nil:
		return newOAuth2Login(b)
	case b.Login == nil:
		return fixedLogin("")
	case b.Login.Username == "":
		return fixedLogin("Bearer " + b.Login.Value)
	}
	return fixedLogin(basic(b.Login.Username, b.Login.Value))
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}

// signedIn adds the login to each try.
type signedIn struct {
	login login
	next  Transport
}

// Try goes again with a new token if the old one has lapsed. A 401 means that nothing was done.
func (s signedIn) Try(ctx context.Context, r Request) (*osb.Answer, error) {
	for renewed := false; ; renewed = true {
		var err error
		r.Authorization, err = s.login.authorization(ctx)
		if err != nil {
			return nil, err
		}
		answer, err := s.next.Try(ctx, r)
		lapsed := answer.StatusOrZero() == http.StatusUnauthorized && s.login.discard(r.Authorization)
		if !lapsed || renewed {
			return answer, err
		}
	}
}

type fixedLogin string

func (l fixedLogin) authorization(context.Context) (string, error) { return string(l), nil }
func (fixedLogin) discard(string) bool                             { return false }

// oauth2Login caches the token itself: the library's cache cannot drop a revoked token, and makes
// callers queue for a hanging endpoint with no way to leave.
type oauth2Login struct {
	config *clientcredentials.Config
	client *http.Client
	token  atomic.Pointer[oauth2.Token]
	flight singleflight.Group
}

func newOAuth2Login(b *config.Broker) *oauth2Login {
	// The token endpoint is often public where the broker is not.
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(b.CAs)
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: b.Certificates, MinVersion: tls.VersionTLS12},
	}
	return &oauth2Login{config: b.OAuth2, client: &http.Client{Transport: transport, Timeout: 10 * time.Second}}
}

func bearer(token *oauth2.Token) string { return "Bearer " + token.AccessToken }

func (l *oauth2Login) authorization(ctx context.Context) (string, error) {
	if token := l.token.Load(); token.Valid() {
		return bearer(token), nil
	}
	fetched := l.flight.DoChan("", func() (any, error) { return l.fetch(context.WithoutCancel(ctx)) })
	select {
	case <-ctx.Done():
		return "", failure(ctx, ctx.Err(), false)
	case result := <-fetched:
		authorization, _ := result.Val.(string)
		return authorization, result.Err
	}
}

func (l *oauth2Login) fetch(ctx context.Context) (string, error) {
	token, err := l.config.Token(context.WithValue(ctx, oauth2.HTTPClient, l.client))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its text quotes the endpoint's answer.
		status := refusal.Response.StatusCode
		return "", &Failure{
			Kind:      Login,
			Permanent: status < http.StatusInternalServerError && status != http.StatusTooManyRequests,
			Cause:     fmt.Sprintf("the OAuth2 token endpoint answered %d", status),
		}
	}
	if err != nil {
		f := failure(ctx, err, false)
		return "", &Failure{Kind: Login, Permanent: f.Permanent, Cause: "no OAuth2 token: " + f.Cause}
	}
	l.token.Store(token)
	return bearer(token), nil
}

func (l *oauth2Login) discard(authorization string) bool {
	if token := l.token.Load(); token != nil && bearer(token) == authorization {
		l.token.CompareAndSwap(token, nil)
	}
	return true
}
