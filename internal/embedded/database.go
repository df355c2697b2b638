package embedded

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	sqliteschema "go.temporal.io/server/schema/sqlite"
	"google.golang.org/protobuf/types/known/durationpb"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"
)

const (
	retention = 30 * 24 * time.Hour
	// maxFullCheck is the largest database that every start reads in full.
	// Damage to a larger one is reported when the server comes upon it.
	maxFullCheck = 4 << 20
)

// These errors have SQLite's own text, by which they are recognized in the server's log.
var (
	errCorrupt  = errors.New("database disk image is malformed")
	errFull     = errors.New("database or disk is full")
	errIO       = errors.New("disk I/O error")
	errReadOnly = errors.New("attempt to write a readonly database")
)

// isDiskError reports whether the disk is full or failing. It compares text, because the
// server does not wrap SQLite's errors.
func isDiskError(err error) bool {
	return slices.ContainsFunc([]error{errFull, errIO, syscall.ENOSPC, syscall.EDQUOT}, func(known error) bool {
		return strings.Contains(err.Error(), known.Error())
	})
}

func sqlConfig(path string, attributes map[string]string) *config.SQL {
	attributes["mode"] = "rw" // never create
	return &config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: uriPath(path), ConnectAttributes: attributes}
}

// uriPath keeps ?, # and % in a folder's name from being read as URI syntax.
func uriPath(path string) string { return (&url.URL{Path: path}).EscapedPath() }

func keywordTypes(names []string) map[string]enumspb.IndexedValueType {
	types := make(map[string]enumspb.IndexedValueType, len(names))
	for _, name := range names {
		types[name] = enumspb.INDEXED_VALUE_TYPE_KEYWORD
	}
	return types
}

func createDatabase(path string, keywords []string) error {
	namespace, err := sqliteschema.NewNamespaceConfig(clusterName, Namespace, false, keywordTypes(keywords))
	if err != nil {
		return err
	}
	namespace.Detail.Config.Retention = durationpb.New(retention)

	// SQLite would make the file readable by all. Its side files copy this mode.
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Temporal never closes this connection, so it must keep nothing in a side
	// file that a rename would leave behind.
	cfg := sqlConfig(path, map[string]string{"journal_mode": "memory", "synchronous": "off"})
	if err = sqliteschema.SetupSchema(cfg); err == nil {
		err = sqliteschema.CreateNamespaces(cfg, namespace)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// checkDatabase looks for damage before the server starts, because the server would
// retry a damaged database for ever.
func checkDatabase(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		return damaged(path, errors.New("the file is empty"))
	}
	err = withDatabase(path, "ro", func(db *sql.DB) error {
		var verdict string
		err := db.QueryRow("SELECT 'ok' FROM namespaces WHERE name = ?", Namespace).Scan(&verdict)
		if err == nil && info.Size() <= maxFullCheck {
			err = db.QueryRow("PRAGMA quick_check(1)").Scan(&verdict)
		}
		if err == nil && verdict != "ok" {
			return errCorrupt
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case isDamage(err):
		return damaged(path, err)
	default:
		return fmt.Errorf("read %s: %w; check the file's permissions and the free space on its disk", filepath.Base(path), err)
	}
}

func isDamage(err error) bool {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		code := e.Code() & 0xff // the rest is detail
		return code == sqlitelib.SQLITE_CORRUPT || code == sqlitelib.SQLITE_NOTADB || code == sqlitelib.SQLITE_ERROR
	}
	return errors.Is(err, errCorrupt) || errors.Is(err, sql.ErrNoRows)
}

func damaged(path string, cause error) error {
	return fmt.Errorf("its database %s is damaged: %w; %s", filepath.Base(path), cause, startAfresh)
}

// checkpoint folds the write-ahead log into the database, as closing would if
// Temporal ever closed it, so that the next start need not replay it.
func checkpoint(path string) error {
	return withDatabase(path, "rw", func(db *sql.DB) error {
		_, err := db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
		return err
	})
}

func withDatabase(path, mode string, use func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", "file:"+uriPath(path)+"?mode="+mode+"&_pragma=busy_timeout=5000")
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}
