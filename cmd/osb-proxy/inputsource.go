package main

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/spf13/pflag"

	"osb-proxy/internal/cluster"
	"osb-proxy/internal/config"
	"osb-proxy/internal/explain"
	"osb-proxy/internal/servicecatalog"
)

// sourceFlags is where explain and recover learn about instances and their brokers.
type sourceFlags struct {
	catalogFlags
	cluster     clusterFlags
	catalog     string
	readSecrets bool
}

func (f *sourceFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.catalog, "catalog", "", "the `catalog`, a file or a broker's URL (default: the cluster's plans)")
	flags.BoolVar(&f.readSecrets, "read-secrets", false, "also read the Secrets in parametersFrom from the cluster, to tell whether their values have changed")
	f.catalogFlags.register(flags)
	f.cluster.register(flags)
	f.cluster.registerNamespace(flags)
}

func (f *sourceFlags) hasCatalog() bool { return f.catalog != "" || f.configPath != "" }

// source is what the flags have opened.
type source struct {
	// cluster is nil if only files are read. namespace is empty for all.
	cluster     *cluster.Reader
	namespace   string
	readSecrets bool
	secrets     servicecatalog.Secrets
	// fallback is for an instance whose registration is that of none of the brokers.
	fallback explain.Broker
	brokers  []*config.Broker
	now      time.Time
}

func (f *sourceFlags) open(ctx context.Context, useCluster bool) (*source, error) {
	s := &source{secrets: servicecatalog.Secrets{}, fallback: settingsOf(nil), now: time.Now()}
	if useCluster || f.readSecrets {
		client, namespace, err := f.cluster.connect()
		if err != nil {
			return nil, err
		}
		s.cluster = client.Reader()
		s.namespace = namespace
		s.readSecrets = f.readSecrets
	}
	var err error
	if f.catalog != "" || (f.configPath != "" && !useCluster) {
		s.fallback, err = f.load(ctx, f.catalog)
		return s, err
	}
	s.brokers, err = f.configured()
	if err == nil && (len(s.brokers) == 1 || f.broker != "") {
		var chosen *config.Broker
		chosen, err = f.choose(s.brokers)
		s.fallback = settingsOf(chosen)
	}
	return s, err
}

// facts gathers what is known besides the instance. Its catalog is nil if there is none to be had.
func (s *source) facts(ctx context.Context, instance *servicecatalog.Instance) (servicecatalog.Facts, error) {
	facts := servicecatalog.Facts{Broker: s.fallback, Secrets: s.secrets, Now: s.now}
	if s.readSecrets {
		if err := s.cluster.AddSecrets(ctx, s.secrets, instance); err != nil {
			return facts, err
		}
		facts.MissingSecret = s.secrets.Missing(instance)
	}
	if s.cluster == nil || s.fallback.Catalog != nil {
		return facts, nil
	}
	offering, err := s.cluster.Offering(ctx, instance)
	if offering == nil {
		return facts, err
	}
	facts.Registration = offering.Class.Registration()
	facts.Attached = s.cluster.IsAttached(ctx, facts.Registration)
	for _, b := range s.brokers {
		if b.RegisteredAs == facts.Registration {
			facts.Broker = settingsOf(b)
		}
	}
	facts.Broker.Catalog = offering.Catalog
	return facts, nil
}

// readFile visits the instances of a file or folder. Those with parametersFrom come last, since
// their Secrets may follow them.
func (s *source) readFile(name string, reader *servicecatalog.Reader, visit func(*servicecatalog.Instance) error) error {
	var later [][]byte // As JSON, an instance takes half the memory.
	reader.Secrets = s.secrets
	reader.Instance = func(instance *servicecatalog.Instance) error {
		if len(instance.Spec.ParametersFrom) == 0 {
			return visit(instance)
		}
		text, err := json.Marshal(instance, json.OmitZeroStructFields(true))
		later = append(later, text)
		return err
	}
	if err := readObjects(name, reader); err != nil {
		return err
	}
	for i, text := range later {
		later[i] = nil
		instance := new(servicecatalog.Instance)
		if err := json.Unmarshal(text, instance); err != nil {
			return err
		}
		if err := visit(instance); err != nil {
			return inputError(name, err)
		}
	}
	return nil
}
