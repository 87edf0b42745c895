package main

import (
	"bytes"
	"cmp"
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

func (f *loginFlags) download(ctx context.Context, from *config.Broker) (*schema.Catalog, error) {
	b := *from
	var err error
	if secretFile := cmp.Or(f.tokenFile, f.passwordFile); !b.SignsIn() && f.username+secretFile != "" {
		secret := []byte(os.Getenv("OSB_PROXY_PASSWORD"))
		if secretFile != "" {
			secret, err = textfile.Read(secretFile)
		}
		if (f.username == "") == (f.tokenFile == "") {
			err = errors.New("give either --username with a password, or --token-file")
		}
		b.Login = &config.Secret{Username: f.username, Value: strings.TrimRight(string(secret), "\r\n")}
	}
	if err == nil && f.caFile != "" {
		b.CAs, err = textfile.Read(f.caFile)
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
	// observes is true if load found the broker in observe mode.
	observes bool
}

func (f *catalogFlags) register(flags *pflag.FlagSet) {
	f.loginFlags.register(flags)
	flags.StringVar(&f.configPath, "config", "", "broker file or folder at this `path`: apply its rules and, if no catalog is given, ask its broker")
	flags.StringVar(&f.broker, "broker", "", "`name` of the broker in --config, if there are several")
}

// load reads a catalog from a file, "-", a broker's URL or, if source is empty, the configured broker.
func (f *catalogFlags) load(ctx context.Context, source string) (read *schema.Catalog, policy *filter.Policy, err error) {
	var b *config.Broker
	if policy = new(filter.DefaultPolicy()); f.configPath != "" {
		if b, err = f.configured(); err != nil {
			return nil, nil, err
		}
		policy, f.observes = &b.Policy, b.Observe
	}
	switch {
	case strings.Contains(source, "://"):
		if b, err = config.ForURL(strings.TrimSuffix(strings.TrimRight(source, "/"), "/v2/catalog")); err != nil {
			return nil, nil, err
		}
	case source != "":
		err = readInput(source, func(r io.Reader) error {
			data, err := io.ReadAll(io.LimitReader(r, schema.MaxCatalogBytes+1))
			switch {
			case err != nil:
			case len(data) > schema.MaxCatalogBytes:
				err = errors.New("the catalog is larger than 64 MiB")
			case len(bytes.TrimSpace(data)) == 0:
				err = errors.New("the input is empty; expected the answer to GET /v2/catalog")
			default:
				read, err = schema.Parse(data)
			}
			return err
		})
		return read, policy, err
	case b == nil:
		return nil, nil, errors.New("no catalog is given: name a file or a broker's URL, or pass --config")
	}
	if read, err = f.download(ctx, b); wantsLogin(err) {
		err = fmt.Errorf("%w; pass --username and --password-file, or --token-file", err)
	}
	return read, policy, err
}

func (f *catalogFlags) configured() (*config.Broker, error) {
	brokers, err := new(config.Inputs).Load(f.configPath)
	if err != nil {
		return nil, err
	}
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
