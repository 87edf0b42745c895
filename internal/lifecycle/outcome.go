package lifecycle

import (
	"errors"
	"net/http"
	"slices"

	"osb-proxy/internal/broker"
	"osb-proxy/internal/osb"
)

const codeUnavailable = "BrokerUnavailable"

// outcome returns the broker's answer or, if it gave none, the proxy's.
func outcome(result broker.Result) (*osb.Answer, error) {
	if result.Answer != nil {
		return result.Answer, nil
	}
	return nil, Unanswered(result.Err, result.MayHaveLanded)
}

// outcomeOrStream is outcome for a request that may be a GET.
func outcomeOrStream(c *Call, result broker.Result) (*osb.Answer, error) {
	if c.Request.Method == http.MethodGet && failedAs(result.Err, broker.TooLarge, broker.NoRoom) {
		return nil, ErrStream
	}
	return outcome(result)
}

func failedAs(err error, kinds ...broker.FailureKind) bool {
	f, ok := errors.AsType[*broker.Failure](err)
	return ok && slices.Contains(kinds, f.Kind)
}

// Unanswered is the answer when the broker gave none. The failure's own text names hosts, so it goes to the log only.
func Unanswered(err error, mayHaveLanded bool) *osb.Error {
	f, _ := errors.AsType[*broker.Failure](err)
	switch {
	case f != nil && f.Kind == broker.Untrusted:
		return osb.Unavailable("BrokerCertificateUntrusted", "osb-proxy does not trust the broker's TLS certificate, so the request was not sent. "+
			"Its operator has to name the broker's authority in tls.ca_file (--broker-ca-file), or pin the certificate with tls.pin_sha256; "+
			"osb-proxy check --connect shows the details.")
	case f != nil && f.Kind == broker.Handshake:
		return osb.Unavailable(codeUnavailable, "osb-proxy could not set up TLS with the broker, so the request was not sent: "+f.Cause+".")
	case f != nil && f.Kind == broker.Login:
		return osb.Unavailable(codeUnavailable, "osb-proxy could not get its OAuth2 token for the broker. The request was not sent.")
	case mayHaveLanded:
		return osb.Unavailable(codeUnavailable, "osb-proxy got no answer from the broker. The request may have reached it.")
	}
	return osb.Unavailable(codeUnavailable, "osb-proxy got no answer from the broker. The request was not sent.")
}
