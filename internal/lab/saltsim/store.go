package saltsim

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/saltmaster"
)

// store holds the text of each entry. The master's lock guards it.
type store interface {
	get(bucket saltmaster.Bucket, id string) (text string, ok bool)
	set(bucket saltmaster.Bucket, id, text string)
	unset(bucket saltmaster.Bucket, id string)
	ids(bucket saltmaster.Bucket) []string
}

type memoryStore map[saltmaster.Bucket]map[string]string

func (s memoryStore) get(bucket saltmaster.Bucket, id string) (string, bool) {
	text, ok := s[bucket][id]
	return text, ok
}

func (s memoryStore) set(bucket saltmaster.Bucket, id, text string) {
	if s[bucket] == nil {
		s[bucket] = map[string]string{}
	}
	s[bucket][id] = text
}

func (s memoryStore) unset(bucket saltmaster.Bucket, id string) { delete(s[bucket], id) }

func (s memoryStore) ids(bucket saltmaster.Bucket) []string {
	return slices.Collect(maps.Keys(s[bucket]))
}

// fileStore keeps the keys in a pki_dir. It caches nothing, so a change to a file takes
// effect at once.
type fileStore struct {
	dir        string
	violations *sim.Violations
}

// newFileStore deletes any minion keys that an earlier master left in dir.
func newFileStore(dir, publicKey string, violations *sim.Violations) (fileStore, error) {
	for _, bucket := range saltmaster.Buckets() {
		folder := filepath.Join(dir, string(bucket))
		if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o700)); err != nil {
			return fileStore{}, err
		}
	}
	return fileStore{dir, violations}, os.WriteFile(filepath.Join(dir, "master.pub"), []byte(publicKey), 0o600)
}

func (s fileStore) path(bucket saltmaster.Bucket, id string) string {
	return filepath.Join(s.dir, string(bucket), filepath.Base(id))
}

func (s fileStore) get(bucket saltmaster.Bucket, id string) (string, bool) {
	text, err := os.ReadFile(s.path(bucket, id))
	return string(text), err == nil
}

// set leaves the file empty for a moment, as Salt does up to 3007.
func (s fileStore) set(bucket saltmaster.Bucket, id, text string) {
	s.reportError(os.WriteFile(s.path(bucket, id), []byte(text), 0o600))
}

func (s fileStore) unset(bucket saltmaster.Bucket, id string) {
	if err := os.Remove(s.path(bucket, id)); !errors.Is(err, fs.ErrNotExist) {
		s.reportError(err)
	}
}

func (s fileStore) ids(bucket saltmaster.Bucket) []string {
	files, err := os.ReadDir(filepath.Join(s.dir, string(bucket)))
	s.reportError(err)
	var ids []string
	for _, file := range files {
		if !file.IsDir() && !strings.HasPrefix(file.Name(), ".") {
			ids = append(ids, file.Name())
		}
	}
	return ids
}

func (s fileStore) reportError(err error) {
	if err != nil {
		s.violations.Addf("salt: the master cannot use its pki_dir: %v", err)
	}
}
