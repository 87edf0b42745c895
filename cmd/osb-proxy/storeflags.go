package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"osb-proxy/internal/admin"
	"osb-proxy/internal/store"
	"osb-proxy/internal/textfile"
)

// storeFlags says where the records are.
type storeFlags struct {
	store.Options
	postgresURLFile string
	postgresService string
	allowEmbedded   bool
}

func (f *storeFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.DataDir, "data-dir", "./data", "`folder` of the embedded store, the fingerprint key, the journal and the control socket")
	flags.StringVar(&f.PostgresURL, "postgres-url", "", "keep records in PostgreSQL at this `URL`, so that replicas can share them")
	flags.StringVar(&f.postgresURLFile, "postgres-url-file", "", "`file` that holds the PostgreSQL URL")
	flags.StringVar(&f.postgresService, "postgres-service", "", "on Cloud Foundry, the `name` of the PostgreSQL service, if several are bound")
	flags.BoolVar(&f.allowEmbedded, "allow-embedded-store", false, "on Cloud Foundry, run without PostgreSQL; for a data folder on a volume service")
	flags.StringVar(&f.KeyFile, "key-file", "", "`file` that holds the fingerprint key (default: "+store.KeyFileName+" in the data folder)")
	_ = cobra.MarkFlagDirname(flags, "data-dir")
}

func (f *storeFlags) options() (store.Options, error) {
	o := f.Options
	if o.KeyFile == "" { // Not a flag, so that it cannot show in a process list.
		o.Key = os.Getenv("OSB_PROXY_KEY")
	}
	url, err := f.postgresURL()
	if err != nil {
		return o, err
	}
	o.PostgresURL = url
	onCloudFoundry := os.Getenv("VCAP_APPLICATION") != ""
	if url == "" && onCloudFoundry && !f.allowEmbedded {
		return o, errors.New("on Cloud Foundry the disk is wiped at every restart, and the records with it: bind a PostgreSQL service " +
			"or set OSB_PROXY_POSTGRES_URL; if the data folder is on a volume service, set OSB_PROXY_ALLOW_EMBEDDED_STORE=true")
	}
	return o, nil
}

// postgresURL returns "" for the embedded store.
func (f *storeFlags) postgresURL() (string, error) {
	switch {
	case f.PostgresURL != "" && f.postgresURLFile != "":
		return "", errors.New("--postgres-url-file: give either it or --postgres-url")
	case f.PostgresURL != "":
		return f.PostgresURL, nil
	case f.postgresURLFile != "":
		return readSetting("--postgres-url-file", f.postgresURLFile)
	}
	services := os.Getenv("VCAP_SERVICES")
	if path := os.Getenv("VCAP_SERVICES_FILE_PATH"); path != "" {
		var err error
		services, err = readSetting("VCAP_SERVICES_FILE_PATH", path)
		if err != nil {
			return "", err
		}
	}
	return store.BoundPostgres(services, f.postgresService)
}

// readSetting returns the text of the file that a flag or variable names.
func readSetting(source, path string) (string, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", source, err)
	}
	text := strings.TrimSpace(string(data))
	if text == "" {
		return "", fmt.Errorf("%s: the file is empty", source)
	}
	return text, nil
}

// use runs a command on records that already exist.
func (f *storeFlags) use(ctx context.Context, run func(admin.Records, admin.Info) error) error {
	o, err := f.options()
	if err != nil {
		return err
	}
	if !admin.Exists(ctx, o) {
		return fmt.Errorf("there is no store in %s: pass the --data-dir or --postgres-url that the proxy runs with", o.Where())
	}
	return withRecords(ctx, o, run)
}

func withRecords(ctx context.Context, o store.Options, run func(admin.Records, admin.Info) error) error {
	records, err := admin.Connect(ctx, o)
	if err != nil {
		return err
	}
	about, err := records.Call(ctx, admin.Request{})
	if err == nil {
		err = run(records, about.Info)
	}
	return errors.Join(err, records.Close())
}

// inBatches makes one call for each batch of items, and returns a result for each item.
func inBatches[T any](ctx context.Context, records admin.Records, items []T, request func([]T) admin.Request) ([]admin.Result, error) {
	bar := newProgress("writing", int64(max(len(items), 1)), len(items) > admin.Batch)
	defer func() { _ = bar.Finish() }()
	results := make([]admin.Result, 0, len(items))
	for batch := range slices.Chunk(items, admin.Batch) {
		response, err := records.Call(ctx, request(batch))
		if err != nil {
			return nil, fmt.Errorf("stopped after %d of %d: %w; it is safe to run the command again", len(results), len(items), err)
		}
		results = append(results, response.Results...)
		_ = bar.Add(len(batch))
	}
	return results, nil
}
