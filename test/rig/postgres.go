package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrNoPostgres reports that the server's programs are not installed.
var ErrNoPostgres = errors.New("PostgreSQL is not installed")

// Postgres is a throwaway server on loopback, with default durability.
type Postgres struct {
	bin, dir, port string
	owner          *syscall.Credential
	process        *Process
}

// NewPostgres creates and starts a server. Remove it when done.
func NewPostgres() (*Postgres, error) {
	initdb, err := findInitdb()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/tmp", "osb-proxy-postgres")
	if err != nil {
		return nil, err
	}
	p := &Postgres{bin: filepath.Dir(initdb), dir: dir, port: FreePort()}
	if os.Geteuid() == 0 { // It refuses to run as root.
		p.owner, err = giveToNobody(dir)
		if err != nil {
			return nil, err
		}
	}
	output, err := p.command("initdb", "-D", dir, "-U", "osb", "--auth=trust", "--no-sync", "-E", "UTF8", "--locale=C").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("initdb: %w: %s", err, output)
	}
	return p, p.Start()
}

func findInitdb() (string, error) {
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps them off the PATH.
	if len(versions) > 0 {
		return versions[len(versions)-1], nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", ErrNoPostgres
	}
	return path, nil
}

// giveToNobody makes the user nobody the owner of dir, and returns that user.
func giveToNobody(dir string) (*syscall.Credential, error) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	id, err := strconv.ParseUint(nobody.Uid, 10, 32)
	if err != nil {
		return nil, err
	}
	return &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}, os.Chown(dir, int(id), int(id))
}

// StartPostgres is NewPostgres for one test.
func StartPostgres(t testing.TB) *Postgres {
	t.Helper()
	p, err := NewPostgres()
	if errors.Is(err, ErrNoPostgres) {
		missing(t, "PostgreSQL")
	}
	Must(t, err)
	t.Cleanup(p.Remove)
	return p
}

func (p *Postgres) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir = p.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner}
	return cmd
}

func (p *Postgres) url(database string) string {
	return "postgres://osb:made-up-database-password@127.0.0.1:" + p.port + "/" + database + "?sslmode=disable"
}

// Exec runs a statement on the database at url.
func Exec(url, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}

// Start starts the server, again after Stop.
func (p *Postgres) Start() error {
	process, err := Start(p.command("postgres", "-D", p.dir, "-p", p.port, "-h", "127.0.0.1", "-k", ""))
	if err != nil {
		return err
	}
	p.process = process
	settled := Await(time.Minute, func() bool { return process.Ended() || Exec(p.url("postgres"), "SELECT 1") == nil })
	if !settled || process.Ended() {
		return fmt.Errorf("postgres did not start: %s", process.Log)
	}
	return nil
}

// Stop ends the server and its connections.
func (p *Postgres) Stop() { p.process.Stop(syscall.SIGINT) }

// Remove stops the server and deletes its data.
func (p *Postgres) Remove() {
	p.Stop()
	_ = os.RemoveAll(p.dir)
}

// NewDatabase returns the URL of an empty database.
func (p *Postgres) NewDatabase() (string, error) {
	name := "db" + strings.ToLower(rand.Text())
	return p.url(name), Exec(p.url("postgres"), "CREATE DATABASE "+name)
}
