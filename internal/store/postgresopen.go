package store

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

const connectTimeout = 5 * time.Second

func openPostgres(ctx context.Context, url string) (backend, error) {
	pool, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	if err := migrate(ctx, pool); err != nil {
		pool.Close()
		if serverError, ok := errors.AsType[*pgconn.PgError](err); ok && serverError.Code == insufficientPrivilege {
			err = fmt.Errorf("%w; the user needs CREATE on its schema", err)
		}
		return nil, fmt.Errorf("cannot prepare the PostgreSQL tables: %w", err)
	}
	pool.Reset() // The next connections find the tables.
	return &postgresBackend{pool}, nil
}

// connect returns a pool that has reached the server. Its errors quote nothing from the URL: one wrong
// character moves the password into the host or the name of the database.
func connect(ctx context.Context, url string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(strings.TrimSpace(url))
	if err != nil {
		return nil, errors.New("the PostgreSQL URL is not valid: write it as postgres://user:password@host:5432/database?sslmode=require, " +
			"with special characters percent-encoded")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	// A pooler can give each transaction another session, which would lack the default's named statements.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	config.AfterConnect = prepareIfDirect
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("cannot reach PostgreSQL: %s", connectFailure(err))
	}
	return pool, nil
}

const insufficientPrivilege = "42501"

// refusals explains the SQLSTATE codes with which a server turns a connection away.
var refusals = map[string]string{
	"28P01":               "the user name or password is wrong; special characters in them must be percent-encoded",
	"28000":               "the server does not admit this user from here; check the user name, sslmode and pg_hba.conf",
	"3D000":               "the database does not exist; check its name, and that options in the URL start with ?",
	insufficientPrivilege: "the user may not connect to the database",
	"42704":               "the URL has an option that the server does not know",
	"53300":               "the server has no connection to spare",
	"57P03":               "the server is starting or stopping",
	"08P01":               "the server or its pooler refused the connection; check the database name, user, password and options",
}

func connectFailure(err error) string {
	if serverError, ok := errors.AsType[*pgconn.PgError](err); ok {
		if refusal, known := refusals[serverError.Code]; known {
			return refusal
		}
		return "the server refused the connection with SQLSTATE " + serverError.Code
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host name is not found; check the URL"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate is not trusted, or is for another host; name its authority with sslrootcert in the URL"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error() + "; check the URL's host and port, and that the server is up"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "it did not answer in time; check the URL's host and port, and any firewall between"
	}
	return "the connection failed; check the URL's host, port and sslmode"
}

func postgresIsNew(ctx context.Context, url string) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	pool, err := connect(ctx, url)
	if err != nil {
		return false
	}
	defer pool.Close()
	var isNew bool
	err = pool.QueryRow(ctx, `SELECT to_regclass('osb_proxy_settings') IS NULL`).Scan(&isNew)
	return err == nil && isNew
}

// migrate holds a lock throughout, so that replicas can start together. The lock is a row with a
// lease, because a pooler would strand a lock that belongs to a session.
func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	locker, err := lock.NewPostgresTableLocker(lock.WithTableName("osb_proxy_lock"), lock.WithTableLockTimeout(time.Second, 120))
	if err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	db := stdlib.OpenDBFromPool(pool)
	defer func() { _ = db.Close() }()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files, goose.WithLocker(locker), goose.WithTableName("osb_proxy_migrations"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}
