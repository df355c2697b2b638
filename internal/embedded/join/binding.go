package join

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
)

const (
	// BindingFile has the path of the configuration folder that a state folder's runs
	// began with, on one line. It is empty until a command has worked in the folder.
	BindingFile = "config-folder"
	// ProcessesDir has a file for each process that may own the state folder. Whoever
	// relies on the binding holds a shared lock on the directory itself.
	ProcessesDir = "processes"
)

// ReadBinding returns the configuration folder that a state folder is bound to, or "".
// The error is fs.ErrNotExist for a folder of a release that recorded none.
func ReadBinding(root *os.Root) (string, error) {
	text, err := root.ReadFile(BindingFile)
	return strings.TrimSuffix(string(text), "\n"), err
}

// SameFolder reports whether two paths lead to one folder now. So a folder that was
// restored in its place is the same, and so is one that was moved and left a link.
func SameFolder(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	first, err := Resolve(a)
	second, otherErr := Resolve(b)
	if err == nil && otherErr == nil && first == second {
		return true
	}
	// One folder may be mounted in two places.
	firstInfo, err := os.Stat(a)
	secondInfo, otherErr := os.Stat(b)
	return err == nil && otherErr == nil && os.SameFile(firstInfo, secondInfo)
}

// bindingLock keeps a state folder bound to one configuration folder, for a client that
// starts runs in it.
type bindingLock struct {
	mu sync.Mutex
	// configDir is empty until the first connection if the client has no site of its own.
	configDir string
	lock      *os.File
}

// renew is called for each connection, as the state folder may have been made anew.
func (h *bindingLock) renew(stateDir string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	root, err := os.OpenRoot(stateDir)
	if err != nil {
		return err
	}
	defer root.Close()
	lock, err := root.Open(ProcessesDir)
	if err != nil {
		return err
	}
	bound, err := h.check(root, lock)
	if err != nil {
		return errors.Join(err, lock.Close())
	}
	if h.lock != nil {
		_ = h.lock.Close() // nothing was written
	}
	h.configDir = bound
	h.lock = lock
	return nil
}

func (h *bindingLock) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lock != nil {
		_ = h.lock.Close() // nothing was written
	}
}

func (h *bindingLock) check(root *os.Root, lock *os.File) (bound string, err error) {
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); err != nil {
		return "", fmt.Errorf("it is being bound to a configuration folder: %w", err)
	}
	bound, err = ReadBinding(root)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case bound == "":
		return "", ErrNoOwner
	case h.configDir != "" && bound != h.configDir && !SameFolder(bound, h.configDir):
		return "", fmt.Errorf("it is used with the configuration folder %s, and this is for %s", bound, h.configDir)
	}
	return bound, nil
}
