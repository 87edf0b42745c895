package proxy

import (
	"errors"
	"hash/maphash"
	"net/http"
	"sync"

	"osb-proxy/internal/osb"
	"osb-proxy/internal/retry"
	"osb-proxy/internal/upstream"
)

// A caller whom the broker rejects must learn nothing from records and change none. The proxy
// usually holds no credentials to check, so it goes by what the broker has said to the caller.

// standing is the most that the broker has been seen to allow a credential.
type standing uint8

const (
	_ standing = iota // A stranger.
	// readsCatalog is weaker than it looks: some brokers give their catalog to anyone.
	readsCatalog
	usesInstances
)

// standings holds credentials as hashes. Only the broker can add to it.
type standings struct {
	mu     sync.Mutex
	byHash map[uint64]standing
}

const maxStandings = 1024

var credentialSeed = maphash.MakeSeed()

func (s *standings) note(hash uint64, status int, earns standing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case status == http.StatusUnauthorized:
		delete(s.byHash, hash)
	case status/100 == 2 && s.byHash[hash] < earns:
		if s.byHash == nil || len(s.byHash) >= maxStandings {
			s.byHash = map[uint64]standing{}
		}
		s.byHash[hash] = earns
	}
}

func (x *exchange) standing() standing {
	if x.vouched || x.broker.SignsIn() { // Then the proxy has checked the caller itself.
		return usesInstances
	}
	s := &x.broker.standings
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byHash[x.credential]
}

func (x *exchange) trusted() bool { return x.standing() == usesInstances }

// turnsAway reports whether an answer is about the caller rather than about the instance.
func turnsAway(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusPreconditionFailed
}

var errUnvouched = osb.Unavailable("BrokerUnavailable",
	"osb-proxy could not check the caller's credentials with the broker. The update was not sent; try again.")

// vouch checks the caller with the broker, by polling the instance's last operation.
func (x *exchange) vouch(patient bool) error {
	if x.vouched || x.broker.SignsIn() {
		return nil
	}
	resp, err := x.askState(x.profile.PollTokens[0], patient)
	// An error about the poll itself may have come before the broker looked at the credentials.
	if conclusive(resp, err) && resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusGone && !x.trusted() {
		upstream.Discard(resp)
		if resp, err = x.askCatalog(patient); conclusive(resp, err) && resp.StatusCode != http.StatusOK {
			upstream.Discard(resp)
			return errUnvouched
		}
	}
	if turnsAway(status(resp)) {
		return relay{resp}
	}
	defer upstream.Discard(resp)
	if x.vouched = !retry.Passing(resp, err); !x.vouched {
		return errUnvouched
	}
	return nil
}

func conclusive(resp *http.Response, err error) bool {
	return !retry.Passing(resp, err) && !turnsAway(resp.StatusCode)
}

// screen tries once to have an unknown caller vouched for, and stops only one who gets 401. Any other
// may still be let in by the broker, and trusted then says whether the record may be touched beforehand.
func (x *exchange) screen() error {
	if x.screened || x.trusted() || x.broker.Observe {
		return nil
	}
	x.screened = true
	err := x.vouch(false)
	if rejection, ok := errors.AsType[relay](err); ok {
		if rejection.resp.StatusCode == http.StatusUnauthorized {
			return err
		}
		upstream.Discard(rejection.resp)
	}
	return nil
}
