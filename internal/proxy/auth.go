package proxy

import (
	"crypto/sha256"
	"crypto/subtle"
	"hash/maphash"
	"net/http"
	"strings"
	"sync"

	"osb-proxy/internal/config"
	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/upstream"
)

// clients holds a digest of each listed credential, so that comparing gives away not even a length.
type clients [][sha256.Size]byte

func digest(s config.Secret) [sha256.Size]byte {
	if s.Username == "" {
		return sha256.Sum256([]byte("bearer " + s.Value))
	}
	return sha256.Sum256([]byte("basic " + s.Username + ":" + s.Value))
}

func newClients(secrets []config.Secret) clients {
	var c clients
	for _, s := range secrets {
		c = append(c, digest(s))
	}
	return c
}

// admit takes the same time whichever credential matches. With no clients listed, it admits everyone.
func (c clients) admit(r *http.Request) bool {
	if len(c) == 0 {
		return true
	}
	var given config.Secret
	if username, password, ok := r.BasicAuth(); ok && username != "" {
		given = config.Secret{Username: username, Value: password}
	} else if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given.Value = token
	}
	sum, matches := digest(given), 0
	for i := range c {
		matches |= subtle.ConstantTimeCompare(sum[:], c[i][:])
	}
	return matches == 1
}

// acceptedCredentials remembers, as hashes, the Authorization headers that the broker has said yes to.
// Only the broker can add to it.
type acceptedCredentials struct {
	mu     sync.Mutex
	hashes map[uint64]struct{}
}

const maxAccepted = 1024

var credentialSeed = maphash.MakeSeed()

func (a *acceptedCredentials) has(hash uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	_, ok := a.hashes[hash]
	return ok
}

func (a *acceptedCredentials) note(hash uint64, status int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case status == http.StatusUnauthorized:
		delete(a.hashes, hash)
	case status/100 == 2:
		if a.hashes == nil || len(a.hashes) >= maxAccepted {
			a.hashes = map[uint64]struct{}{}
		}
		a.hashes[hash] = struct{}{}
	}
}

// trusted reports whether the caller is known to be one whom the broker accepts.
func (x *exchange) trusted() bool { return x.broker.SignsIn() || x.broker.accepted.has(x.credential) }

// turnsAway reports whether an answer is about the caller rather than about the instance.
func turnsAway(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusPreconditionFailed
}

// vouch checks the caller with the broker before the proxy says anything that draws on a record:
// a refusal would otherwise tell a stranger whether a guessed value is right.
func (x *exchange) vouch() error {
	if x.broker.SignsIn() { // The proxy has checked the caller itself.
		return nil
	}
	resp, err := x.askState(x.profile.PollTokens[0], true)
	// An error about the poll itself may have come before the broker looked at the credentials.
	if conclusive(resp, err) && resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusGone && !x.trusted() {
		upstream.Discard(resp)
		if resp, err = x.askCatalog(true); conclusive(resp, err) && resp.StatusCode != http.StatusOK {
			upstream.Discard(resp)
			return errUnvouched
		}
	}
	if err == nil && turnsAway(resp.StatusCode) {
		return relay{resp}
	}
	defer upstream.Discard(resp)
	if retry.Passing(resp, err) {
		return errUnvouched
	}
	return nil
}

func conclusive(resp *http.Response, err error) bool {
	return !retry.Passing(resp, err) && !turnsAway(resp.StatusCode)
}

var errUnvouched = osb.Unavailable("BrokerUnavailable",
	"osb-proxy could not check the caller's credentials with the broker. The update was not sent; try again.")
