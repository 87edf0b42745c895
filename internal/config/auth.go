package config

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"unicode"

	"golang.org/x/oauth2/clientcredentials"
)

// Secret is a password or, if there is no user name, a bearer token.
type Secret struct{ Username, Value string }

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
	switch {
	case auth.Broker.OAuth2 == nil:
		b.Login = new(r.credential("auth.broker", auth.Broker.Credential))
	case auth.Broker.Credential != Credential{}:
		r.problem("auth.broker.oauth2", "cannot be combined with a user name, password or token")
	default:
		b.OAuth2 = r.oauth2(auth.Broker.OAuth2)
	}
	if len(auth.Clients) == 0 {
		r.problem("auth.clients", "is required with auth.broker; otherwise anyone who reaches the proxy acts with the broker's credentials")
	}
}

func (r *resolver) oauth2(o *OAuth2) *clientcredentials.Config {
	const key = "auth.broker.oauth2"
	r.require(key+".token_url", o.TokenURL)
	r.require(key+".client_id", o.ClientID)
	u, err := url.Parse(o.TokenURL)
	if err != nil || !isHTTP(u) || u.User != nil {
		r.problem(key+".token_url", "not an http or https URL without credentials")
	}
	return &clientcredentials.Config{
		TokenURL:     o.TokenURL,
		ClientID:     o.ClientID,
		ClientSecret: r.secret(key+".client_secret", o.ClientSecretFile, o.ClientSecretEnv),
		Scopes:       o.Scopes,
	}
}

func (r *resolver) credential(key string, c Credential) Secret {
	hasToken := c.TokenFile != "" || c.TokenEnv != ""
	hasBasic := c.Username != "" || c.PasswordFile != "" || c.PasswordEnv != ""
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
		r.problem(key+"_file", "give either this or %s_env", strings.TrimPrefix(key, parentOf(key)+"."))
		return ""
	case file != "":
		key += "_file"
		value = string(r.read(key, file))
	default:
		key += "_env"
		value = os.Getenv(variable)
	}
	value = strings.TrimRight(value, "\r\n")
	if value == "" {
		r.problem(key, "the secret is empty or not set")
	}
	if strings.ContainsFunc(value, unicode.IsControl) {
		r.problem(key, "the secret must be one line of text")
	}
	return value
}
