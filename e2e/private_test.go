package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastlinux"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/machine"
)

// privateMark is in each value that must stay out of history. These tests put it only
// under keys whose names do not suggest a secret.
const privateMark = "plum7"

func privateSettings(from string) []string {
	return strings.Split(strings.ReplaceAll(`script_env: {DB_PW_FROM: plum7-env-FROM}
minion: {s3.key_FROM: plum7-minion-FROM}
grains: {dsn_FROM: [plum7-grain-FROM]}
script_args: stable plum7-arg-FROM
preflight_cmds: [echo plum7-before-FROM >> /tmp/order]
inline_script: [echo plum7-after-FROM >> /tmp/order]`, "FROM", from), "\n")
}

// writePrivateMap has web set all the private settings, over a profile that does too.
func (s *site) writePrivateMap() {
	s.t.Helper()
	s.write("web.map", "%s:\n  - web:\n      cores: 3\n      grain: plum7-misspelt\n      %s\n  - db\n",
		s.profile(cloudImage, privateSettings("profile")...), strings.Join(privateSettings("map"), "\n      "))
}

func (s *site) gaveThePrivateSettings() {
	s.t.Helper()
	for name, from := range map[string]string{"web": "map", "db": "profile"} {
		files := s.linux(name).Facts().Files
		equal(s.t, name+"'s commands", "plum7-before-"+from+"\nplum7-after-"+from+"\n", files["/tmp/order"])
		contains(s.t, files[fastlinux.ArgumentsFile], "plum7-arg-"+from)
		contains(s.t, files["/etc/salt/minion"], "plum7-minion-profile", "plum7-minion-"+from)
		equal(s.t, name+"'s grain", any([]any{"plum7-grain-" + from}), s.Master.Grains(name)["dsn_"+from])
	}
}

// storedAnywhere reports whether a file of the state folder, or a command's output, has text.
func (s *site) storedAnywhere(text string) (found bool) {
	s.t.Helper()
	must(s.t, filepath.WalkDir(s.stateDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			found = found || bytes.Contains(content, []byte(text))
		}
		return err
	}))
	for _, p := range *s.processes {
		found = found || strings.Contains(p.output(), text)
	}
	return found
}

func TestPrivateSettingsReachTheGuestAndNotTheStateFolder(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.writePrivateMap()
	s.start("plan", "-m", "web.map").exits(0)
	s.start("up", "-m", "web.map", "-y").ends(machine.Ready, machine.Ready)
	s.gaveThePrivateSettings()

	s.write("more.map", `%s:
  - loud: {grains: {dsn: plum7-grain}, inline_script: ["echo plum7-word is bad && exit 3"], description: fig9-public}
vcenter-windows:
  - win: {win_run_once: [cmd /c echo plum7-once]}
`, cloudImage)
	up := s.start("up", "-m", "more.map", "-y").exits(1)
	contains(t, up.result("loud").Failure.Message, "******** is bad")
	equal(t, "win", machine.Ready, up.result("win").Status)
	s.start("doctor", "loud").exits(1)
	s.start("destroy", "-m", "web.map", "-y").exits(0)

	equal(t, "whether the search finds a public setting, and a private one", []bool{true, false},
		[]bool{s.storedAnywhere("fig9-public"), s.storedAnywhere(privateMark)})
}

func TestAMapsPrivateSettingsTravelSealedToRemoteWorkers(t *testing.T) {
	s := newWorkerSite(t)
	s.writePrivateMap()
	// Only the client has the map.
	path := filepath.Join(t.TempDir(), "web.map")
	must(t, os.Rename(filepath.Join(s.configDir, "web.map"), path))
	first := s.startWorker(s.configDir).getsReady()
	s.start("plan", "-m", path).exits(0)

	hold := s.Cluster.HoldClone(pvesim.Stub)
	up := s.start("up", "-m", path, "-y")
	up.until("the clone is under way", closed(hold.Reached()))
	text, err := os.ReadFile(path)
	must(t, err)
	joined := s.start("up", "-m", path, "-y", "web")
	joined.untilItSays("clone")
	must(t, os.Remove(path))
	// A worker that never saw the client can open it too.
	first.signal(syscall.SIGTERM)
	first.exits(0)
	hold.Release()
	s.startWorker(s.configDir)
	up.ends(machine.Ready, machine.Ready)
	joined.ends(machine.Ready)
	s.gaveThePrivateSettings()

	must(t, os.WriteFile(path, text, 0o600))
	s.start("destroy", "-m", path, "-y").exits(0)
	histories := s.allHistories("web")
	contains(t, histories, `"cores":3`)
	if strings.Contains(histories, privateMark) {
		t.Error("a history holds a private setting")
	}
}

func TestAnApprovalDoesNotCoverAPrivateSettingThatChanged(t *testing.T) {
	s := newSite(t, lab.Options{})
	withCommand := func(word string) string {
		return s.profile(cloudImage, "require_approval: True", "inline_script: [echo "+word+" >> /tmp/ran]")
	}
	guarded := withCommand("approved")
	waiting := s.upUntilApproval(guarded, "kept")
	s.upUntilApproval(guarded, "paused").kill()
	withCommand("edited")

	// The process that read the old command still has it.
	s.start("approve", "kept", "-y").exits(0)
	waiting.ends(machine.Ready)
	equal(t, "what ran", "approved\n", s.linux("kept").Facts().Files["/tmp/ran"])

	s.start("approve", "paused", "-y").exits(0)
	s.changesNothing(func() {
		s.start("resume").fails(machine.Preflight, machine.PlanChanged, "another inline_script", "to have the present settings approved")
	})
}
