package cloudconfig

import (
	"fmt"
	"testing"
)

func TestANearMissOfAGuardIsAnError(t *testing.T) {
	for typed, meant := range map[string]string{
		"requires_approval": "require_approval", "require-approval": "require_approval", "RequireApproval": "require_approval",
		"approval_required": "require_approval", "needs_approval": "require_approval", "require_aproval": "require_approval",
		"approval_timout": "approval_timeout", "chat_override": "chat_overrides",
		"prevent_destory": "prevent_destroy", "prevent_deletion": "prevent_destroy",
		"protected": "protection", "protecton": "protection", "deletion_protection": "protection",
		"enable_hard_map": "enable_hard_maps", "hard_maps": "enable_hard_maps", "mustre": "muster",
		"ssl_verify": "verify_ssl", "verify_tls": "verify_ssl", "cafile": "ca_file", "ssl_thumbprint": "thumbprint",
		"winrm_ssl_verify": "winrm_verify_ssl", "winrm_use_sll": "winrm_use_ssl", "winrm_cafile": "winrm_ca_file",
		"known_host_file": "known_hosts_file", "ssh_known_hosts": "known_hosts_file", "master_fingerprint": "master_finger",
		"script_sha265": "script_sha256", "script_checksum": "script_sha256",
		"win_installer_sha": "win_installer_sha256", "installer_sha256": "win_installer_sha256",
		"win_installer_sig": "win_installer_signature", "win_installer_signed": "win_installer_signature",
	} {
		oneProblem(t, profileWith(typed+": True"), fmt.Sprintf("cloud.profiles:3: %s is not a setting … did you mean %q?", typed, meant))
	}
}

func TestAGuardIsCheckedWhereverItCanBeWritten(t *testing.T) {
	for want, f := range map[string]files{
		"cloud:1: requires_approval is not":                  {"cloud": "requires_approval: True"},
		"x.conf:1: enable_hardmaps is not":                   {"cloud.conf.d/x.conf": "enable_hardmaps: True"},
		"cloud.providers:6: thumbprnt is not":                {"cloud.providers": testProviders + "  thumbprnt: aa"},
		"map:1: prevent_destory is not":                      {"map": "win: [{vm1: {prevent_destory: True}}]"},
		"minion.require_approval guards nothing here":        profileWith("minion: {require_approval: True}"),
		`minion.master_fingr is not … "master_finger"`:       profileWith("minion: {master_fingr: aa}"),
		"clone.protection guards nothing here":               profileWith("clone: {vmid: 910, protection: 1}"),
		"x.conf:1: require_approval stands where a name":     {"cloud.profiles.d/x.conf": "require_approval: True"},
		"cloud.providers:6: verify_ssl stands where a name ": {"cloud.providers": testProviders + "verify_ssl: True"},
	} {
		oneProblem(t, f, want)
	}
}

func TestOnlyAMissedGuardOfTheVMStopsItsRemoval(t *testing.T) {
	_, err := resolveMap(t, profileWith("prevent_destory: True").write(t), "map", Destroy)
	mentions(t, err, `did you mean "prevent_destroy"?`)
	profileWith("script_sha265: aa").machine(t, Destroy)
}

func TestOtherKeysAreNoNearMissOfAGuard(t *testing.T) {
	for _, line := range []string{
		"verify_env: True", "conf_file: x", "key_file: x", "project: x", "fingerprint: x", "rename_on_destroy: True", "masters: x",
		"memroy: 1", "winrm_ssl_verify: False", "prevent_destroy: True", "minion: {master_finger: aa, verify_ssl: True}",
		"grains: {prevent_destroy: True}",
	} {
		if _, err := resolveMap(t, profileWith(line).write(t), "map", Build); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestEveryGuardIsAKey(t *testing.T) {
	for _, guard := range guardKeys() {
		if _, known := ruleFor(guard.name, proxmoxDriver); !known && guard.name != "muster" {
			t.Errorf("%s is no key", guard.name)
		}
	}
}

func TestProxmoxProtectionIsRefusedOnVCenter(t *testing.T) {
	f := profileWith("protection: 1").with("cloud.providers", "pve: {driver: vmware, url: vc, user: u, password: hunter2}")
	_, err := resolveMap(t, f.write(t), "map", Destroy)
	mentions(t, err, "cloud.profiles:3: protection is Proxmox's … prevent_destroy")
}

func TestAProviderWithAMissedGuardIsNotQueried(t *testing.T) {
	config, err := Load(files{"cloud.providers": testProviders + "  ssl_verify: True"}.write(t))
	if err != nil {
		t.Fatal(err)
	}
	specs, err := config.ProviderSpecs()
	mentions(t, err, `cloud.providers:6: ssl_verify … "verify_ssl"`)
	equal(t, 0, len(specs))
}
