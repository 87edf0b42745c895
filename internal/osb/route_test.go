package osb

import "testing"

func TestParseRoute(t *testing.T) {
	const i = "/v2/service_instances/"
	for _, c := range []struct {
		method, path string
		want         Route
	}{
		{"GET", "/v2/catalog", Route{Operation: GetCatalog}},
		{"GET", "/oauth/eu/v2/catalog/", Route{Operation: GetCatalog, Prefix: "/oauth/eu"}},
		{"POST", "/v2/catalog", Route{}},
		{"PUT", i + "a", Route{Provision, "", "a", i + "a"}},
		{"PATCH", i + "a%2Fb/", Route{Update, "", "a/b", i + "a%2Fb"}},
		{"PATCH", "/" + i + "a", Route{Update, "/", "a", "/" + i + "a"}},
		{"PATCH", i + "last_operation", Route{Update, "", "last_operation", i + "last_operation"}},
		{"DELETE", i + "a", Route{Deprovision, "", "a", i + "a"}},
		{"GET", i + "a", Route{GetInstance, "", "a", i + "a"}},
		{"GET", i + "a/last_operation", Route{LastOperation, "", "a", i + "a"}},
		{"PUT", i + "a/service_bindings/b", Route{Bind, "", "a", i + "a/service_bindings/b"}},
		{"DELETE", i + "a/service_bindings/b", Route{Unbind, "", "a", i + "a/service_bindings/b"}},
		{"GET", i + "a/service_bindings/b", Route{GetBinding, "", "a", i + "a/service_bindings/b"}},
		{"GET", i + "a/service_bindings/b/last_operation", Route{BindingLastOperation, "", "a", i + "a/service_bindings/b"}},
		{"PATCH", i + "a/extension", Route{Other, "", "a", i + "a/extension"}},
		{"PATCH", i, Route{}},
	} {
		if got := ParseRoute(c.method, c.path); got != c.want {
			t.Errorf("%s %s: got %+v, want %+v", c.method, c.path, got, c.want)
		}
	}
}

func TestEscapes(t *testing.T) {
	for path, want := range map[string]bool{
		"/v2/service_instances/a.b":                     false,
		"/v2/service_instances/a..b":                    false,
		"/v2/service_instances/a%2F..%2Fb":              false,
		"/v2/x/../service_instances/a":                  true,
		"/v2/./catalog":                                 true,
		"/%2e%2E/admin":                                 true,
		"/v2/service_instances/..%2F..%2F..%2Fadmin":    true,
		"/v2/service_instances/..%5C..%5C..%5Cadmin":    true,
		"/..;x/admin":                                   true,
		"/v2/service_instances/%2F%2F..%2F..%2F..%2Fup": true,
	} {
		if Escapes(path) != want {
			t.Errorf("Escapes(%q) should be %v", path, want)
		}
	}
}
