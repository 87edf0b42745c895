package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// writeLock is an advisory lock id. Its first digits spell "osbp" in ASCII.
const writeLock = 0x6f73627002

// The statements that requests cause.
const (
	selectRecord = `SELECT data FROM osb_proxy_records WHERE broker = $1 AND instance = $2`
	// selectRecords reads one row for each key, in order. The subquery makes it one index look-up for
	// each, whatever the planner believes about the table's size.
	selectRecords = `SELECT (SELECT data FROM osb_proxy_records r WHERE r.broker = k.broker AND r.instance = k.instance)
		FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS k (broker, instance, n) ORDER BY n`
	// lockWrites has a timeout, so that a replica that freezes does not hold up the others for long.
	lockWrites    = `SELECT set_config('idle_in_transaction_session_timeout', $1, true), pg_advisory_xact_lock($2)`
	upsertRecords = `INSERT INTO osb_proxy_records SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[])
		ON CONFLICT (broker, instance) DO UPDATE SET data = excluded.data`
	appendDecisions = `INSERT INTO osb_proxy_history AS h
		SELECT broker, instance, coalesce($3::bytea[], '{}') FROM osb_proxy_records WHERE broker = $1 AND instance = $2 FOR KEY SHARE
		ON CONFLICT (broker, instance) DO UPDATE
		SET decisions = h.decisions[cardinality(h.decisions) - $4::int + 1:] || excluded.decisions`
)

// prepareIfDirect spares the server planning those statements each time, which would take up to half
// of its work. Behind a pooler, which gives out process ids of its own, a session may not last.
func prepareIfDirect(ctx context.Context, conn *pgx.Conn) error {
	var serverProcess uint32
	err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&serverProcess)
	if err != nil || serverProcess != conn.PgConn().PID() {
		return err
	}
	for _, statement := range []string{selectRecord, selectRecords, lockWrites, upsertRecords, appendDecisions} {
		_, _ = conn.Prepare(ctx, statement, statement) // It fails while the tables do not exist yet.
	}
	return nil
}

// postgresBackend caches nothing, so replicas never read a stale record.
type postgresBackend struct{ pool *pgxpool.Pool }

func noRowIsFine(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}

func (p *postgresBackend) get(ctx context.Context, key Key, read func([]byte)) error {
	var data []byte
	err := p.pool.QueryRow(ctx, selectRecord, key.Broker, key.Instance).Scan(&data)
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
	c.brokers = append(c.brokers, key.Broker)
	c.instances = append(c.instances, key.Instance)
	c.data = append(c.data, data)
}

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
		read.Queue(lockWrites, fmt.Sprint(10_000+len(keys)), writeLock)
		read.Queue(selectRecords, wanted.brokers, wanted.instances).Query(func(rows pgx.Rows) error {
			olds, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
			for i, old := range olds {
				data := next(i, old)
				switch {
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
			write.Queue(upsertRecords, written.brokers, written.instances, written.data)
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
		batch.Queue(appendDecisions, r.key.Broker, r.key.Instance, r.history, earlierKept(len(r.history), replace))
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
