// Package osb owns the Open Service Broker protocol: which operation a request is, how its body is
// read and edited without disturbing other bytes, and what error and poll bodies look like.
package osb

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Headers that the protocol defines, in canonical form.
const (
	HeaderVersion             = "X-Broker-Api-Version"
	HeaderRequestIdentity     = "X-Broker-Api-Request-Identity"
	HeaderOriginatingIdentity = "X-Broker-Api-Originating-Identity"
)

// Operation is an endpoint of the protocol. The zero value is any other request.
type Operation uint8

// The operations of OSB 2.11 to 2.17.
const (
	Other Operation = iota
	GetCatalog
	Provision
	Update
	Deprovision
	GetInstance
	LastOperation
	Bind
	Unbind
	GetBinding
	BindingLastOperation
	// Operations is the number of operations.
	Operations
)

// These are osb-broker-lib's action names, which existing dashboards query.
var operationNames = [Operations]string{
	"other", "get_catalog", "provision", "update", "deprovision", "get_instance", "last_operation",
	"bind", "unbind", "get_binding", "binding_last_operation",
}

// OperationNames lists the name of every operation.
func OperationNames() []string { return slices.Clone(operationNames[:]) }

func (o Operation) String() string { return operationNames[o] }

// IsPoll reports whether o asks for the state of an asynchronous operation.
func (o Operation) IsPoll() bool { return o == LastOperation || o == BindingLastOperation }

// Route is what a method and path say about a request.
type Route struct {
	Operation Operation
	// Prefix is the escaped path before /v2/. A broker may serve a different catalog under each.
	Prefix string
	// Instance is the unescaped instance id.
	Instance string
	// Resource is the escaped path of the instance or binding, prefix included.
	Resource string
}

const (
	catalogPath   = "/v2/catalog"
	instancesPath = "/v2/service_instances/"
	bindingsPath  = "service_bindings/"
	pollSegment   = "last_operation"
)

// Scope is the prefix in the one spelling that records and trust go by: "/" for none.
func (r Route) Scope() string {
	if prefix := strings.TrimRight(r.Prefix, "/"); prefix != "" {
		return prefix
	}
	return "/"
}

// CatalogPath is the path of the catalog that governs r.
func (r Route) CatalogPath() string { return r.Prefix + catalogPath }

// PollPath is the path that reports the last operation on r's instance or binding.
func (r Route) PollPath() string { return r.Resource + "/" + pollSegment }

// ParseRoute classifies a request by its escaped path, so that %2F stays inside an id.
// A trailing slash is ignored, as many brokers ignore it.
func ParseRoute(method, path string) Route {
	path = strings.TrimRight(path, "/")
	prefix, rest, found := strings.Cut(path, instancesPath)
	if !found {
		if prefix, ok := strings.CutSuffix(path, catalogPath); ok && method == http.MethodGet {
			return Route{Operation: GetCatalog, Prefix: prefix}
		}
		return Route{}
	}
	escaped, rest, _ := strings.Cut(rest, "/")
	id, err := url.PathUnescape(escaped)
	if err != nil || id == "" {
		return Route{}
	}
	operations := instanceOperations
	if binding, ok := strings.CutPrefix(rest, bindingsPath); ok {
		_, rest, _ = strings.Cut(binding, "/")
		operations = bindingOperations
	}
	route := Route{Prefix: prefix, Instance: id, Resource: path}
	switch {
	case rest == pollSegment && method == http.MethodGet:
		route.Operation = operations.poll
		route.Resource = strings.TrimSuffix(path, "/"+pollSegment)
	case rest != "":
	case method == http.MethodPut:
		route.Operation = operations.put
	case method == http.MethodPatch:
		route.Operation = operations.patch
	case method == http.MethodDelete:
		route.Operation = operations.remove
	case method == http.MethodGet:
		route.Operation = operations.get
	}
	return route
}

type operationsByMethod struct{ put, patch, remove, get, poll Operation }

var (
	instanceOperations = operationsByMethod{Provision, Update, Deprovision, GetInstance, LastOperation}
	bindingOperations  = operationsByMethod{Bind, Other, Unbind, GetBinding, BindingLastOperation}
)

// Escapes reports whether a server that normalises the escaped path could leave the base URL, or
// reach another resource than the one that ParseRoute sees.
func Escapes(path string) bool {
	if !strings.ContainsAny(path, ".%") {
		return false
	}
	depth := 0
	for segment := range strings.SplitSeq(path, "/") {
		decoded, err := url.PathUnescape(segment)
		if err != nil || decoded == "." || decoded == ".." {
			return true
		}
		// Some servers also split on an encoded slash or a backslash, and drop ";matrix" suffixes.
		for part := range strings.FieldsFuncSeq(decoded, func(r rune) bool { return r == '/' || r == '\\' }) {
			part, _, _ = strings.Cut(part, ";")
			switch part {
			case "..":
				depth--
			case ".", "":
			default:
				depth++
			}
			if depth < 0 {
				return true
			}
		}
	}
	return false
}
