package config

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2/clientcredentials"

	"osb-proxy/internal/filter"
	"osb-proxy/internal/textfile"
)

// Broker is a checked broker file, with the secrets and certificates that it names.
type Broker struct {
	Name string
	// RegisteredAs names the registration with Service Catalog: NAME, or NAMESPACE/NAME.
	RegisteredAs string
	// URL and Mount have no trailing slash, so the root mount is "".
	URL     *url.URL
	Mount   string
	Profile string
	Observe bool
	Policy  filter.Policy
	// RetryWindow is nil if the window follows the caller.
	RetryWindow   *time.Duration
	ReplayCreates bool

	// Clients may call; if there are none, anyone may, and the broker judges them.
	Clients []Secret
	// Login or OAuth2, if set, replaces the caller's credentials.
	Login        *Secret
	OAuth2       *clientcredentials.Config
	CAs          []byte // PEM; empty means the system's.
	Certificates []tls.Certificate
	// SystemCAs adds the system's authorities to CAs.
	SystemCAs bool
	// Pin, if set, is the SHA-256 of the only certificate that the broker may show.
	Pin                []byte
	InsecureSkipVerify bool

	// Digest changes whenever the file or anything that it names does.
	Digest [sha256.Size]byte
	source source
}

// SignsIn reports whether the proxy has its own credentials for the broker.
func (b *Broker) SignsIn() bool { return b.Login != nil || b.OAuth2 != nil }

// Problem places a message at a key of the broker's file.
func (b *Broker) Problem(key, message string) Problem { return b.source.place(key, message) }

func isHTTP(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// parseURL never quotes the URL, which may hold a password.
func parseURL(address string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(address), "/"))
	if err != nil || !isHTTP(u) {
		return nil, errors.New("not an http or https URL; write it as https://broker.example.com")
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	switch {
	case u.Port() != "" && (err != nil || port == 0):
		return nil, errors.New("the URL's port must be from 1 to 65535")
	case u.User != nil:
		return nil, errors.New("the URL must not hold credentials; the caller's pass through, or set auth.broker in a broker file")
	case u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, errors.New("the URL must not have a query or a fragment")
	case strings.HasSuffix(u.Path, "/v2"), strings.HasSuffix(u.Path, "/v2/catalog"):
		return nil, errors.New("give the broker's base URL, without /v2; the platform adds that")
	}
	return u, nil
}

var (
	validName         = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
	validRegistration = regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,62}/)?[a-z0-9][a-z0-9.-]{0,252}$`)
	validMount        = regexp.MustCompile(`^(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*$`)
)

// CheckName returns an error if no broker can have this name.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return errors.New("use up to 63 letters, digits, dots, dashes and underscores")
	}
	return nil
}

// resolver turns a File into a Broker.
type resolver struct {
	*report
	inputs  *Inputs
	content []byte // Everything that the broker was made from.
}

func (r *resolver) broker(f File) *Broker {
	b := &Broker{
		Name:          f.Name,
		RegisteredAs:  cmp.Or(f.RegisteredAs, f.Name),
		URL:           r.url(f.URL),
		Mount:         r.mount(f.Mount),
		Profile:       f.Profile,
		Observe:       f.Mode == "observe",
		Policy:        r.policy(f),
		RetryWindow:   r.window(f.Retry.Window),
		ReplayCreates: f.Retry.ReplayCreates,
		source:        r.source,
	}
	r.require("name", f.Name)
	if err := CheckName(f.Name); err != nil {
		r.problem("name", "%v", err)
	}
	if f.RegisteredAs != "" && !validRegistration.MatchString(f.RegisteredAs) {
		r.problem("registered_as", "write NAME for a ClusterServiceBroker, or NAMESPACE/NAME for a ServiceBroker, in lower case")
	}
	r.oneOf("profile", f.Profile, choices["profile"])
	r.oneOf("mode", f.Mode, choices["mode"])
	r.auth(b, f.Auth)
	r.tls(b, f.TLS)
	b.Digest = sha256.Sum256(r.content)
	return b
}

func (r *resolver) url(text string) *url.URL {
	r.require("url", text)
	u, err := parseURL(text)
	if err != nil {
		r.problem("url", "%v", err)
	}
	return u
}

func (r *resolver) mount(text string) string {
	mount := strings.TrimSuffix("/"+strings.Trim(text, "/"), "/")
	if !validMount.MatchString(mount) || strings.HasPrefix(mount+"/", "/v2/") {
		r.problem("mount", "use a path such as /azure, of letters, digits, dots, dashes and underscores, and not /v2")
	}
	return mount
}

func (r *resolver) window(text string) *time.Duration {
	if text == "" {
		return nil
	}
	window, err := time.ParseDuration(text)
	if err != nil || window < 0 {
		r.problem("retry.window", "not a duration; write it with a unit, such as 30s or 2m")
	}
	if window > 5*time.Minute {
		r.problem("retry.window", "must be at most 5m; platforms hang up after about 60s")
	}
	return &window
}

// read reads a file that the broker file names; a relative name starts at the broker file's folder.
func (r *resolver) read(key, name string) []byte {
	if err := textfile.CheckName(name); err != nil {
		r.problem(key, "%v", err)
		return nil
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(r.path), name)
	}
	data, err := r.inputs.Read(name)
	if err != nil {
		r.problem(key, "%v", err)
	}
	r.content = append(append(r.content, 0), data...)
	return data
}
