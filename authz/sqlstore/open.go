package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite" // the "sqlite" driver
)

const poolSize = 10

// notAPath matches what was more likely meant as a connection string: a scheme
// (longer than a drive letter), one that lost its colon, user:password@, or key=value.
var notAPath = regexp.MustCompile(`(?i)^\s*[a-z][a-z0-9+.-]+[:;]|^\s*postgres(ql)?//|://|:[^\\/]*@|^\s*\w+\s*=|password=|^:memory:$`)

// Open returns the store that dsn names: a postgres:// URL, or the path of a
// SQLite file, which it creates for its owner alone if it is missing. No error
// repeats a password.
func Open(ctx context.Context, dsn string) (*Store, error) {
	open := openSQLite
	if strings.HasPrefix(dsn, "postgres://") || strings.HasPrefix(dsn, "postgresql://") {
		open = openPostgres
	}
	db, name, err := open(dsn)
	if err != nil {
		return nil, fmt.Errorf("sqlstore: %w", err)
	}
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	s, err := New(ctx, db)
	if err != nil {
		db.Close()
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	s.ownsDB = true
	return s, nil
}

func openPostgres(dsn string) (db *sql.DB, name string, err error) {
	// The parsers' errors quote the URL. And a password with a bare / ? or # can
	// parse, with its pieces taken for a host and a database, which errors name.
	malformed := errors.New("the PostgreSQL URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? # % in a value percent-encoded, and check its options")
	_, rest, _ := strings.Cut(dsn, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[end:], "@") || strings.Count(rest, "@") > 1 {
		return nil, "", malformed
	}
	config, err := pgx.ParseConfig(dsn)
	if unread, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, "", fmt.Errorf("a file that the PostgreSQL URL names: %w", unread)
	} else if err != nil {
		return nil, "", malformed
	}
	return stdlib.OpenDB(*config), "PostgreSQL at " + config.Host, nil
}

func openSQLite(path string) (db *sql.DB, name string, err error) {
	if strings.TrimSpace(path) == "" || notAPath.MatchString(path) {
		return nil, "", errors.New("a store is a postgres:// URL or the path of a SQLite file, and this looks like neither (start an unusual file name with ./)")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, "", err
	}
	// An existing file is left unopened: closing it would drop the locks that SQLite holds on it.
	switch f, err := os.OpenFile(absolute, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); {
	case err == nil:
		f.Close()
	case !errors.Is(err, fs.ErrExist):
		return nil, "", err
	}
	uri := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(absolute), "/"),
		RawQuery: "_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)",
	}
	db, err = sql.Open("sqlite", uri.String())
	return db, path, err
}
