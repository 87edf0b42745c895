package store

import (
	"strings"
	"testing"
)

func TestBoundPostgres(t *testing.T) {
	const (
		redis  = `"redis":[{"name":"cache","credentials":{"uri":"redis://:made-up@r","url":{"a":1}}},{"name":"drain","credentials":null}]`
		first  = `"csb-aws-postgresql":[{"name":"records","instance_name":"records-db","credentials":{"uri":"postgresql://u:made-up@one/d","port":5432}}]`
		second = `"user-provided":[{"name":"other","credentials":{"url":"postgres://u:made-up@two/d"}}]`
		all    = "{" + redis + "," + first + "," + second + "}"
	)
	for _, c := range []struct{ services, name, url, problem string }{
		{services: ""},
		{services: "{" + redis + "}"},
		{services: "{" + redis + "," + first + "}", url: "postgresql://u:made-up@one/d"},
		{services: all, name: "other", url: "postgres://u:made-up@two/d"},
		{services: all, name: "records-db", url: "postgresql://u:made-up@one/d"},
		{services: all, problem: "several PostgreSQL services are bound (other, records)"},
		{services: all, name: "cache", problem: "no bound service has that name"},
		{services: `{"a":made-up}`, problem: "VCAP_SERVICES is not"},
	} {
		url, err := BoundPostgres(c.services, c.name)
		problem := ""
		if err != nil {
			problem = err.Error()
		}
		if url != c.url || (err == nil) != (c.problem == "") || !strings.Contains(problem, c.problem) || strings.Contains(problem, "made-up") {
			t.Errorf("%+v: got %q, %v", c, url, err)
		}
	}
}
