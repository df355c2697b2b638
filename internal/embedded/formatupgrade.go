package embedded

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"
)

// Upgraded returns when the folder was last upgraded from an older format, after which
// no older Muster could open it. It is zero for a folder that was made in this format.
func (t *Temporal) Upgraded() time.Time { return t.folder.stamp.Upgraded }

// upgradeFormat stamps the folder with this release's format, which older releases
// refuse. It fails while one of them uses the folder, because its workers would misread
// the runs that this release starts. The caller holds the setup lock.
func (f *folder) upgradeFormat() error {
	if f.stamp.Format == folderFormat {
		return nil
	}
	user, err := f.anyUser()
	if err != nil {
		return err
	}
	if user != "" {
		return fmt.Errorf("an older Muster is using it (process %s); stop that, or restart it if it is a service, then run this again", user)
	}
	f.stamp.Format = folderFormat
	f.stamp.Upgraded = time.Now().UTC()
	text, err := json.MarshalIndent(f.stamp, "", "  ")
	if err != nil {
		return err
	}
	// The owner's lock is on this very file, so it is not replaced. One small write
	// cannot be cut short by a kill, and spaces cover the rest of a longer stamp.
	info, err := f.stampFile.Stat()
	if err != nil {
		return err
	}
	_, err = f.stampFile.WriteAt(fmt.Appendf(nil, "%-*s\n", info.Size(), text), 0)
	return errors.Join(err, f.stampFile.Sync())
}

// anyUser returns the process id of a living user of the folder, or "".
func (f *folder) anyUser() (pid string, err error) {
	entries, err := fs.ReadDir(f.root.FS(), processesDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, entry := range entries {
		if !isIdentity(entry.Name()) {
			continue
		}
		if held, err := isLocked(f.root, processesDir+"/"+entry.Name()); held || err != nil {
			return strings.Split(entry.Name(), "-")[1], err
		}
	}
	return "", nil
}

func isLocked(root *os.Root, name string) (bool, error) {
	file, err := root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer file.Close()
	free, err := tryLock(file, syscall.LOCK_SH)
	return !free, err
}
