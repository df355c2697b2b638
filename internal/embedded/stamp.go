package embedded

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	sqliteschema "go.temporal.io/server/schema/sqlite"

	"example.com/muster/internal/embedded/join"
)

// folderFormat must rise with any change that another version could misread.
// That includes a server upgrade that alters the visibility tables, which
// Temporal does without raising their version, and each rise of workflows.Format.
const folderFormat = join.Format

const startAfresh = "restore the folder from a backup, or move it aside to start afresh (machines are kept; run history is lost)"

// stamp records the versions that wrote a folder. Temporal neither records nor checks
// the version of an SQLite schema, and would run on the wrong one until it broke.
type stamp struct {
	Format           int    `json:"format"`
	Schema           string `json:"temporal_schema"`
	VisibilitySchema string `json:"temporal_visibility_schema"`
	// ID tells this folder from any other that has had the same path.
	ID string `json:"id"`
	// Upgraded is when the folder was raised to this format, if it began in another.
	Upgraded time.Time `json:"upgraded,omitzero"`
}

func newStamp() stamp {
	return stamp{
		Format:           folderFormat,
		Schema:           sqliteschema.Version,
		VisibilitySchema: sqliteschema.VisibilityVersion,
		ID:               randomID(),
	}
}

func readStamp(root *os.Root) (stamp, error) {
	data, err := readSmallFile(root, stampName)
	if err != nil {
		return stamp{}, err
	}
	var s stamp
	ours := newStamp()
	err = json.Unmarshal(data, &s)
	switch {
	case s.Format > ours.Format:
		return s, fmt.Errorf("a newer Muster wrote it (format %d, and this one reads %d); upgrade Muster, or choose another with --state-dir", s.Format, ours.Format)
	case err != nil || s.Format < 1 || !isID(s.ID):
		return s, fmt.Errorf("%s is damaged or of an unknown format; %s", stampName, startAfresh)
	case s.Schema != ours.Schema || s.VisibilitySchema != ours.VisibilitySchema:
		return s, fmt.Errorf("it has Temporal schema %q with visibility %q, and this Muster needs %q with %q; use the Muster that wrote it, or choose another with --state-dir",
			s.Schema, s.VisibilitySchema, ours.Schema, ours.VisibilitySchema)
	}
	return s, nil
}

func (s stamp) databaseName() string { return "temporal-" + s.ID + ".db" }

func isDatabase(name string) bool {
	id := strings.TrimSuffix(strings.TrimPrefix(name, "temporal-"), ".db")
	return isID(id) && name == stamp{ID: id}.databaseName()
}

const idBytes = 6

func randomID() string {
	var id [idBytes]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

func isID(s string) bool {
	id, err := hex.DecodeString(s)
	return err == nil && len(id) == idBytes
}

// readSmallFile reads at most 64 KiB, which is far more than any of the folder's JSON
// files holds.
func readSmallFile(root *os.Root, name string) ([]byte, error) {
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, 64<<10))
	return data, errors.Join(err, file.Close())
}

// writeJSON replaces a file in one step. The caller holds a lock that covers it.
func (f *folder) writeJSON(name string, value any) error {
	file, err := f.root.OpenFile(name+tempSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(file)
	encoder.SetIndent("", "  ")
	if err := errors.Join(encoder.Encode(value), file.Sync(), file.Close()); err != nil {
		return err
	}
	return f.root.Rename(name+tempSuffix, name)
}
