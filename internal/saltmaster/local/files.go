package local

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

const (
	// maxKeySize is far beyond any key.
	maxKeySize = 64 << 10
	// writeTime is how long an empty file may be one that the master is writing.
	writeTime = time.Second
)

// readingOrder lists the buckets in the order in which keys move through them, so that a
// key that is being moved is not missed.
func readingOrder() []saltmaster.Bucket {
	return []saltmaster.Bucket{saltmaster.Denied, saltmaster.Pending, saltmaster.Accepted, saltmaster.Rejected}
}

func (r *route) MasterKey(context.Context) (fingerprint string, err error) {
	path := filepath.Join(r.master.PKIDir, "master.pub")
	fingerprint, err = readKey(path)
	if err != nil {
		return "", r.unreadable(err)
	}
	if fingerprint == "" || fingerprint == saltmaster.Unparsable {
		return "", machine.Fail(machine.MasterRefused, "there is no master's key at %s", path).
			WithRemedy("Check pki_dir, and start salt-master if it has never run. " + IfElsewhere)
	}
	return fingerprint, nil
}

func (r *route) List(context.Context) (saltmaster.Entries, error) {
	if err := r.checkFolder(); err != nil {
		return nil, err
	}
	all := saltmaster.Entries{}
	for _, bucket := range readingOrder() {
		files, err := os.ReadDir(filepath.Join(r.master.PKIDir, string(bucket)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, r.unreadable(err)
		}
		for _, file := range files {
			if !file.IsDir() && !strings.HasPrefix(file.Name(), ".") {
				all[bucket] = append(all[bucket], file.Name())
			}
		}
	}
	return all, nil
}

func (r *route) Keys(_ context.Context, ids []string) (map[string]saltmaster.Keys, error) {
	if err := r.checkFolder(); err != nil {
		return nil, err
	}
	all := map[string]saltmaster.Keys{}
	for _, id := range ids {
		all[id] = saltmaster.Keys{}
		for _, bucket := range readingOrder() {
			fingerprint, err := readKey(filepath.Join(r.master.PKIDir, string(bucket), id))
			if err != nil {
				return nil, r.unreadable(err)
			}
			if fingerprint != "" {
				all[id][bucket] = fingerprint
			}
		}
	}
	return all, nil
}

// checkFolder fails for a wrong pki_dir, which would otherwise look like a master without
// keys.
func (r *route) checkFolder() error {
	if _, err := os.Stat(filepath.Join(r.master.PKIDir, "master.pub")); err != nil {
		return r.unreadable(err)
	}
	return nil
}

// readKey gives no fingerprint where there is no entry.
func readKey(path string) (fingerprint string, err error) {
	for waited := time.Duration(0); ; waited += writeTime / 20 {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return "", unlessMissing(err)
		}
		// Up to 3007 the master creates a key's file, and then fills it.
		if info.Size() > 0 || time.Since(info.ModTime()) > writeTime || waited > writeTime {
			break
		}
		time.Sleep(writeTime / 20)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", unlessMissing(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeySize))
	return saltmaster.Fingerprint(string(text)), err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (r *route) unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return r.notPermitted(err.Error())
	}
	return machine.Fail(machine.MasterRefused, "the keys of %s cannot be read: %v", r, err).
		WithRemedy("Check that pki_dir is the master's own.").Retry()
}
