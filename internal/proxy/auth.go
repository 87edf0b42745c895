package proxy

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"osb-proxy/internal/config"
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
	sum := digest(given)
	matches := 0
	for i := range c {
		matches |= subtle.ConstantTimeCompare(sum[:], c[i][:])
	}
	return matches == 1
}
