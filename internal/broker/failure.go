package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"

	"osb-proxy/internal/budget"
)

// FailureKind says why a try got no answer.
type FailureKind uint8

// The kinds of failure.
const (
	// Network is a connection that could not be made, or that broke.
	Network FailureKind = iota
	// Untrusted is a certificate of the broker's that does not verify.
	Untrusted
	// Handshake is a broker that does not speak TLS, or turns down the proxy's side of it.
	Handshake
	// Login is a failure to get an OAuth2 token.
	Login
	// TooLarge is an answer that the proxy never holds, and NoRoom one that it cannot hold just now.
	TooLarge
	NoRoom
	// Cancelled is a caller who has stopped waiting.
	Cancelled
)

// Failure is a try that got no answer. Its text is safe to log: it never quotes what the broker sent.
type Failure struct {
	Kind FailureKind
	// Sent is true if the request may have reached the broker.
	Sent bool
	// Permanent is true if another try would end the same way.
	Permanent bool
	Cause     string
}

func (f *Failure) Error() string { return f.Cause }

// failure describes an error without quoting it, unless it is known to hold nothing from the broker.
func failure(ctx context.Context, err error, sent bool) *Failure {
	network, isNetwork := errors.AsType[*net.OpError](err)
	untrusted, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	known, isKnown := errors.AsType[*Failure](err)
	switch {
	case ctx.Err() != nil:
		return &Failure{Kind: Cancelled, Sent: sent, Permanent: true, Cause: "stopped waiting for the broker"}
	case isKnown:
		return known
	case isUntrusted:
		return &Failure{Kind: Untrusted, Permanent: true, Cause: untrusted.Error()}
	case !sent && (notTLS || errors.Is(err, http.ErrSchemeMismatch)):
		return &Failure{Kind: Handshake, Permanent: true, Cause: "the broker does not speak TLS on that port"}
	case !sent && isAlert(err):
		return &Failure{Kind: Handshake, Permanent: true, Cause: "the broker ended the handshake: " + network.Err.Error()}
	case !sent && isNetwork:
		return &Failure{Cause: network.Error()}
	case !sent:
		return &Failure{Cause: "no connection could be set up"}
	case errors.Is(err, budget.ErrFull):
		return &Failure{Kind: NoRoom, Sent: true, Permanent: true, Cause: "there is no memory left for the answer"}
	case errors.Is(err, budget.ErrTooLarge):
		return &Failure{Kind: TooLarge, Sent: true, Permanent: true, Cause: "the answer is too large to hold"}
	case isDropped(err):
		return &Failure{Sent: true, Cause: "the connection was dropped after the request was sent"}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &Failure{Sent: true, Cause: "the broker did not answer in time"}
	}
	return &Failure{Sent: true, Cause: "the answer was cut short or not HTTP"}
}

// isAlert reports whether the other side has sent a TLS alert.
func isAlert(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "remote error"
}

func isDropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
