package store

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Advisory lock ids. The digits spell "osbp" in ASCII.
const (
	migrationLock = 0x6f73627001
	writeLock     = 0x6f73627002
)

// postgresBackend caches nothing, so replicas never read a stale record.
type postgresBackend struct{ pool *pgxpool.Pool }

func openPostgres(ctx context.Context, url string) (backend, error) {
	config, err := pgxpool.ParseConfig(strings.TrimSpace(url))
	if err != nil { // The parser's message can quote the password.
		return nil, errors.New("the PostgreSQL URL is not valid: write it as postgres://user:password@host:5432/database, " +
			"with special characters percent-encoded")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err = pool.Ping(ctx); err != nil {
		err = fmt.Errorf("cannot reach PostgreSQL: %s; check --postgres-url and that the server is up", strings.Join(strings.Fields(err.Error()), " "))
	} else if err = migrate(ctx, pool); err != nil {
		err = fmt.Errorf("cannot prepare the PostgreSQL tables: %w; the user needs CREATE on its schema", err)
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return &postgresBackend{pool}, nil
}

func postgresIsNew(ctx context.Context, url string) (isNew bool) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	pool, err := pgxpool.New(ctx, strings.TrimSpace(url))
	if err != nil {
		return false
	}
	defer pool.Close()
	return pool.QueryRow(ctx, `SELECT to_regclass('osb_proxy_settings') IS NULL`).Scan(&isNew) == nil && isNew
}

// migrate holds a lock throughout, so that replicas can start together.
func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockID(migrationLock), lock.WithLockTimeout(1, 120))
	if err != nil {
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	db := stdlib.OpenDBFromPool(pool)
	defer func() { _ = db.Close() }()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithSessionLocker(locker), goose.WithTableName("osb_proxy_migrations"))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

func noRowIsFine(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

func (p *postgresBackend) get(ctx context.Context, key Key, read func([]byte)) error {
	var data []byte
	err := p.pool.QueryRow(ctx, `SELECT data FROM osb_proxy_records WHERE broker = $1 AND instance = $2`, key.Broker, key.Instance).Scan(&data)
	if err == nil {
		read(data)
	}
	return noRowIsFine(err)
}

// columns holds rows for unnest.
type columns struct {
	brokers, instances []string
	data               [][]byte
}

func (c *columns) add(key Key, data []byte) {
	c.brokers, c.instances, c.data = append(c.brokers, key.Broker), append(c.instances, key.Instance), append(c.data, data)
}

// selectRecords reads one row for each key, in order. The subquery makes it one index look-up for
// each, whatever the planner believes about the table's size.
const selectRecords = `SELECT (SELECT data FROM osb_proxy_records r WHERE r.broker = k.broker AND r.instance = k.instance)
	FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS k (broker, instance, n) ORDER BY n`

// edit takes two round trips. One lock orders the writes of all replicas: row locks cannot cover a
// record that does not exist yet, and commits are grouped anyway.
func (p *postgresBackend) edit(ctx context.Context, keys []Key, next func(int, []byte) []byte) error {
	var wanted, written, deleted columns
	for _, key := range keys {
		wanted.add(key, nil)
	}
	// The pool discards a connection that comes back inside a transaction, which rolls it back.
	return p.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var read, write pgx.Batch
		read.Queue(`BEGIN ISOLATION LEVEL READ COMMITTED`)
		// A replica that freezes here must not hold up the others for long.
		read.Queue(`SELECT set_config('idle_in_transaction_session_timeout', $1, true), pg_advisory_xact_lock($2)`,
			fmt.Sprint(10_000+len(keys)), writeLock)
		read.Queue(selectRecords, wanted.brokers, wanted.instances).Query(func(rows pgx.Rows) error {
			olds, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
			for i, old := range olds {
				switch data := next(i, old); {
				case bytes.Equal(old, data):
				case data == nil:
					deleted.add(keys[i], nil)
				default:
					written.add(keys[i], data)
				}
			}
			return err
		})
		if err := conn.SendBatch(ctx, &read).Close(); err != nil {
			return err
		}
		if len(written.data) > 0 {
			write.Queue(`INSERT INTO osb_proxy_records SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[])
				ON CONFLICT (broker, instance) DO UPDATE SET data = excluded.data`, written.brokers, written.instances, written.data)
		}
		for i := range deleted.data {
			write.Queue(`DELETE FROM osb_proxy_records WHERE broker = $1 AND instance = $2`, deleted.brokers[i], deleted.instances[i])
		}
		write.Queue(`COMMIT`)
		return conn.SendBatch(ctx, &write).Close()
	})
}

func (p *postgresBackend) scan(ctx context.Context, after Key, limit int, withHistory bool) ([]row, error) {
	rows, _ := p.pool.Query(ctx, `SELECT broker, instance, data,
			(SELECT decisions FROM osb_proxy_history h WHERE $4 AND h.broker = r.broker AND h.instance = r.instance)
		FROM osb_proxy_records r WHERE (broker, instance) > ($1, $2) ORDER BY broker, instance LIMIT $3`,
		after.Broker, after.Instance, limit, withHistory)
	return pgx.CollectRows(rows, func(found pgx.CollectableRow) (r row, err error) {
		err = found.Scan(&r.key.Broker, &r.key.Instance, &r.data, &r.history)
		return r, err
	})
}

func (p *postgresBackend) history(ctx context.Context, key Key) (history [][]byte, err error) {
	err = p.pool.QueryRow(ctx, `SELECT decisions FROM osb_proxy_history WHERE broker = $1 AND instance = $2`, key.Broker, key.Instance).Scan(&history)
	return history, noRowIsFine(err)
}

func (p *postgresBackend) appendHistory(ctx context.Context, rows []row, replace bool) error {
	var batch pgx.Batch
	for _, r := range rows {
		batch.Queue(`INSERT INTO osb_proxy_history AS h
			SELECT broker, instance, coalesce($3::bytea[], '{}') FROM osb_proxy_records WHERE broker = $1 AND instance = $2 FOR KEY SHARE
			ON CONFLICT (broker, instance) DO UPDATE
			SET decisions = h.decisions[cardinality(h.decisions) - $4::int + 1:] || excluded.decisions`,
			r.key.Broker, r.key.Instance, r.history, earlierKept(len(r.history), replace))
	}
	return p.pool.SendBatch(ctx, &batch).Close()
}

func earlierKept(added int, replace bool) int {
	if replace {
		return 0
	}
	return HistoryLength - added
}

func (p *postgresBackend) counts(ctx context.Context) (map[string]int, error) {
	counts := map[string]int{}
	var broker string
	var count int
	rows, _ := p.pool.Query(ctx, `SELECT broker, count(*) FROM osb_proxy_records GROUP BY broker`)
	_, err := pgx.ForEachRow(rows, []any{&broker, &count}, func() error {
		counts[broker] = count
		return nil
	})
	return counts, err
}

func (p *postgresBackend) setting(ctx context.Context, name, initial string) (value string, err error) {
	if initial != "" {
		if _, err := p.pool.Exec(ctx, `INSERT INTO osb_proxy_settings VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, initial); err != nil {
			return "", err
		}
	}
	err = p.pool.QueryRow(ctx, `SELECT value FROM osb_proxy_settings WHERE name = $1`, name).Scan(&value)
	return value, noRowIsFine(err)
}

func (p *postgresBackend) set(ctx context.Context, name, value string) error {
	_, err := p.pool.Exec(ctx, `INSERT INTO osb_proxy_settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
	return err
}

func (p *postgresBackend) close() error {
	p.pool.Close()
	return nil
}
