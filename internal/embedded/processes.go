package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// settleTime is how long after a process starts or ends workflows are still checked
	// on every call, because the server may hand one last task to a dead process's poll.
	settleTime = 2 * time.Second
	// maxReclaimed bounds what a long-lived process remembers.
	maxReclaimed = 50000
)

// processes tells which users of a folder are alive. Each holds a lock on a
// file named after its Temporal identity. Unlike a process id, that is never
// reused, and it means the same in every container that shares the folder.
type processes struct {
	root *os.Root
	self string
	lock *os.File

	mu        sync.Mutex
	modified  time.Time       // of the directory, which every arrival and departure changes
	changedAt time.Time       // when that was noticed
	reclaimed map[string]bool // workflows that have been reclaimed since then
}

func register(folder *os.Root) (*processes, error) {
	if err := folder.MkdirAll(processesDir, 0o700); err != nil {
		return nil, err
	}
	root, err := folder.OpenRoot(processesDir)
	if err != nil {
		return nil, err
	}
	p := &processes{root: root, reclaimed: map[string]bool{}}
	for p.lock == nil && err == nil {
		err = p.tryRegister()
	}
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	p.removeDead()
	return p, nil
}

// tryRegister leaves p.lock nil if another process swept the file away between
// its creation and its lock.
func (p *processes) tryRegister() error {
	p.self = fmt.Sprintf("muster-%d-%s", os.Getpid(), randomID())
	file, err := p.root.OpenFile(p.self, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	locked, err := tryLock(file, syscall.LOCK_EX)
	if !locked || !p.listed(p.self) {
		return errors.Join(err, file.Close())
	}
	p.lock = file
	return nil
}

func (p *processes) listed(identity string) bool {
	_, err := p.root.Stat(identity)
	return err == nil
}

func isIdentity(s string) bool {
	parts := strings.Split(s, "-")
	return len(parts) == 3 && parts[0] == "muster" && isID(parts[2])
}

// dead reports whether the process has certainly ended, and if so removes its file.
func (p *processes) dead(identity string) bool {
	if identity == p.self || !isIdentity(identity) {
		return false
	}
	file, err := p.root.Open(identity)
	if err != nil {
		// If our own file is missing too, someone deleted those of the living.
		return errors.Is(err, fs.ErrNotExist) && p.listed(p.self)
	}
	defer file.Close()
	// The lock is shared, so that two processes that check at once do not mistake each
	// other for the holder.
	free, _ := tryLock(file, syscall.LOCK_SH)
	if free {
		_ = p.root.Remove(identity) // someone else may have
	}
	return free
}

func (p *processes) removeDead() {
	entries, _ := fs.ReadDir(p.root.FS(), ".") // an unreadable folder proves no death
	for _, e := range entries {
		p.dead(e.Name())
	}
}

// needsReclaim reports whether a process may have died since the workflow was last
// reclaimed. If so, call markReclaimed after reclaiming it.
func (p *processes) needsReclaim(workflowID string) (needsReclaim bool, markReclaimed func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeDead()
	info, err := p.root.Stat(".")
	if err != nil {
		return true, func() {}
	}
	if !info.ModTime().Equal(p.modified) || len(p.reclaimed) >= maxReclaimed {
		p.modified = info.ModTime()
		p.changedAt = time.Now()
		p.reclaimed = map[string]bool{}
	}
	// If a process starts or ends meanwhile, the map is replaced and this entry is
	// discarded.
	reclaimed := p.reclaimed
	isSettled := time.Since(p.changedAt) > settleTime
	return !reclaimed[workflowID], func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		reclaimed[workflowID] = isSettled
	}
}

func (p *processes) close() error {
	_ = p.root.Remove(p.self) // gone already if the folder was deleted
	return errors.Join(p.lock.Close(), p.root.Close())
}
