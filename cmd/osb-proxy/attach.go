package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"osb-proxy/internal/cluster"
	"osb-proxy/internal/textfile"
)

func newAttach() *cobra.Command {
	var target clusterFlags
	var o cluster.AttachOptions
	var caFile string
	cmd := &cobra.Command{
		Use:   "attach REGISTRATION",
		Short: "Point a broker's registration at the proxy",
		Long: `Point a ClusterServiceBroker (NAME) or a ServiceBroker (NAMESPACE/NAME) at the proxy, in place.
Its classes, plans and instances stay.

It first asks for the catalog through the proxy, with the registration's credentials, and changes
nothing unless every registered plan is there. It finds the proxy by the chart's Service.`,
		Example: `  osb-proxy attach osba -n osb --dry-run
  osb-proxy attach shop/osba -n osb
  osb-proxy attach osba --url https://proxy.example.com/osba --ca-file ca.crt`,
		Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Registration = args[0]
			if caFile != "" && o.URL == "" {
				return usageError(cmd, "--ca-file goes with --url")
			}
			if _, _, err := net.SplitHostPort(o.Via); o.Via != "" && (err != nil || strings.Contains(o.Via, "/")) {
				return usageError(cmd, "give --via as HOST:PORT, such as 127.0.0.1:8443")
			}
			var err error
			o.CA, err = readAuthority(caFile)
			if err != nil {
				return fmt.Errorf("--ca-file: %w", err)
			}
			client, namespace, err := target.connect()
			if err != nil {
				return err
			}
			o.Namespace = namespace
			done, err := client.Attach(cmd.Context(), o)
			if err != nil {
				return err
			}
			return emit(cmd, done, func(p *page) {
				p.line("The proxy answers and reaches the broker. Its catalog has the registration's %s.", count(done.Plans, "plan"))
				printSwitch(p, done)
			})
		},
	}
	flags := cmd.Flags()
	target.register(flags)
	flags.StringVarP(&target.namespace, "namespace", "n", "", "`namespace` in which the chart is installed (default: that of the context)")
	flags.StringVar(&o.URL, "url", "", "the broker's `URL` at a proxy that the chart has not installed")
	flags.StringVar(&caFile, "ca-file", "", "PEM `file` of the authority of that proxy's certificate")
	flags.StringVar(&o.Via, "via", "", "reach the proxy at this `HOST:PORT`, such as that of a kubectl port-forward to its port 8443")
	flags.BoolVar(&o.AllowPlaintext, "allow-plaintext", false, "let the broker's credentials move from https to http")
	flags.BoolVar(&o.DryRun, "dry-run", false, "check, and change nothing")
	return cmd
}

// readAuthority returns nothing for no file.
func readAuthority(file string) ([]byte, error) {
	if file == "" {
		return nil, nil
	}
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	if !x509.NewCertPool().AppendCertsFromPEM(text) {
		return nil, errors.New("it holds no PEM certificate")
	}
	return text, nil
}

func printSwitch(p *page, s cluster.Switch) {
	switch {
	case !s.Changed:
		p.line("%s already points at %s", s.Registration, s.To)
	case s.From == s.To && s.DryRun:
		p.line("%s would keep pointing at %s, with its caBundle and annotation mended", s.Registration, s.To)
	case s.From == s.To:
		p.line("%s keeps pointing at %s, with its caBundle and annotation mended", s.Registration, s.To)
	case s.DryRun:
		p.line("%s would point at %s (now %s)", s.Registration, s.To, s.From)
	default:
		p.line("%s now points at %s (was %s)", s.Registration, s.To, s.From)
	}
}
