package broker

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/proxy"

	"osb-proxy/internal/config"
)

// connectTimeout bounds setting up a connection, tunnel and TLS included.
const connectTimeout = 5 * time.Second

var defaultPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

func address(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

// dialer connects to one broker, through the proxy that HTTPS_PROXY or HTTP_PROXY names for it.
type dialer struct {
	broker *url.URL
	// tls is nil for plain HTTP.
	tls *tls.Config
	// proxy is nil for a direct connection.
	proxy      *url.URL
	proxyLogin string
}

func newDialer(b *config.Broker) *dialer {
	d := &dialer{broker: b.URL}
	if b.URL.Scheme == "https" {
		d.tls = b.TLSConfig()
		d.tls.ServerName = b.URL.Hostname()
		d.tls.NextProtos = []string{"http/1.1"}
		d.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	}
	d.proxy, _ = http.ProxyFromEnvironment(&http.Request{URL: b.URL}) // It fails only inside a CGI program.
	if d.proxy != nil && d.proxy.User != nil {
		password, _ := d.proxy.User.Password()
		d.proxyLogin = basic(d.proxy.User.Username(), password)
	}
	return d
}

func (d *dialer) usesSOCKS() bool { return d.proxy.Scheme == "socks5" || d.proxy.Scheme == "socks5h" }

// relays reports whether requests go to an HTTP proxy as they are, rather than through a tunnel.
func (d *dialer) relays() bool { return d.proxy != nil && d.tls == nil && !d.usesSOCKS() }

func (d *dialer) dial(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address(cmp.Or(d.proxy, d.broker)))
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket}
	c.socket, _ = socket.(*net.TCPConn)
	stop := context.AfterFunc(ctx, c.abort)
	err = d.setUp(ctx, c)
	if !stop() {
		err = &Failure{Cause: "no connection was set up in time"}
	}
	if err != nil {
		c.abort()
		return nil, err
	}
	return c, nil
}

func (d *dialer) setUp(ctx context.Context, c *conn) (err error) {
	c.raw, err = c.socket.SyscallConn()
	if err != nil {
		return err
	}
	if d.proxy != nil {
		if err := d.passProxy(c); err != nil {
			return err
		}
	}
	if d.tls == nil {
		return nil
	}
	secured := tls.Client(c.Conn, d.tls)
	c.Conn = secured
	return secured.HandshakeContext(ctx)
}

// Dial hands an open connection to the SOCKS client.
func (c *conn) Dial(string, string) (net.Conn, error) { return c.Conn, nil }

func (d *dialer) passProxy(c *conn) error {
	if d.usesSOCKS() {
		socks, err := proxy.FromURL(d.proxy, c)
		if err == nil {
			_, err = socks.Dial("tcp", address(d.broker))
		}
		return err
	}
	if d.proxy.Scheme == "https" {
		c.Conn = tls.Client(c.Conn, &tls.Config{ServerName: d.proxy.Hostname(), MinVersion: tls.VersionTLS12})
	}
	if d.relays() {
		return nil
	}
	connect := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address(d.broker)}, Host: address(d.broker), Header: http.Header{}}
	if d.proxyLogin != "" {
		connect.Header.Set("Proxy-Authorization", d.proxyLogin)
	}
	if err := connect.Write(c); err != nil {
		return err
	}
	// Nothing follows the answer until we speak again, so the buffer can go.
	answer, err := http.ReadResponse(bufio.NewReader(c), connect)
	if err == nil && answer.StatusCode != http.StatusOK {
		return &Failure{Cause: fmt.Sprintf("the HTTPS proxy answered %d", answer.StatusCode)}
	}
	return err
}
