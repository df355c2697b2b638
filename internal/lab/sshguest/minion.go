package sshguest

import (
	"os"
	"path/filepath"
	"syscall"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/standin"
)

// minions signs in for each stand-in minion that starts during one boot. Even a minion
// that exits at once presents its key, as a real one might have.
type minions struct {
	network    sim.LinuxNetwork
	violations *sim.Violations
	root       string
	// seen is keyed by the folder in which each minion left its copy of /etc/salt.
	seen map[string]*standin.Minion
}

func (m *minions) serve() {
	if m.seen == nil {
		m.seen = map[string]*standin.Minion{}
	}
	copies, _ := filepath.Glob(filepath.Join(m.root, "run/minions/*.ready")) // the pattern is valid
	for _, dir := range copies {
		if m.seen[dir] == nil {
			started, err := standin.ReadMinion(os.DirFS(dir), m.network)
			if err != nil {
				m.violations.Addf("a minion was started that cannot work: %v", err)
			}
			m.seen[dir] = started
			started.SignIn()
		}
		if isLocked(filepath.Join(dir, "lock")) {
			m.seen[dir].SignIn()
		} else {
			m.seen[dir].Disconnect()
		}
	}
}

func isLocked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}
