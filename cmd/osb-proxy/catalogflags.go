package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/config"
	"osb-proxy/internal/explain"
	"osb-proxy/internal/filter"
	"osb-proxy/internal/schema"
	"osb-proxy/internal/textfile"
)

// loginFlags is how a command signs in to a broker whose file has no credentials for it.
type loginFlags struct{ username, passwordFile, tokenFile, caFile, apiVersion string }

func (f *loginFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.username, "username", "", "basic auth user `name` for a live broker; the password is in --password-file or OSB_PROXY_PASSWORD")
	flags.StringVar(&f.passwordFile, "password-file", "", "`file` that holds the password")
	flags.StringVar(&f.tokenFile, "token-file", "", "`file` that holds a bearer token")
	flags.StringVar(&f.caFile, "ca-file", "", "PEM `file` of authorities to trust for a live broker")
	flags.StringVar(&f.apiVersion, "api-version", "2.14", "OSB `version` to ask a live broker for")
}

func (f *loginFlags) hasLogin() bool {
	return f.username != "" || f.passwordFile != "" || f.tokenFile != ""
}

func (f *loginFlags) login() (*config.Secret, error) {
	if (f.username == "") == (f.tokenFile == "") {
		return nil, errors.New("give either --username with a password, or --token-file")
	}
	secret := []byte(os.Getenv("OSB_PROXY_PASSWORD"))
	var err error
	if f.tokenFile != "" {
		secret, err = readFlagFile("--token-file", f.tokenFile)
	} else if f.passwordFile != "" {
		secret, err = readFlagFile("--password-file", f.passwordFile)
	}
	return &config.Secret{Username: f.username, Value: strings.TrimRight(string(secret), "\r\n")}, err
}

func readFlagFile(flag, name string) ([]byte, error) {
	text, err := textfile.Read(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return text, nil
}

func (f *loginFlags) download(ctx context.Context, from *config.Broker) (*schema.Catalog, error) {
	b := *from
	var err error
	if f.hasLogin() && !b.SignsIn() {
		b.Login, err = f.login()
	}
	if err == nil && f.caFile != "" {
		b.CAs, err = readFlagFile("--ca-file", f.caFile)
	}
	if err != nil {
		return nil, err
	}
	return broker.Download(ctx, &b, f.apiVersion)
}

func wantsLogin(err error) bool {
	return errors.Is(err, broker.StatusError(http.StatusUnauthorized)) || errors.Is(err, broker.StatusError(http.StatusForbidden))
}

// catalogFlags is how plans, explain and recover get a catalog and the rules that go with it.
type catalogFlags struct {
	loginFlags
	configPath, broker string
}

func (f *catalogFlags) register(flags *pflag.FlagSet) {
	f.loginFlags.register(flags)
	flags.StringVar(&f.configPath, "config", "", "broker file or folder at this `path`: apply its rules and, if there is no other catalog, ask its broker")
	flags.StringVar(&f.broker, "broker", "", "`name` of the broker in --config, if there are several")
}

// load reads a catalog from a file, "-", a broker's URL or, if source is empty, the configured broker.
func (f *catalogFlags) load(ctx context.Context, source string) (explain.Broker, error) {
	brokers, err := f.configured()
	if err != nil {
		return explain.Broker{}, err
	}
	var configured *config.Broker
	if len(brokers) > 0 {
		configured, err = f.choose(brokers)
		if err != nil {
			return explain.Broker{}, err
		}
	}
	loaded := settingsOf(configured)
	loaded.Catalog, err = f.readCatalog(ctx, source, configured)
	if wantsLogin(err) {
		err = fmt.Errorf("%w; pass --username and --password-file, or --token-file", err)
	}
	if failureKind(err) == broker.Untrusted {
		err = fmt.Errorf("%w; pass the authority that signed it with --ca-file", err)
	}
	return loaded, err
}

var defaultPolicy = filter.DefaultPolicy()

// settingsOf returns the defaults for nil.
func settingsOf(b *config.Broker) explain.Broker {
	if b == nil {
		return explain.Broker{Policy: &defaultPolicy}
	}
	return explain.Broker{Policy: &b.Policy, Profile: b.Profile, Observe: b.Observe}
}

func (f *catalogFlags) readCatalog(ctx context.Context, source string, configured *config.Broker) (read *schema.Catalog, err error) {
	switch {
	case strings.Contains(source, "://"):
		b, err := config.ForURL(strings.TrimSuffix(strings.TrimRight(source, "/"), "/v2/catalog"))
		if err != nil {
			return nil, err
		}
		return f.download(ctx, b)
	case source != "":
		err = readInput(source, func(r io.Reader) error {
			read, err = parseCatalog(r)
			return err
		})
		return read, err
	case configured != nil:
		return f.download(ctx, configured)
	}
	return nil, errors.New("no catalog is given: name a file or a broker's URL, or pass --config")
}

func parseCatalog(r io.Reader) (*schema.Catalog, error) {
	data, err := io.ReadAll(io.LimitReader(r, schema.MaxCatalogBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > schema.MaxCatalogBytes:
		return nil, fmt.Errorf("the catalog is larger than %d MiB", schema.MaxCatalogBytes>>20)
	case len(bytes.TrimSpace(data)) == 0:
		return nil, errors.New("the input is empty; expected the answer to GET /v2/catalog")
	}
	return schema.Parse(data)
}

// configured returns the brokers of --config, if it is given.
func (f *catalogFlags) configured() ([]*config.Broker, error) {
	if f.configPath == "" {
		return nil, nil
	}
	return new(config.Inputs).Load(f.configPath)
}

func (f *catalogFlags) choose(brokers []*config.Broker) (*config.Broker, error) {
	var names []string
	for _, b := range brokers {
		names = append(names, b.Name)
	}
	name, err := chooseBroker(f.broker, names)
	if err != nil {
		return nil, err
	}
	return brokers[slices.Index(names, name)], nil
}

// chooseBroker returns the broker that --broker names, or the only one.
func chooseBroker(wanted string, names []string) (string, error) {
	switch {
	case wanted == "" && len(names) == 1:
		return names[0], nil
	case slices.Contains(names, wanted):
		return wanted, nil
	}
	return "", fmt.Errorf("pass --broker with one of: %s", strings.Join(names, ", "))
}
