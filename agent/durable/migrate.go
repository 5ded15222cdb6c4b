package durable

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/riverqueue/river/rivermigrate"
)

// migrations[n] takes the tables from version n to n+1, in either database.
// One that has been released never changes.
var migrations = []string{`
	CREATE TABLE bridle_runs (
		id text PRIMARY KEY, agent text NOT NULL, owner text NOT NULL, start_key text UNIQUE, start_digest text NOT NULL,
		ref text NOT NULL, status text NOT NULL, job bigint NOT NULL, revision bigint NOT NULL, held boolean NOT NULL,
		failures integer NOT NULL, interrupt text NOT NULL, last_event bigint NOT NULL, detail text NOT NULL,
		created bigint NOT NULL, updated bigint NOT NULL, ended bigint, conversation text NOT NULL);
	CREATE INDEX bridle_runs_ended ON bridle_runs (agent, ended);
	CREATE TABLE bridle_run_events (run text NOT NULL, seq bigint NOT NULL, event text NOT NULL, PRIMARY KEY (run, seq));
	CREATE TABLE bridle_run_waits (request text NOT NULL, run text NOT NULL, PRIMARY KEY (request, run));
	CREATE INDEX bridle_run_waits_run ON bridle_run_waits (run)`,
}

var errNewerTables = errors.New("upgrade Bridle")

// migrate brings this package's tables and River's up to date. Each step commits
// together with its version's row, so of processes that race for a step one
// wins, and the others fail, look again and go on from there.
func (d *Database[Tx]) migrate(ctx context.Context, schema string) error {
	migrator, err := rivermigrate.New(d.driver, &rivermigrate.Config{Schema: schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if err := d.pool.exec(ctx, d.probe); err != nil {
		return err
	}
	for tries, until := 30, time.Now().Add(time.Minute); ; {
		if err = d.upgrade(ctx); err == nil {
			_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		}
		// SQLite's lock may be another process's, which is at these steps however slowly.
		if err == nil || !strings.Contains(err.Error(), "database is locked") || time.Now().After(until) {
			tries--
		}
		if err == nil || errors.Is(err, errNewerTables) || tries < 0 || pause(ctx, rand.N(200*time.Millisecond)) != nil {
			return err
		}
	}
}

func (d *Database[Tx]) upgrade(ctx context.Context) error {
	// Tables that are up to date need no right to create tables.
	var version int
	if _, err := one(ctx, d.pool, `SELECT coalesce(max(version), 0) FROM bridle_run_schema`, nil, &version); err != nil {
		if err := d.pool.exec(ctx, `CREATE TABLE IF NOT EXISTS bridle_run_schema (version integer PRIMARY KEY)`); err != nil {
			return err
		}
	}
	if version > len(migrations) {
		return fmt.Errorf("they are version %d, and this program knows up to %d: %w", version, len(migrations), errNewerTables)
	}
	for version = max(version, 0); version < len(migrations); version++ {
		err := d.transact(ctx, func(ctx context.Context, tx Tx) error {
			return d.in(tx).exec(ctx, fmt.Sprintf(`INSERT INTO bridle_run_schema VALUES (%d); %s`, version+1, migrations[version]))
		})
		if err != nil {
			return fmt.Errorf("migrating to version %d: %w", version+1, err)
		}
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
