package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"modernc.org/sqlite"
)

// connect opens a database by the driver's name, as Temporal's plugin does.
func connect(t *testing.T, path string) *sql.Conn {
	t.Helper()
	db, err := sql.Open("sqlite", "file:"+uriPath(path)+"?_pragma=journal_mode=wal")
	must(t, err)
	conn, err := db.Conn(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(conn.Close(), db.Close())) })
	return conn
}

// numbers returns a connection to a new database whose table n holds 1, 2 and 3.
func numbers(t *testing.T) (conn *sql.Conn, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "test.db")
	conn = connect(t, path)
	execute(t, conn, "CREATE TABLE n (v INTEGER PRIMARY KEY); INSERT INTO n VALUES (1), (2), (3)")
	return conn, path
}

func execute(t *testing.T, conn *sql.Conn, query string, args ...any) {
	t.Helper()
	_, err := conn.ExecContext(t.Context(), query, args...)
	must(t, err)
}

func wantNumber(t *testing.T, conn *sql.Conn, want int, query string, args ...any) {
	t.Helper()
	var got int
	must(t, conn.QueryRowContext(t.Context(), query, args...).Scan(&got))
	if got != want {
		t.Errorf("%s with %v gave %d, want %d", query, args, got, want)
	}
}

func idleStatements(t *testing.T, conn *sql.Conn) (idle map[string]sqliteStmt) {
	t.Helper()
	must(t, conn.Raw(func(raw any) error {
		idle = maps.Clone(raw.(*cachingConn).idle)
		return nil
	}))
	return idle
}

const numbersFrom = "SELECT v FROM n WHERE v >= ? ORDER BY v"

func TestAStatementIsPreparedOnceAndTheCacheIsBounded(t *testing.T) {
	conn, _ := numbers(t)
	wantNumber(t, conn, 1, numbersFrom, 1)
	first := idleStatements(t, conn)[numbersFrom]
	wantNumber(t, conn, 2, numbersFrom, 2)
	if first == nil || idleStatements(t, conn)[numbersFrom] != first {
		t.Error("the statement was prepared again")
	}
	for i := range 2 * maxCachedStatements {
		wantNumber(t, conn, i, fmt.Sprint("SELECT ", i))
	}
	if count := len(idleStatements(t, conn)); count > maxCachedStatements {
		t.Errorf("%d statements are kept", count)
	}
}

func TestAQueryCanRunWhileItsOwnRowsAreRead(t *testing.T) {
	conn, _ := numbers(t)
	wantNumber(t, conn, 1, numbersFrom, 1)
	rows, err := conn.QueryContext(t.Context(), numbersFrom, 1)
	must(t, err)
	defer rows.Close()
	count := 0
	for rows.Next() && count < 10 {
		count++
		wantNumber(t, conn, 3, numbersFrom, 3)
	}
	must(t, rows.Err())
	if count != 3 {
		t.Errorf("got %d rows, want 3", count)
	}
}

func TestACachedStatementSurvivesAnErrorAndHoldsNoLock(t *testing.T) {
	conn, path := numbers(t)
	const insert = "INSERT INTO n VALUES (?)"
	_, err := conn.ExecContext(t.Context(), insert, 1)
	// Temporal recognizes a duplicate key by this type.
	if _, ok := errors.AsType[*sqlite.Error](err); !ok {
		t.Errorf("a duplicate key gave %v", err)
	}
	execute(t, conn, insert, 4)

	const count = "WITH RECURSIVE c(i) AS (SELECT min(v) FROM n UNION ALL SELECT i+1 FROM c WHERE i < ?) SELECT count(*) FROM c"
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := conn.QueryRowContext(brief, count, int64(1)<<60).Scan(new(int)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an endless query gave %v", err)
	}
	wantNumber(t, conn, 5, count, 5)

	// This reads only the first row. A statement that was left at that point would keep
	// the log from being truncated, and the checkpoint would report 1 for busy.
	wantNumber(t, conn, 1, numbersFrom, 1)
	other := connect(t, path)
	wantNumber(t, other, 4, numbersFrom, 4)
	var busy int
	must(t, other.QueryRowContext(t.Context(), "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, new(int), new(int)))
	if busy != 0 {
		t.Error("the checkpoint was blocked")
	}
}
