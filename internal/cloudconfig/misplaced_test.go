package cloudconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.com/muster/machine"
)

// keyBody has the marks of base64, and the word that resolveMap looks for.
const keyBody = "q7Zx0Kd" + secret + "Vb93LmPw2+Rt8YhN4cEu6Aj1Sg5Xo"

const linuxProfile = "win:\n  provider: pve\n  clone: True\n  clone_from: 930\n  script: None\n  ssh_agent: True\n"

func TestAKeyOrTokenUnderAnySettingIsNeverShown(t *testing.T) {
	values := []string{
		"-----BEGIN OPENSSH PRIVATE KEY-----\n" + keyBody + "\n-----END OPENSSH PRIVATE KEY-----\n",
		"—BEGIN RSA PRIVATE KEY— " + keyBody,
		"MIIEowIBAAKCAQEA" + keyBody,
		"hvs.CAESI" + keyBody[:20],
	}
	dir := files{}.write(t)
	for _, key := range slices.Sorted(maps.Keys(keyRules())) {
		if slices.Contains([]string{"minion", "grains", "script_env", "script_args", "preflight_cmds", "inline_script", "win_run_once"}, key) {
			continue // a guest may be given any text
		}
		for _, value := range values {
			quoted, _ := json.Marshal(value)
			files{"map": fmt.Sprintf("win:\n- vm1:\n    %s: %s\n", key, quoted)}.writeTo(t, dir)
			_, _ = resolveMap(t, dir, "map", Build) // it fails the test if the value comes out
		}
	}
}

func TestAFileSettingThatHoldsItsContentIsNotQuoted(t *testing.T) {
	certificate := "-----BEGIN CERTIFICATE----- " + keyBody + " -----END CERTIFICATE-----"
	for _, c := range []struct{ key, value string }{
		{"key_filename", keyBody}, {"key_filename", secret}, {"key_filename", "/" + secret}, {"key_filename", certificate},
		{"known_hosts_file", certificate}, {"salt_packages", keyBody}, {"ssh_gateway", "admin:" + secret + "@jump"}, {"ssh_host", keyBody},
	} {
		dir := files{"cloud.profiles": linuxProfile + fmt.Sprintf("  %s: %q\n", c.key, c.value)}.write(t)
		config, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		_, err = config.Resolve(Entries(machine.Request{Profile: "win", Name: "vm1"}), Build)
		mentions(t, err, "cloud.profiles:7: "+c.key)
		if strings.Contains(fmt.Sprint(err), secret) {
			t.Errorf("%s is quoted: %v", c.key, err)
		}
	}

	config, _ := Load(files{"cloud.providers": testProviders + "  ca_file: '" + certificate + "'\n"}.write(t))
	_, err := config.ProviderSpecs()
	mentions(t, err, "ca_file (not shown")

	oneProblem(t, files{"cloud.profiles": linuxProfile + "  key_filename: /etc/no-such-folder/deploy_key\n"}, "/etc/no-such-folder/deploy_key cannot be read")
}
