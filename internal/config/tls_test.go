package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"osb-proxy/test/rig"
)

// selfSigned returns a certificate with a common name and the given addresses.
func selfSigned(t *testing.T, addresses ...net.IP) tls.Certificate {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	rig.Must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "127.0.0.1"}, IPAddresses: addresses, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	rig.Must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
}

func pemOf(c tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]}))
}

// handshake connects to a server that shows a certificate.
func handshake(t *testing.T, b *Broker, shown tls.Certificate) error {
	t.Helper()
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{shown}}
	server.StartTLS()
	defer server.Close()
	dialer := tls.Dialer{Config: b.TLSConfig()}
	connection, err := dialer.DialContext(t.Context(), "tcp", server.Listener.Addr().String())
	if err != nil {
		return err
	}
	return connection.Close()
}

func TestWhichCertificatesAreTrusted(t *testing.T) {
	named := selfSigned(t, net.IPv4(127, 0, 0, 1))
	noSAN := selfSigned(t)
	other := selfSigned(t, net.IPv4(127, 0, 0, 1))
	pinnedInChain := other
	pinnedInChain.Certificate = [][]byte{other.Certificate[0], noSAN.Certificate[0]}
	sum := sha256.Sum256(noSAN.Certificate[0])
	pin := fmt.Sprintf("pin_sha256: %x", sum)
	opensslPin := "pin_sha256: " + strings.ReplaceAll(fmt.Sprintf("% X", sum), " ", ":")

	for _, c := range []struct {
		name, tls string
		shown     tls.Certificate
		trusted   bool
	}{
		{"by default", "", named, false},
		{"its authority", "ca_file: ca", named, true},
		{"another authority", "ca_file: ca", other, false},
		{"its authority, with no SAN", "ca_file: ca", noSAN, false},
		{"pinned, with no SAN", pin, noSAN, true},
		{"pinned as openssl prints it", opensslPin, noSAN, true},
		{"not the pinned one", pin, other, false},
		{"the pinned one behind another leaf", pin, pinnedInChain, false},
		{"verification off", "insecure_skip_verify: true", noSAN, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			brokers, problems := load(t, map[string]string{"b.yaml": minimal + "tls:\n  " + c.tls, "ca": pemOf(named) + pemOf(noSAN)})
			if problems != "" {
				t.Fatal(problems)
			}
			err := handshake(t, brokers[0], c.shown)
			_, rejected := errors.AsType[*tls.CertificateVerificationError](err)
			if (err == nil) != c.trusted || rejected == c.trusted {
				t.Errorf("trusted should be %v; the handshake gave %v", c.trusted, err)
			}
		})
	}
}

func TestAuthoritiesCanBeReplacedAfterLoading(t *testing.T) {
	shown := selfSigned(t, net.IPv4(127, 0, 0, 1))
	b, err := ForURL("https://127.0.0.1")
	rig.Must(t, err)
	b.CAs = []byte(pemOf(shown))
	rig.Must(t, handshake(t, b, shown))

	b.Pin = make([]byte, sha256.Size)
	if err := handshake(t, b, shown); !errors.Is(err, ErrPinMismatch) {
		t.Errorf("the authorities overruled the pin: %v", err)
	}
}

func TestFlagsNameThemselvesInProblems(t *testing.T) {
	for want, flags := range map[string]Flags{
		"--on-unverified: must be one of forward, strip, refuse": {OnUnverified: "drop"},
		"--broker-ca-file: ":                                {CAFile: "missing.pem"},
		"--broker-pin-sha256: give the 64 hex digits":       {PinSHA256: "abcd"},
		"--broker-insecure-skip-verify: cannot be combined": {PinSHA256: strings.Repeat("0", 64), InsecureSkipVerify: true},
	} {
		_, err := new(Inputs).LoadFlags("https://broker.example", flags)
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheCAFileFlagIsWatched(t *testing.T) {
	dir := t.TempDir()
	rig.Write(t, dir, "ca", pemOf(selfSigned(t)))
	flags := Flags{CAFile: dir + "/ca"}
	var inputs Inputs
	before, err := inputs.LoadFlags("https://broker.example", flags)
	rig.Must(t, err)

	rig.Write(t, dir, "ca", pemOf(selfSigned(t)))
	if !inputs.Changed() {
		t.Error("the new authority went unnoticed")
	}
	after, err := inputs.LoadFlags("https://broker.example", flags)
	rig.Must(t, err)
	if before[0].Digest == after[0].Digest {
		t.Error("the digest did not follow the authority")
	}
}
