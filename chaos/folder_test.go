//go:build chaos

package chaos

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// oneDoneAndOneAtClone builds a machine, and starts another under
// --on-failure destroy. It calls trouble when that one is to be cloned.
func (s *site) oneDoneAndOneAtClone(start func(args ...string) *process, trouble func(starter *process)) (names, command []string, starter *process) {
	s.t.Helper()
	names = []string{s.newMachine(proxmoxDHCP), s.newMachine(vcenterWinRM)}
	s.exits(0, start("up", "-m", s.mapOf(names[0]), "-y"))
	var once sync.Once
	s.intercept(func(c call) callAction {
		if c.name == "vCenter CloneVM_Task" {
			once.Do(func() { trouble(s.caller(c)) })
		}
		return callAction{}
	})
	command = []string{"up", "-m", s.mapOf(names...), "-y", "--on-failure", "destroy"}
	return names, command, start(command...)
}

// refuses requires a failure with each of texts, and that both VMs are still there.
func (s *site) refuses(p *process, texts ...string) {
	s.t.Helper()
	s.exits(1, p)
	s.t.Logf("%s", p.output()[strings.LastIndex(strings.TrimSpace(p.output()), "\n")+1:])
	for _, text := range texts {
		if !p.says(text) {
			s.t.Errorf("want %q in:\n%s", text, p.output())
		}
	}
	if !within(time.Minute, func() bool { return len(s.State().VMs) == 2 }) {
		s.t.Fatalf("want both VMs kept, got %+v", s.State().VMs)
	}
}

func TestADamagedStateFile(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	names, command, starter := s.oneDoneAndOneAtClone(s.start, (*process).kill)
	s.exits(bySignal, starter)
	databases, err := filepath.Glob(filepath.Join(s.stateDir, "*.db"))
	must(t, err)
	changes := s.Changes()
	for _, damage := range []struct {
		path  string
		spoil func([]byte) []byte
	}{
		{filepath.Join(s.stateDir, "format.json"), func(whole []byte) []byte { return whole[:len(whole)/2] }},
		{databases[0], func([]byte) []byte { return nil }},
		{databases[0], func(whole []byte) []byte { return bytes.Repeat([]byte("junk"), len(whole)/4) }},
	} {
		whole, err := os.ReadFile(damage.path)
		must(t, err)
		must(t, os.WriteFile(damage.path, damage.spoil(whole), 0o600))
		s.hit(fileDamaged, damage.path)
		s.refuses(s.start(command...), filepath.Base(damage.path), "damaged", "move")
		left, err := os.ReadFile(damage.path)
		must(t, err)
		if !bytes.Equal(left, damage.spoil(whole)) {
			t.Errorf("the damaged %s was written to", damage.path)
		}
		must(t, os.WriteFile(damage.path, whole, 0o600))
	}
	if made := s.Changes() - changes; made > 0 {
		t.Errorf("%d changing calls were made from a damaged folder", made)
	}

	must(t, os.RemoveAll(s.stateDir))
	s.exits(0, s.start(command...))
	s.require(wantedState{built: names})
}

// TestAFullDisk keeps the state folder on a small tmpfs, in a mount namespace of its own.
func TestAFullDisk(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	disk := t.TempDir()
	holder := s.launch("unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=48m,mode=700 tmpfs "$0" && echo mounted && exec sleep 1d`, disk)
	s.until("the tmpfs is mounted", func() bool { return holder.says("mounted\n") || holder.hasEnded() })
	if holder.hasEnded() {
		t.Skipf("this user may not mount a tmpfs in a namespace: %s", holder.output())
	}
	s.stateDir = filepath.Join(disk, "state")
	pid := fmt.Sprint(holder.command.Process.Pid)
	start := func(args ...string) *process {
		return s.launch("nsenter", append([]string{"--target", pid, "--user", "--mount", "--preserve-credentials", s.starter}, s.starterArguments(args...)...)...)
	}
	ballast := filepath.Join("/proc", pid, "root", disk, "ballast")
	fill := func(*process) {
		if err := os.WriteFile(ballast, make([]byte, 48<<20), 0o600); err == nil {
			t.Error("the disk did not fill")
		}
		s.hit(diskFilled, disk)
	}

	// So early in a run, SQLite's write-ahead log still has to grow.
	names, command, starter := s.oneDoneAndOneAtClone(start, fill)
	s.refuses(starter, "disk", "full", "paused")
	fill(nil)
	s.refuses(start(command...), "disk", "full")

	must(t, os.Remove(ballast))
	s.exits(0, start(command...))
	s.require(wantedState{built: names})
}

// TestAFileSizeLimit needs no namespace, so a write fails in mid-run on any host.
func TestAFileSizeLimit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	names, command, starter := s.oneDoneAndOneAtClone(s.start, func(starter *process) {
		if err := unix.Prlimit(starter.command.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1, Max: 1}, nil); err != nil {
			t.Error(err)
		}
		s.hit(diskFilled, "a limit on the size of files")
	})
	s.refuses(starter, "disk", "paused")
	s.exits(0, s.start(command...))
	s.require(wantedState{built: names})
}
