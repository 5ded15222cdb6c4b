package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"database/sql/driver"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// transact runs body in a transaction that holds the locks. It spells out BEGIN
// and COMMIT because sql.Tx can neither ask SQLite for its write lock nor try a
// busy COMMIT again.
func (s *Store) transact(ctx context.Context, locks []string, body func(*sql.Conn) error) error {
	begin := `BEGIN IMMEDIATE`
	if s.postgres {
		begin = beginPostgres(locks)
	} else {
		select {
		case s.writer <- struct{}{}:
			defer func() { <-s.writer }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	var conn *sql.Conn
	if err := whileBusy(ctx, func() (err error) { conn, err = s.db.Conn(ctx); return err }); err != nil {
		return err
	}
	defer conn.Close()

	committed := false
	defer func() {
		if !committed {
			rollBack(ctx, conn)
		}
	}()
	if err := exec(ctx, conn, begin); err != nil {
		return err
	}
	if err := body(conn); err != nil {
		return err
	}
	if err := finish(ctx, conn, `COMMIT`); err != nil {
		return err
	}
	committed = true
	return nil
}

// beginPostgres takes the locks in one order, so that no two transactions wait
// for each other. The timeout frees them if this process freezes.
func beginPostgres(locks []string) string {
	ids := make([]int64, len(locks))
	for i, name := range locks {
		sum := sha256.Sum256([]byte("bridle " + name))
		ids[i] = int64(binary.BigEndian.Uint64(sum[:]) >> 1)
	}
	slices.Sort(ids)
	var b strings.Builder
	b.WriteString(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'`)
	for _, id := range ids {
		fmt.Fprintf(&b, `; SELECT pg_advisory_xact_lock(%d)`, id)
	}
	return b.String()
}

// rollBack sees to it that conn does not go back to the pool in a transaction.
func rollBack(ctx context.Context, conn *sql.Conn) {
	if err := finish(ctx, conn, `ROLLBACK`); err != nil && !strings.Contains(err.Error(), "no transaction is active") {
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // makes the pool discard it
	}
}

// finish ends a transaction even if the caller has given up, since a COMMIT that
// is cut short leaves its outcome unknown.
func finish(ctx context.Context, conn *sql.Conn, statement string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return exec(ctx, conn, statement)
}

func exec(ctx context.Context, conn *sql.Conn, statement string) error {
	return whileBusy(ctx, func() error {
		_, err := conn.ExecContext(ctx, statement)
		return err
	})
}

// whileBusy repeats op while another connection holds SQLite's lock. The
// application's database may have no busy timeout, and SQLite ignores it at times.
func whileBusy(ctx context.Context, op func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		err := op()
		if err == nil || !strings.Contains(err.Error(), "database is locked") {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
	}
}
