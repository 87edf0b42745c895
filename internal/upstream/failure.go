package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
)

// Failure is a try that got no answer. Its text is safe to log: it never quotes what the broker sent.
type Failure struct {
	// Sent is true if the request may have reached the broker.
	Sent bool
	// Permanent is true if another try would end the same way.
	Permanent bool
	Cause     string
}

func (f *Failure) Error() string { return f.Cause }

func failure(ctx context.Context, err error, connected bool) *Failure {
	network, isNetwork := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case ctx.Err() != nil:
		return &Failure{Sent: connected, Permanent: true, Cause: "stopped waiting for the broker"}
	case untrusted:
		return &Failure{Permanent: true, Cause: err.Error()}
	case !connected && (notTLS || errors.Is(err, http.ErrSchemeMismatch)):
		return &Failure{Permanent: true, Cause: "the broker does not speak TLS on that port"}
	case isNetwork && network.Op == "remote error" && (!connected || strings.Contains(network.Err.Error(), "certificate")):
		// In TLS 1.3, a client certificate is turned down only after the handshake seems to have ended.
		return &Failure{Permanent: true, Cause: "the broker ended the handshake: " + network.Err.Error()}
	case !connected && isNetwork:
		return &Failure{Cause: network.Error()}
	case !connected:
		return &Failure{Cause: "no connection could be set up"}
	case err.Error() == "http: server closed idle connection": // Not exported. It was closed before the request was written.
		return &Failure{Cause: "the broker had closed the connection"}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return &Failure{Sent: true, Cause: "the connection was dropped after the request was sent"}
	case timeout != nil && timeout.Timeout():
		return &Failure{Sent: true, Cause: "the broker did not answer in time"}
	}
	return &Failure{Sent: true, Cause: "the answer was cut short or not HTTP"}
}
