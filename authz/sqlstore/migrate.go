package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
)

// migrations[n] takes the schema from version n to n+1. One that has been
// released never changes.
var migrations = []struct{ sqlite, postgres string }{{
	sqlite: `CREATE TABLE bridle_entries (key TEXT PRIMARY KEY, value TEXT NOT NULL, expires INTEGER) WITHOUT ROWID;
		CREATE INDEX bridle_entries_expires ON bridle_entries (expires) WHERE expires IS NOT NULL`,
	postgres: `CREATE TABLE bridle_entries (key text COLLATE "C" PRIMARY KEY, value text NOT NULL, expires bigint);
		CREATE INDEX bridle_entries_expires ON bridle_entries (expires) WHERE expires IS NOT NULL`,
}}

const selectVersion = `SELECT coalesce(max(version), 0) FROM bridle_schema`

func (s *Store) migrate(ctx context.Context) error {
	// Tables that are up to date need no lock, and no right to create tables.
	var version int
	if err := s.db.QueryRowContext(ctx, selectVersion).Scan(&version); err == nil && version == len(migrations) {
		return nil
	}
	return s.transact(ctx, []string{"schema"}, func(conn *sql.Conn) error {
		if err := exec(ctx, conn, `CREATE TABLE IF NOT EXISTS bridle_schema (version integer PRIMARY KEY)`); err != nil {
			return err
		}
		if err := conn.QueryRowContext(ctx, selectVersion).Scan(&version); err != nil {
			return err
		}
		if version > len(migrations) {
			return fmt.Errorf("the store's schema is version %d, and this program knows up to %d: upgrade Bridle", version, len(migrations))
		}
		for version = max(version, 0); version < len(migrations); version++ {
			script := migrations[version].sqlite
			if s.postgres {
				script = migrations[version].postgres
			}
			if err := exec(ctx, conn, fmt.Sprintf(`%s; INSERT INTO bridle_schema VALUES (%d)`, script, version+1)); err != nil {
				return fmt.Errorf("migrating to version %d: %w", version+1, err)
			}
		}
		return nil
	})
}
