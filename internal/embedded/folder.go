package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/muster/internal/embedded/join"
)

const (
	stampName    = "format.json"
	endpointName = join.EndpointFile
	logName      = "temporal.log"
	processesDir = join.ProcessesDir
	// tempSuffix ends the name of a file that is still being written.
	tempSuffix = ".new"
)

// folder is an open state folder. Files are reached through root, never by
// path, so that a new folder made in the place of a deleted one is out of
// reach. SQLite needs a path, so each folder's database has a name of its own.
type folder struct {
	path  string
	root  *os.Root
	stamp stamp
	// stampFile carries the owner's lock. A separate lock file would invite
	// someone to delete it as stale, which would allow two owners.
	stampFile *os.File
}

// DefaultStateDir names the state folder that belongs to a config folder.
func DefaultStateDir(configDir string) (string, error) { return join.DefaultStateDir(configDir) }

// Exists reports whether stateDir holds any state. It is true for a folder that cannot
// be read, so that Open reports what is wrong with it.
func Exists(stateDir string) bool {
	entries, err := os.ReadDir(stateDir)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() == stampName || isDatabase(e.Name())
	})
}

func openFolder(ctx context.Context, dir string, keywords []string) (_ *folder, err error) {
	if dir == "" {
		return nil, errors.New("no state folder was given")
	}
	f := &folder{}
	if f.path, err = join.Resolve(dir); err != nil {
		return nil, fmt.Errorf("state folder %s: %w", dir, err)
	}
	if err := os.MkdirAll(f.path, 0o700); err != nil {
		return nil, f.wrap(fmt.Errorf("%w; choose another with --state-dir", err))
	}
	if f.root, err = os.OpenRoot(f.path); err != nil {
		return nil, f.wrap(fmt.Errorf("%w; choose another with --state-dir", err))
	}
	if err := f.prepare(ctx, keywords); err != nil {
		return nil, f.wrap(errors.Join(err, f.root.Close()))
	}
	return f, nil
}

func (f *folder) prepare(ctx context.Context, keywords []string) error {
	info, err := f.root.Stat(".")
	if err != nil {
		return err
	}
	if err := join.CheckTrusted(info, os.Geteuid()); err != nil {
		return err
	}
	if err := f.checkWritable(); err != nil {
		return err
	}
	unlock, err := f.lockSetup(ctx)
	if err != nil {
		return fmt.Errorf("wait for another process to set it up: %w", err)
	}
	defer unlock()

	f.stamp, err = readStamp(f.root)
	if errors.Is(err, fs.ErrNotExist) {
		err = f.create(keywords)
	}
	if err != nil {
		return err
	}
	if err := f.makePrivate(); err != nil {
		return err
	}
	if err := f.installDatabase(); err != nil {
		return err
	}
	if f.stampFile, err = f.root.OpenFile(stampName, os.O_RDWR, 0); err != nil {
		return err
	}
	if err := f.upgradeFormat(); err != nil {
		return errors.Join(err, f.stampFile.Close())
	}
	return nil
}

func (f *folder) makePrivate() error {
	if private, err := f.private(); private || err != nil {
		return err
	}
	return f.root.Chmod(".", 0o700)
}

func (f *folder) private() (bool, error) {
	info, err := f.root.Stat(".")
	return err == nil && info.Mode().Perm() == 0o700, err
}

// create builds the database under a temporary name, then writes the stamp. If the
// process is killed before the stamp, the next one removes the leftovers. If it is
// killed after, the next one only has to call installDatabase.
func (f *folder) create(keywords []string) error {
	if err := f.removeLeftovers(); err != nil {
		return err
	}
	if err := f.makePrivate(); err != nil {
		return err
	}
	f.stamp = newStamp()
	if err := createDatabase(f.database()+tempSuffix, keywords); err != nil {
		return fmt.Errorf("create the database: %w", err)
	}
	if err := f.writeJSON(stampName, f.stamp); err != nil {
		return err
	}
	return f.writeBinding("")
}

// removeLeftovers deletes half-made databases from a folder that has no stamp. It
// refuses, without any change, a folder that seems to be used for something else.
func (f *folder) removeLeftovers() error {
	entries, err := fs.ReadDir(f.root.FS(), ".")
	if err != nil {
		return err
	}
	private, err := f.private()
	if err != nil {
		return err
	}
	var leftovers []string
	for _, e := range entries {
		name := e.Name()
		switch finished := strings.TrimSuffix(name, tempSuffix); {
		case isDatabase(name):
			return fmt.Errorf("it holds %s but no %s, so its format is unknown; %s", name, stampName, startAfresh)
		case isDatabase(finished):
			leftovers = append(leftovers, name)
		case !private && finished != stampName && name != "lost+found":
			// Taking a folder such as /etc private would lock everyone else out.
			return fmt.Errorf("it holds other files, such as %s, and is not private; give --state-dir a folder of its own", name)
		}
	}
	for _, name := range leftovers {
		if err := f.root.Remove(name); err != nil {
			return err
		}
	}
	return nil
}

func (f *folder) installDatabase() error {
	name := f.stamp.databaseName()
	if _, err := f.root.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err := f.root.Rename(name+tempSuffix, name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its database %s is missing; %s", name, startAfresh)
	}
	if err != nil {
		return err
	}
	return f.sync()
}

// lockSetup keeps other processes from setting the folder up at the same time.
func (f *folder) lockSetup(ctx context.Context) (unlock func(), err error) {
	dir, err := f.root.Open(".")
	if err != nil {
		return nil, err
	}
	if err := waitForLock(ctx, dir); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return func() {
		releaseLock(dir)
		_ = dir.Close() // nothing was written
	}, nil
}

// lockOwner waits until no other process owns the folder.
func (f *folder) lockOwner(ctx context.Context) (unlock func(), err error) {
	if err := waitForLock(ctx, f.stampFile); err != nil {
		return nil, err
	}
	return func() { releaseLock(f.stampFile) }, nil
}

func (f *folder) sync() error {
	dir, err := f.root.Open(".")
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// gone reports whether the path no longer leads to this folder's database.
func (f *folder) gone() bool {
	_, err := os.Stat(f.database())
	return errors.Is(err, fs.ErrNotExist)
}

func (f *folder) database() string { return f.join(f.stamp.databaseName()) }

func (f *folder) join(name string) string { return filepath.Join(f.path, name) }

func (f *folder) wrap(err error) error {
	if isDiskError(err) {
		err = fmt.Errorf("%w; its disk is full or failing: make room on it, then run the same command again (machines and runs are kept)", err)
	}
	if errors.Is(err, errReadOnly) {
		err = fmt.Errorf("%w; make it writable again, then run the same command again (machines and runs are kept)", err)
	}
	return fmt.Errorf("state folder %s: %w", f.path, err)
}

func (f *folder) close() error { return errors.Join(f.stampFile.Close(), f.root.Close()) }
