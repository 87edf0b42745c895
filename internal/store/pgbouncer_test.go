package store

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"osb-proxy/test/rig"
)

// startPgBouncer puts a pooler in transaction mode before the server of a database, and returns its address.
func startPgBouncer(t *testing.T, database string, poolSize int) string {
	t.Helper()
	program := rig.Program(t, "pgbouncer")
	server, err := url.Parse(database)
	rig.Must(t, err)
	port := rig.FreePort()
	settings := rig.Write(t, t.TempDir(), "pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%s user=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`, server.Port(), server.User.Username(), port, poolSize))

	cmd := exec.Command(program, settings)
	if os.Geteuid() == 0 { // It refuses to run as root.
		cmd = exec.Command(program, "-u", "nobody", settings)
	}
	process, err := rig.Start(cmd)
	rig.Must(t, err)
	t.Cleanup(func() { process.Stop(syscall.SIGKILL) })
	address := "127.0.0.1:" + port
	rig.Eventually(t, "PgBouncer answers", func() bool { return rig.Exec(via(t, database, address), "SELECT 1") == nil })
	return address
}

func via(t *testing.T, database, address string) string {
	t.Helper()
	u, err := url.Parse(database)
	rig.Must(t, err)
	u.Host = address
	return u.String()
}

func TestPgBouncerInTransactionMode(t *testing.T) {
	server := rig.StartPostgres(t)
	for _, poolSize := range []int{1, 3} {
		t.Run(fmt.Sprint("pool of ", poolSize), func(t *testing.T) {
			address := startPgBouncer(t, newDatabase(t, server), poolSize)
			runSharedSuite(t, func(t *testing.T) string {
				t.Helper()
				return via(t, newDatabase(t, server), address)
			})
		})
	}
}
