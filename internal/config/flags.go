package config

import "cmp"

// DefaultName is the name of the broker that --broker-url gives.
const DefaultName = "default"

// Flags are the keys of a broker file that can also be set beside --broker-url. The zero value sets none.
type Flags struct {
	OnUnverified       string
	CAFile             string
	PinSHA256          string
	InsecureSkipVerify bool
}

// flagOf names the flag that stands for a key, for messages.
var flagOf = map[string]string{
	"url":                      "--broker-url",
	"parameters.on_unverified": "--on-unverified",
	"tls.ca_file":              "--broker-ca-file",
	"tls.pin_sha256":           "--broker-pin-sha256",
	"tls.insecure_skip_verify": "--broker-insecure-skip-verify",
}

// LoadFlags is Load for the one broker that a command line describes.
func (in *Inputs) LoadFlags(address string, flags Flags) ([]*Broker, error) {
	file := Defaults()
	file.Name = DefaultName
	file.URL = address
	file.Parameters.OnUnverified = cmp.Or(flags.OnUnverified, file.Parameters.OnUnverified)
	file.TLS = TLS{CAFile: flags.CAFile, PinSHA256: flags.PinSHA256, InsecureSkipVerify: flags.InsecureSkipVerify}

	r := &resolver{report: newReport(""), inputs: in}
	b := r.broker(file)
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return []*Broker{b}, nil
}

// ForURL returns a broker with all defaults.
func ForURL(address string) (*Broker, error) {
	if _, err := parseURL(address); err != nil {
		return nil, err
	}
	brokers, err := new(Inputs).LoadFlags(address, Flags{})
	if err != nil {
		return nil, err
	}
	return brokers[0], nil
}
