package wineguest_test

import (
	"slices"
	"strings"
	"testing"

	"example.com/muster/internal/lab/minionkey"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/wineguest"
)

func (vm *testVM) awaitMinion(id string) (m sim.Minion) {
	vm.t.Helper()
	vm.await("an answer from "+id, func() (answers bool) {
		m, answers = vm.lan.minion(id)
		return answers
	})
	return m
}

func (vm *testVM) awaitLog(root, text string) {
	vm.t.Helper()
	vm.await("the log to say "+text, func() bool { return strings.Contains(vm.text(root+`\var\log\salt\minion`), text) })
}

func keyPair(t *testing.T) (private, public string) {
	t.Helper()
	pair, err := minionkey.New()
	if err != nil {
		t.Fatal(err)
	}
	return pair.Private, pair.Public
}

// This is saltstack/salt issue 61328: salt-cloud's steps work with 3003 and break with 3004.
func TestKeySeededTheWaySaltCloudDid(t *testing.T) {
	t.Parallel()
	private, public := keyPair(t)
	deploy := func(t *testing.T, version string) *testVM {
		t.Parallel()
		vm := startVM(t, wineguest.Config{})
		vm.lan.locked(func() { vm.lan.accepted["web-01"] = public })
		vm.write(legacyRoot+`\conf\pki\minion\minion.pem`, private)
		vm.write(legacyRoot+`\conf\pki\minion\minion.pub`, public)
		vm.mustRun(vm.stage(version) + " /master=salt /minion-name=web-01")
		return vm
	}
	t.Run("3003.3", func(t *testing.T) {
		vm := deploy(t, "3003.3")
		vm.awaitMinion("web-01")
		if !slices.Equal(vm.PrivateKeys(), []string{private}) {
			t.Errorf("the seeded key is not the only one in %q", vm.Files())
		}
	})
	t.Run("3004-2", func(t *testing.T) {
		vm := deploy(t, "3004-2")
		vm.awaitLog(modernRoot, "rejected this minion's public key")
		vm.await("the minion to exit", func() bool { return vm.serviceIs("PAUSED") })
		own := vm.text(modernRoot + `\conf\pki\minion\minion.pub`)
		vm.lan.locked(func() {
			if denied := vm.lan.denied["web-01"]; denied != own || denied == public || len(vm.lan.answering) > 0 {
				t.Errorf("denied %q with %d answering, want a second key denied and none", denied, len(vm.lan.answering))
			}
		})
	})
}

func TestMinionReadsItsIdentityFromDisk(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{})
	vm.mustRun(vm.stage("3006.27") + " /start-minion=0 /master=nowhere.invalid,salt /minion-name=overridden")
	private, public := keyPair(t)
	otherPrivate, _ := keyPair(t)
	vm.write(modernRoot+`\conf\minion.d\a.conf`, "id: first\npki_dir: /keys\nacceptance_wait_time: 1\ngrains: {role: web}")
	vm.write(modernRoot+`\conf\minion.d\b.conf`, "id: last")
	vm.write(modernRoot+`\conf\grains`, "role: db\nsite: east")
	vm.write(modernRoot+`\keys\minion.pem`, otherPrivate)
	vm.write(modernRoot+`\keys\minion.pub`, public)
	vm.mustRun("net.exe start salt-minion")
	vm.awaitLog(modernRoot, "Decryption failed")
	if _, answers := vm.lan.minion("last"); answers {
		t.Error("a minion with a mismatched pair answers")
	}

	vm.write(modernRoot+`\keys\minion.pem`, private)
	vm.PowerOff()
	vm.powerOn()
	if m := vm.awaitMinion("last"); m.PublicKey != public || m.Grains["role"] != "web" || m.Grains["site"] != "east" {
		t.Errorf("the minion is %+v", m)
	}
	vm.mustRun("net.exe stop salt-minion")
	vm.await("the minion to leave", func() bool {
		_, answers := vm.lan.minion("last")
		return !answers
	})
}

func TestCrashLoopEndsWithoutVerifyEnv(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{Paused1722: true})
	vm.mustRun(vm.stage("3003.3"))
	vm.awaitLog(legacyRoot, "pywintypes.error: (1722, 'NetUserGetLocalGroups'")
	vm.await("Paused", func() bool { return vm.serviceIs("PAUSED") })
	vm.write(legacyRoot+`\conf\minion.d\fix.conf`, "verify_env: False")
	vm.script(`Add-Type -AssemblyName System.ServiceProcess; [ServiceProcess.ServiceController]::new('salt-minion').Continue()`)
	vm.awaitMinion("TEMPLATE")
}

func TestWrongMasterFingerEndsTheMinion(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{MasterFinger: "ab:cd"})
	vm.write(`C:\custom.conf`, "master_finger: ab:ef")
	vm.mustRun(vm.stage("3006.27") + ` /custom-config=C:\custom.conf`)
	vm.awaitLog(modernRoot, "Does not match the authenticating master's key")
	vm.await("Paused", func() bool { return vm.serviceIs("PAUSED") })
}

func TestStaleMinionCallsAtBoot(t *testing.T) {
	t.Parallel()
	vm := startVM(t, wineguest.Config{StaleMinion: true, InstallerHangs: true})
	inherited, err := vm.template.ReadFile(modernRoot + `\conf\pki\minion\minion.pub`)
	if err != nil {
		t.Fatal(err)
	}
	vm.await("the template's key at the master", func() (seen bool) {
		vm.lan.locked(func() { seen = vm.lan.accepted[wineguest.StaleID] == string(inherited) })
		return seen
	})
	if installs := vm.Report().Installs; installs != 0 {
		t.Errorf("a new clone has made %d installs", installs)
	}
}
