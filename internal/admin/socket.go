package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"osb-proxy/internal/ledger"
	"osb-proxy/internal/store"
)

const socketName = "control.sock"

// ServeHTTP answers calls on the control socket.
func (s Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request Request
	// The decoder's message could quote a parameter value.
	if err := json.UnmarshalRead(r.Body, &request, json.RejectUnknownMembers(true)); err != nil {
		http.Error(w, "the running proxy does not understand the request; use the same version for both", http.StatusBadRequest)
		return
	}
	response, err := s.Call(r.Context(), request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.MarshalWrite(w, response) // The command notices an answer that is cut short.
}

// viaShortPath calls use with a path to the socket that fits the 104 bytes of a socket address.
func viaShortPath(dir string, use func(path string) error) error {
	const maxPath = 100
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if path := filepath.Join(dir, socketName); len(path) <= maxPath {
		return use(path)
	}
	temp, err := os.MkdirTemp("/tmp", "osb-proxy")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	if err := os.Symlink(dir, filepath.Join(temp, "d")); err != nil {
		return err
	}
	return use(filepath.Join(temp, "d", socketName))
}

func dial(ctx context.Context, dir string) (conn net.Conn, err error) {
	err = viaShortPath(dir, func(path string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
		return err
	})
	return conn, err
}

// answers reports whether a proxy listens on the folder's control socket.
func answers(ctx context.Context, dir string) bool {
	conn, err := dial(ctx, dir)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// ErrTaken reports that another proxy answers on the folder's control socket.
var ErrTaken = errors.New("another osb-proxy has the control socket")

// Listen opens the control socket in dir, for the user that runs the proxy only.
func Listen(ctx context.Context, dir string) (listener net.Listener, err error) {
	if answers(ctx, dir) {
		return nil, ErrTaken
	}
	err = viaShortPath(dir, func(path string) error {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) { // Left by a proxy that was killed.
			return err
		}
		listener, err = new(net.ListenConfig).Listen(ctx, "unix", path)
		if err != nil {
			return err
		}
		return os.Chmod(path, 0o600)
	})
	return listener, err
}

// Connect reaches the records: through the proxy that runs on the data folder, or else directly.
func Connect(ctx context.Context, o store.Options) (Records, error) {
	if o.PostgresURL == "" && answers(ctx, o.DataDir) {
		transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, o.DataDir) }}
		return remote{&http.Client{Transport: transport}}, nil
	}
	s, err := store.Open(ctx, o)
	return Service{Store: s, Ledger: ledger.Offline(s)}, err
}

// Exists reports whether there are records to connect to without creating a store.
func Exists(ctx context.Context, o store.Options) bool {
	return !o.IsNew(ctx) || (o.PostgresURL == "" && answers(ctx, o.DataDir))
}

type remote struct{ client *http.Client }

func (r remote) Close() error {
	r.client.CloseIdleConnections()
	return nil
}

func (r remote) Call(ctx context.Context, request Request) (response Response, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return response, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://proxy/", bytes.NewReader(body))
	if err != nil {
		return response, err
	}
	resp, err := r.client.Do(req)
	if err != nil {
		return response, fmt.Errorf("the running proxy stopped answering; run the command again: %w", err)
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		message, _ := io.ReadAll(resp.Body)
		return response, errors.New(strings.TrimSpace(string(message)))
	}
	err = json.UnmarshalRead(resp.Body, &response)
	return response, err
}
