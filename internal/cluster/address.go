package cluster

import (
	"cmp"
	"net/url"
	"strings"
)

// sameEndpoint compares URLs, allowing for the longer and shorter names of a Service.
func sameEndpoint(a, b string) bool {
	first := parseLeniently(a)
	second := parseLeniently(b)
	return sameHost(a, b) && portOf(first) == portOf(second) && first.Path == second.Path
}

func sameHost(a, b string) bool { return shortHost(a) == shortHost(b) }

func shortHost(address string) string {
	host := strings.ToLower(hostOf(address))
	if namespace, name := serviceOf(host); name != "" {
		return name + "." + namespace
	}
	return host
}

func hostOf(address string) string { return parseLeniently(address).Hostname() }

// parseLeniently drops trailing slashes, and gives an empty URL for text that is none.
func parseLeniently(address string) *url.URL {
	u, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil {
		return new(url.URL)
	}
	return u
}

func portOf(u *url.URL) string {
	if u.Scheme == "https" {
		return cmp.Or(u.Port(), "443")
	}
	return cmp.Or(u.Port(), "80")
}

// serviceOf returns the Service that a host such as NAME.NAMESPACE.svc.cluster.local stands for, if any.
func serviceOf(host string) (namespace, name string) {
	labels := strings.Split(host, ".")
	if len(labels) < 3 || labels[2] != "svc" {
		return "", ""
	}
	return labels[1], labels[0]
}
