package main

import (
	"context"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"osb-proxy/internal/config"
	"osb-proxy/internal/server"
)

func newServe() *cobra.Command {
	o := server.Options{Version: buildVersion()}
	var records storeFlags
	cmd := &cobra.Command{
		Use:   "serve (--broker-url URL | --config PATH)",
		Short: "Run the proxy",
		Long: `Run the proxy in front of one broker with all defaults, or in front of the brokers in a
file or folder. Register its address in place of the broker's.

It logs JSON on standard error, reloads on SIGHUP and when a file changes, and drains on SIGTERM.`,
		Example: `  osb-proxy serve --broker-url https://osba.osba.svc
  osb-proxy serve --config /etc/osb-proxy/brokers --listen :8080 --data-dir /var/lib/osb-proxy
  osb-proxy serve --config brokers/ --postgres-url-file /secrets/url --key-file /secrets/key`,
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if (o.BrokerURL == "") == (o.ConfigPath == "") {
				return usageError(cmd, "give either --broker-url or --config")
			}
			if o.ConfigPath != "" && o.BrokerFlags != (config.Flags{}) {
				return usageError(cmd, "--on-unverified and the --broker-* flags go with --broker-url; with --config, set parameters.on_unverified and tls in the broker file")
			}
			if port := os.Getenv("PORT"); port != "" && !cmd.Flags().Changed("listen") {
				o.Listen = ":" + port
			}
			o.Store, err = records.options()
			if err != nil {
				return err
			}
			o.NoSocket = o.Store.PostgresURL != "" && !cmd.Flags().Changed("data-dir")
			return serve(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.BrokerURL, "broker-url", "", "serve the one broker at this `URL`, under the name \"default\"")
	flags.StringVar(&o.BrokerFlags.OnUnverified, "on-unverified", "",
		"`action` for a provision-only value whose earlier value is unknown: forward, strip or refuse (default "+config.Defaults().Parameters.OnUnverified+")")
	flags.StringVar(&o.BrokerFlags.CAFile, "broker-ca-file", "", "trust the authorities in this PEM `file` for the broker, in place of the system's")
	flags.StringVar(&o.BrokerFlags.PinSHA256, "broker-pin-sha256", "", "trust only the broker certificate with this SHA-256 `fingerprint`")
	flags.BoolVar(&o.BrokerFlags.InsecureSkipVerify, "broker-insecure-skip-verify", false, "trust any certificate that the broker shows")
	flags.StringVar(&o.ConfigPath, "config", "", "serve the brokers in the file or folder at this `path`")
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:8080", "`address` for OSB traffic; :$PORT if PORT is set")
	flags.StringVar(&o.MetricsListen, "metrics-listen", "127.0.0.1:8081", "`address` for /metrics, /healthz and /readyz")
	flags.StringVar(&o.TLS.Cert, "tls-cert-file", "", "serve OSB traffic over TLS with the certificate in this PEM `file`")
	flags.StringVar(&o.TLS.Key, "tls-key-file", "", "PEM `file` of the certificate's key")
	flags.StringVar(&o.TLS.ClientCA, "tls-client-ca-file", "", "require client certificates from the authorities in this PEM `file`")
	flags.StringVar(&o.TLSListen, "tls-listen", "", "serve TLS at this `address`, and plain HTTP at --listen")
	flags.StringVar(&o.Cluster.Kubeconfig, "kubeconfig", "", "work with Service Catalog in the cluster that this kubeconfig `file` names")
	flags.BoolVar(&o.Cluster.InCluster, "in-cluster", false, "work with Service Catalog in this pod's cluster")
	flags.StringVar(&o.WebhookListen, "webhook-listen", "", "serve the admission webhook at this `address`")
	flags.StringVar(&o.WebhookTLS.Cert, "webhook-cert-file", "", "PEM `file` of the webhook's certificate")
	flags.StringVar(&o.WebhookTLS.Key, "webhook-key-file", "", "PEM `file` of that certificate's key")
	flags.DurationVar(&o.DrainDelay, "drain-delay", 0, "after SIGTERM, fail /readyz but keep taking requests for this long")
	flags.DurationVar(&o.DrainTimeout, "drain-timeout", time.Minute, "then give requests under way this long to finish")
	records.register(flags)
	return cmd
}

func serve(ctx context.Context, o server.Options) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // Losing the log's reader is no reason to drop requests.
	o.Reload = reload
	o.Log = server.NewLog(os.Stderr)
	defer func() { _ = o.Log.Sync() }()
	log.SetOutput(io.Discard) // net/http would quote stray bytes from a broker there.

	// The live heap is a few megabytes, so the collector would run hundreds of times a second under
	// load. These bytes are never touched and cost no memory; unlike a higher GOGC, they do not
	// multiply the heap when it is large.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)
	return server.Run(ctx, o)
}
