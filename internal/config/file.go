// Package config reads broker files: strictly, and reporting every problem at once with its line.
package config

import (
	"osb-proxy/internal/filter"
	"osb-proxy/internal/profile"
)

// File is one broker file as it is written. The required and doc tags are for the JSON Schema.
type File struct {
	Name         string     `yaml:"name" required:"true" doc:"Names the broker in records, logs and metrics. Changing it orphans the records."`
	URL          string     `yaml:"url" required:"true" doc:"The broker's base URL, without /v2."`
	Mount        string     `yaml:"mount" doc:"The path under which the proxy serves this broker."`
	RegisteredAs string     `yaml:"registered_as" doc:"The broker's registration with Service Catalog: NAME, or NAMESPACE/NAME. Default: the broker's name."`
	Profile      string     `yaml:"profile" doc:"What may be assumed of the broker. auto recognises the brokers that have a profile."`
	Mode         string     `yaml:"mode" doc:"observe decides and reports, but edits, refuses and retries nothing."`
	FillPlanID   bool       `yaml:"fill_plan_id" doc:"Add the current plan to updates that name none."`
	Parameters   Parameters `yaml:"parameters" doc:"What happens to provision-only parameters."`
	Retry        Retry      `yaml:"retry" doc:"How transient failures are ridden out."`
	Auth         Auth       `yaml:"auth" doc:"Credentials. Without it, the caller's Authorization header passes through."`
	TLS          TLS        `yaml:"tls" doc:"TLS toward the broker."`
}

// Parameters is the policy for provision-only parameters.
type Parameters struct {
	OnChanged    string `yaml:"on_changed" doc:"For a provision-only value that has changed. strip drops the change."`
	OnUnverified string `yaml:"on_unverified" doc:"For a provision-only value whose earlier value is unknown."`
	Rules        []Rule `yaml:"rules" doc:"Additions to, and exceptions from, what the catalog's schemas say."`
}

// Rule applies to the plans that it matches.
type Rule struct {
	Service       string   `yaml:"service" doc:"Service name or id, with globs. Default: all."`
	Plan          string   `yaml:"plan" doc:"Plan name or id, with globs. Default: all."`
	ProvisionOnly []string `yaml:"provision_only" doc:"Paths that no update may carry, such as region, data.edition or disks[].type."`
	Keep          []string `yaml:"keep" doc:"Paths that are always forwarded, with globs."`
	OnChanged     string   `yaml:"on_changed" doc:"Overrides parameters.on_changed for this rule's provision_only paths, or for the whole plan if it lists none."`
}

// Retry bounds the retries.
type Retry struct {
	Window        string `yaml:"window" doc:"How long new tries may start. 0s turns retries off. Default: it follows the caller."`
	ReplayCreates bool   `yaml:"replay_creates" doc:"Resend a provision or bind that may have landed. Only for brokers that de-duplicate them."`
}

// Auth says who may call, and how the proxy signs in to the broker.
type Auth struct {
	Clients []Credential      `yaml:"clients" doc:"Who may call. List several to rotate. Required with auth.broker."`
	Broker  *BrokerCredential `yaml:"broker" doc:"Replaces the caller's Authorization header."`
}

// Credential is a user name and password, or a bearer token.
type Credential struct {
	Username     string `yaml:"username" doc:"Basic auth user name."`
	PasswordFile string `yaml:"password_file" doc:"File that holds the password."`
	PasswordEnv  string `yaml:"password_env" doc:"Environment variable that holds the password."`
	TokenFile    string `yaml:"token_file" doc:"File that holds a bearer token."`
	TokenEnv     string `yaml:"token_env" doc:"Environment variable that holds a bearer token."`
}

// BrokerCredential is a Credential, or OAuth2 client credentials.
type BrokerCredential struct {
	Credential `yaml:",inline"`
	OAuth2     *OAuth2 `yaml:"oauth2" doc:"Get bearer tokens with the client credentials grant."`
}

// OAuth2 is the client credentials grant.
type OAuth2 struct {
	TokenURL         string   `yaml:"token_url" required:"true" doc:"The token endpoint."`
	ClientID         string   `yaml:"client_id" required:"true" doc:"The client id."`
	ClientSecretFile string   `yaml:"client_secret_file" doc:"File that holds the client secret."`
	ClientSecretEnv  string   `yaml:"client_secret_env" doc:"Environment variable that holds the client secret."`
	Scopes           []string `yaml:"scopes" doc:"Scopes to ask for."`
}

// TLS says how the broker is recognised, and names PEM files.
type TLS struct {
	CAFile             string `yaml:"ca_file" doc:"Authorities to trust for this broker, in place of the system's."`
	PinSHA256          string `yaml:"pin_sha256" doc:"Trust only the certificate with this SHA-256 fingerprint, whatever its issuer, names and dates."`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" doc:"Trust any certificate, so that anyone on the way can read the broker's credentials."`
	CertFile           string `yaml:"cert_file" doc:"Client certificate."`
	KeyFile            string `yaml:"key_file" doc:"The client certificate's key."`
}

// Defaults returns the values of the keys that a file leaves out.
func Defaults() File {
	policy := filter.DefaultPolicy()
	return File{
		Mount: "/", Profile: profile.Auto, Mode: "enforce", FillPlanID: policy.FillPlan,
		Parameters: Parameters{OnChanged: string(policy.OnChanged), OnUnverified: string(policy.OnUnverified)},
	}
}

// choices lists the values of each key that has a fixed set.
var choices = map[string][]string{
	"profile":       profile.Names(),
	"mode":          {"enforce", "observe"},
	"on_changed":    {string(filter.Refuse), string(filter.Strip)},
	"on_unverified": {string(filter.Forward), string(filter.Strip), string(filter.Refuse)},
}
