package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"osb-proxy/internal/admin"
)

// listeners holds nil for each one that is not in use.
type listeners struct {
	osb, osbTLS, status, webhook, control net.Listener
}

func (l *listeners) all() []net.Listener {
	return []net.Listener{l.osb, l.osbTLS, l.status, l.webhook, l.control}
}

func (l *listeners) closeListeners() {
	for _, listener := range l.all() {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

// listen opens the network listeners.
func (s *server) listen(ctx context.Context) (err error) {
	osbTLS := func() *tls.Config { return s.loaded.Load().tls }
	s.osb, err = listenAt(ctx, "--listen", s.Listen)
	if err != nil {
		return err
	}
	if s.TLSListen != "" {
		listener, err := listenAt(ctx, "--tls-listen", s.TLSListen)
		if err != nil {
			return err
		}
		s.osbTLS = secure(listener, osbTLS)
	} else if s.TLS != (TLSFiles{}) {
		s.osb = secure(s.osb, osbTLS)
	}
	if s.WebhookListen != "" {
		listener, err := listenAt(ctx, "--webhook-listen", s.WebhookListen)
		if err != nil {
			return err
		}
		s.webhook = secure(listener, func() *tls.Config { return s.loaded.Load().webhookTLS })
	}
	s.status, err = listenAt(ctx, "--metrics-listen", s.MetricsListen)
	return err
}

func listenAt(ctx context.Context, flag, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("the address %s is already in use: stop what listens there, or choose another with %s", address, flag)
	case err != nil:
		return nil, fmt.Errorf("cannot listen: %w; give %s as host:port, such as 127.0.0.1:8080", err, flag)
	}
	return listener, nil
}

func (s *server) listenForControl(ctx context.Context) error {
	if s.NoSocket {
		return nil
	}
	err := os.MkdirAll(s.Store.DataDir, 0o700)
	if err == nil {
		s.control, err = admin.Listen(ctx, s.Store.DataDir)
	}
	if err != nil && !errors.Is(err, admin.ErrTaken) { // Replicas may share a folder; any of them will do.
		return fmt.Errorf("cannot create the control socket: %w; fix the data folder's permissions or choose another with --data-dir", err)
	}
	return nil
}
