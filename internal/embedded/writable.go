package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"
)

const makeWritable = "every command writes there, even one that only looks: make it writable, or choose another with --state-dir"

// checkWritable must be called before anything is opened. SQLite would open a read-only
// database without complaint, and the server would then retry its writes for ever.
func (f *folder) checkWritable() error {
	if err := unix.Access(f.path, unix.W_OK); err != nil {
		return fmt.Errorf("it is read-only (%w); %s", err, makeWritable)
	}
	entries, err := fs.ReadDir(f.root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !isWrittenInPlace(entry.Name()) {
			continue
		}
		if err := unix.Access(f.join(entry.Name()), unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("its %s is read-only (%w); %s", entry.Name(), err, makeWritable)
		}
	}
	return nil
}

func isWrittenInPlace(name string) bool {
	database := strings.TrimSuffix(strings.TrimSuffix(name, "-wal"), "-shm")
	return isDatabase(database) || name == stampName || name == logName || name == processesDir
}
