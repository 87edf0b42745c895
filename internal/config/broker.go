package config

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/oauth2/clientcredentials"

	"osb-proxy/internal/filter"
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
	// Pin, if set, is the SHA-256 of the only certificate that the broker may show.
	Pin                []byte
	InsecureSkipVerify bool

	// Digest changes whenever the file or anything that it names does.
	Digest [sha256.Size]byte
	source *document
}

// Secret is a password or, if there is no user name, a bearer token.
type Secret struct{ Username, Value string }

// SignsIn reports whether the proxy has its own credentials for the broker.
func (b *Broker) SignsIn() bool { return b.Login != nil || b.OAuth2 != nil }

// Problem places a message at a key of the broker's file.
func (b *Broker) Problem(key, message string) Problem {
	if b.source.path == "" {
		return Problem{File: cmp.Or(flagOf[key], flagOf["url"]), Message: message}
	}
	return Problem{b.source.path, b.source.line(key), key + ": " + message}
}

// parseURL never quotes the URL, which may hold a password.
func parseURL(address string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(strings.TrimSpace(address), "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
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
	case strings.HasSuffix(u.Path, "/v2/catalog"):
		return nil, errors.New("give the broker's base URL, without /v2/catalog")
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
	*document
	inputs  *Inputs
	content []byte // Everything that the broker was made from.
}

func (r *resolver) broker(f File) *Broker {
	b := &Broker{
		Name: f.Name, Mount: strings.TrimSuffix("/"+strings.Trim(f.Mount, "/"), "/"), Profile: f.Profile,
		Observe: f.Mode == "observe", Policy: r.policy(f), RetryWindow: f.Retry.Window, ReplayCreates: f.Retry.ReplayCreates,
		RegisteredAs: cmp.Or(f.RegisteredAs, f.Name), source: r.document,
	}
	err := CheckName(f.Name)
	if err != nil {
		r.problem("name", "%v", err)
	}
	if b.URL, err = parseURL(f.URL); err != nil {
		r.problem("url", "%v", err)
	}
	if !validMount.MatchString(b.Mount) || strings.HasPrefix(b.Mount+"/", "/v2/") {
		r.problem("mount", "use a path such as /azure, of letters, digits, dots, dashes and underscores, and not /v2")
	}
	if f.RegisteredAs != "" && !validRegistration.MatchString(f.RegisteredAs) {
		r.problem("registered_as", "write NAME for a ClusterServiceBroker, or NAMESPACE/NAME for a ServiceBroker, in lower case")
	}
	const maxWindow = 5 * time.Minute
	if f.Retry.Window != nil && *f.Retry.Window > maxWindow {
		r.problem("retry.window", "must be at most 5m; platforms hang up after about 60s")
	}
	r.auth(b, f.Auth)
	r.tls(b, f.TLS)
	b.Digest = sha256.Sum256(r.content)
	return b
}

func (r *resolver) policy(f File) filter.Policy {
	policy := filter.Policy{
		FillPlan: f.FillPlanID, OnChanged: filter.Action(f.Parameters.OnChanged), OnUnverified: filter.Action(f.Parameters.OnUnverified),
	}
	for i, rule := range f.Parameters.Rules {
		key := RuleKey(i)
		for _, glob := range [][2]string{{".service", rule.Service}, {".plan", rule.Plan}} {
			if _, err := path.Match(glob[1], ""); err != nil {
				r.problem(key+glob[0], "%q is not a valid glob", glob[1])
			}
		}
		policy.Rules = append(policy.Rules, filter.Rule{
			Service: rule.Service, Plan: rule.Plan, OnChanged: filter.Action(rule.OnChanged),
			ProvisionOnly: r.paths(key+".provision_only", rule.ProvisionOnly), Keep: r.paths(key+".keep", rule.Keep),
		})
	}
	return policy
}

// RuleKey is the key of the i-th rule.
func RuleKey(i int) string { return fmt.Sprintf("parameters.rules[%d]", i) }

func (r *resolver) paths(key string, texts []string) []filter.Path {
	var paths []filter.Path
	for i, text := range texts {
		if parsed, err := filter.ParsePath(text); err != nil {
			r.problem(fmt.Sprintf("%s[%d]", key, i), "%q: %v", text, err)
		} else {
			paths = append(paths, parsed)
		}
	}
	return paths
}

func (r *resolver) auth(b *Broker, auth Auth) {
	for i, client := range auth.Clients {
		b.Clients = append(b.Clients, r.credential(fmt.Sprintf("auth.clients[%d]", i), client))
	}
	if auth.Broker == nil {
		if len(auth.Clients) == 0 && r.lines["auth.clients"] != 0 {
			r.problem("auth.clients", "lists nobody; add a client, or remove the key to let the broker judge every caller")
		}
		return
	}
	switch oauth := auth.Broker.OAuth2; {
	case oauth == nil:
		b.Login = new(r.credential("auth.broker", auth.Broker.Credential))
	case auth.Broker.Credential != Credential{}:
		r.problem("auth.broker.oauth2", "cannot be combined with a user name, password or token")
	default:
		if u, err := url.Parse(oauth.TokenURL); err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https" {
			r.problem("auth.broker.oauth2.token_url", "not an http or https URL without credentials")
		}
		b.OAuth2 = &clientcredentials.Config{
			TokenURL: oauth.TokenURL, ClientID: oauth.ClientID, Scopes: oauth.Scopes,
			ClientSecret: r.secret("auth.broker.oauth2.client_secret", oauth.ClientSecretFile, oauth.ClientSecretEnv),
		}
	}
	if len(auth.Clients) == 0 {
		r.problem("auth.clients", "is required with auth.broker; otherwise anyone who reaches the proxy acts with the broker's credentials")
	}
}

func (r *resolver) credential(key string, c Credential) Secret {
	hasToken, hasBasic := c.TokenFile+c.TokenEnv != "", c.Username+c.PasswordFile+c.PasswordEnv != ""
	switch {
	case hasToken && !hasBasic:
		return Secret{Value: r.secret(key+".token", c.TokenFile, c.TokenEnv)}
	case hasToken || c.Username == "":
		r.problem(key, "give either username and password_file, or token_file")
		return Secret{}
	case strings.Contains(c.Username, ":"):
		r.problem(key+".username", "basic auth does not allow a colon")
	}
	return Secret{c.Username, r.secret(key+".password", c.PasswordFile, c.PasswordEnv)}
}

// secret reads the value that the key's _file or _env form names.
func (r *resolver) secret(key, file, variable string) string {
	var value string
	switch {
	case (file == "") == (variable == ""):
		r.problem(key+"_file", "give either this or %s_env", key[strings.LastIndex(key, ".")+1:])
		return ""
	case file != "":
		key += "_file"
		value = string(r.read(key, file))
	default:
		key += "_env"
		value = os.Getenv(variable)
	}
	switch value = strings.TrimRight(value, "\r\n"); {
	case value == "":
		r.problem(key, "the secret is empty or not set")
	case strings.ContainsFunc(value, unicode.IsControl):
		r.problem(key, "the secret must be one line of text")
	}
	return value
}

// read reads a file that the broker file names; a relative name starts at the broker file's folder.
func (r *resolver) read(key, name string) []byte {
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
