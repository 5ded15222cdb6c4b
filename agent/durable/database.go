package durable

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
)

// patience limits each transaction, so that a database that hangs is an outage.
const patience = 20 * time.Second

// A Database is where runs and River's jobs are kept. Tx is its transaction
// type, as in River. A mistake in making one is reported by [New].
type Database[Tx any] struct {
	driver riverdriver.Driver[Tx]
	pool   querier
	begin  func(context.Context) (Tx, error)
	in     func(Tx) querier
	end    func(ctx context.Context, tx Tx, commit bool) error
	// probe fails unless the database is up and of the kind expected.
	probe string
	// lockRun reads the run $1, and keeps other writers from it.
	lockRun string
	err     error
}

// Postgres keeps runs in PostgreSQL, for any number of machines.
func Postgres(pool *pgxpool.Pool) Database[pgx.Tx] {
	if pool == nil {
		return Database[pgx.Tx]{}
	}
	// The timeout frees a run's row if this process freezes while it has it locked.
	options := pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'`}
	return Database[pgx.Tx]{
		driver: riverpgxv5.New(pool),
		pool:   pgxQuerier{pool},
		begin:  func(ctx context.Context) (pgx.Tx, error) { return pool.BeginTx(ctx, options) },
		in:     func(tx pgx.Tx) querier { return pgxQuerier{tx} },
		end: func(ctx context.Context, tx pgx.Tx, commit bool) error {
			if commit {
				return tx.Commit(ctx)
			}
			return tx.Rollback(ctx)
		},
		probe:   `SELECT version()`,
		lockRun: selectRun + ` FOR UPDATE`,
	}
}

// SQLite keeps runs in SQLite, for one machine. River needs db to be limited to
// one connection, with db.SetMaxOpenConns(1).
func SQLite(db *sql.DB) Database[*sql.Tx] {
	if db == nil {
		return Database[*sql.Tx]{}
	}
	d := Database[*sql.Tx]{
		driver: riversqlite.New(db),
		pool:   sqlQuerier{db},
		begin:  func(ctx context.Context) (*sql.Tx, error) { return db.BeginTx(ctx, nil) },
		in:     func(tx *sql.Tx) querier { return sqlQuerier{tx} },
		end: func(_ context.Context, tx *sql.Tx, commit bool) error {
			if commit {
				return tx.Commit()
			}
			return tx.Rollback()
		},
		probe: `SELECT sqlite_version()`,
		// A transaction that began by reading could not wait for the write lock.
		lockRun: `UPDATE bridle_runs SET revision = revision WHERE id = $1 RETURNING ` + runColumns,
	}
	if db.Stats().MaxOpenConnections != 1 {
		d.err = errors.New("durable: River needs SQLite to have one connection: call db.SetMaxOpenConns(1)")
	}
	return d
}

// transact commits what body does, unless it fails.
func (d *Database[Tx]) transact(ctx context.Context, body func(context.Context, Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tx, err := d.begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = d.end(ctx, tx, false) }() // does nothing after a commit
	if err := body(ctx, tx); err != nil {
		return err
	}
	return d.end(ctx, tx, true)
}

// A querier is a pool or a transaction, of pgx or of database/sql.
type querier interface {
	exec(ctx context.Context, statement string, args ...any) error
	// query scans each row into dest, and then calls each.
	query(ctx context.Context, statement string, args, dest []any, each func()) error
}

// one scans a statement's only row, and reports whether there was one.
func one(ctx context.Context, q querier, statement string, args []any, dest ...any) (found bool, err error) {
	err = q.query(ctx, statement, args, dest, func() { found = true })
	return found, err
}

// column returns the values of a statement that selects one column of text.
func column(ctx context.Context, q querier, statement string, args ...any) (values []string, err error) {
	var v string
	err = q.query(ctx, statement, args, []any{&v}, func() { values = append(values, v) })
	return values, err
}

type pgxQuerier struct {
	db interface {
		Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
		Query(context.Context, string, ...any) (pgx.Rows, error)
	}
}

func (q pgxQuerier) exec(ctx context.Context, statement string, args ...any) error {
	_, err := q.db.Exec(ctx, statement, args...)
	return err
}

func (q pgxQuerier) query(ctx context.Context, statement string, args, dest []any, each func()) error {
	rows, err := q.db.Query(ctx, statement, args...)
	if err != nil {
		return err
	}
	_, err = pgx.ForEachRow(rows, dest, func() error { each(); return nil })
	return err
}

type sqlQuerier struct {
	db interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

func (q sqlQuerier) exec(ctx context.Context, statement string, args ...any) error {
	_, err := q.db.ExecContext(ctx, statement, args...)
	return err
}

func (q sqlQuerier) query(ctx context.Context, statement string, args, dest []any, each func()) error {
	rows, err := q.db.QueryContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}
