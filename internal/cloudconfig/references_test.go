package cloudconfig

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

const envProfile = "osenv: {driver: env}\n"

func giving(value string) Lookup {
	return func(machine.SecretRef) (*saltyaml.Node, error) {
		root, err := saltyaml.Parse("", "key: "+value)
		return root.Get("key"), err
	}
}

// Each setting in turn becomes a reference. Unread it must draw no problem, and
// read it must give the same spec.
func TestAnySettingMayBeAReference(t *testing.T) {
	const settings = `pve:
  driver: proxmox
  url: pve.example.com
  port: 8007
  user: builder@pam
  password: hunter2
  verify_ssl: False
vc:
  driver: vmware
  url: vc.example.com
  user: builder
  password: hunter2
---
win:
  provider: pve
  technology: qemu
  clone: True
  clone_from: 910
  clone_full: 1
  storage: fast
  cores: 4
  ipconfig0: ip=192.0.2.21/24,gw=192.0.2.1
  dns_servers: [192.0.2.53, 192.0.2.54]
  use_winrm: True
  winrm_port: 5999
  win_username: Builder
  win_password: hunter2
  win_installer: salt.exe
  domain_join:
    domain: corp.example.com
    username: joiner
    password: hunter2
  minion:
    master: salt.example.com
    master_port: 4606
lin:
  provider: vc
  clonefrom: template
  cluster: General
  memory: 8GB
  ssh_username: builder
  ssh_password: hunter2
  key_filename: salt.exe
  salt_packages: salt.deb
  devices:
    network:
      Network adapter 1:
        name: servers
        switch_type: standard
        ip: 192.0.2.22
        subnet_mask: 255.255.255.0
---
muster:
  site: north
  poll_interval: 5s
  masters:
    - password: hunter2
      url: https://salt.example.com:8000
      username: muster
`
	dir := files{"salt.deb": "x", "cloud.conf.d/env.conf": envProfile}.write(t)
	resolve := func(text string, lookup Lookup) (string, error) {
		for i, part := range strings.Split(text, "---\n") {
			if err := os.WriteFile(filepath.Join(dir, []string{"cloud.providers", "cloud.profiles", "cloud"}[i]), []byte(part), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		config, err := Load(dir)
		if err != nil {
			t.Fatal(err)
		}
		if lookup != nil {
			config = config.With(lookup)
		}
		resolution, err := config.Resolve(Entries(machine.Request{Profile: "win", Name: "a"}, machine.Request{Profile: "lin", Name: "b"}), Build)
		var specs []machine.Spec
		for _, m := range resolution.Machines {
			specs = append(specs, m.Spec)
		}
		encoded, _ := json.Marshal(specs)
		// A master's password is found by its url, however that is written.
		return regexp.MustCompile(`\[url=[^]]*]`).ReplaceAllString(string(encoded), ""), err
	}
	want, err := resolve(settings, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, at := range regexp.MustCompile(`(?m)^ +(\w+): (.+)$`).FindAllStringSubmatchIndex(settings, -1) {
		key := settings[at[2]:at[3]]
		value := settings[at[4]:at[5]]
		if key == "driver" || key == "provider" || value == secret {
			continue
		}
		referring := settings[:at[4]] + "sdb://osenv/X" + settings[at[5]:]
		if _, err := resolve(referring, nil); err != nil {
			t.Errorf("%s, unread: %v", key, err)
		}
		if got, err := resolve(referring, giving(value)); got != want || err != nil {
			t.Errorf("%s, read: %v\n got %s\nwant %s", key, err, got, want)
		}
	}
}

func TestAReferenceCarriesNoSecretIntoASpec(t *testing.T) {
	for lines, want := range map[string]string{
		"description: sdb://osenv/ADMIN_PASSWORD":                        "description refers to a secret",
		"description: sdb://osenv/X\nwin_password: sdb://osenv/X":        "description refers to a secret",
		"description: sdb://osenv/X":                                     "description must not hold a secret",
		"provider: sdb://osenv/X":                                        "provider cannot be a reference",
		"grains: sdb://osenv/X":                                          "grains is a block",
		"description: secret-file:relative":                              "absolute path",
		"grains: {db: 'sdb://osenv/X'}\nminion: {a: ['secret-file:/x']}": "<nil>",
	} {
		config, err := Load(profileWith(lines).with("cloud", envProfile).write(t))
		if err != nil {
			t.Fatal(err)
		}
		resolution, err := config.With(giving("https://user:hunter2@example.com")).Resolve(Entries(machine.Request{Profile: "win", Name: "a"}), Build)
		mentions(t, err, want)
		if all, _ := json.Marshal([]any{resolution, settingsOf(resolution), fmt.Sprint(err)}); strings.Contains(string(all), secret) {
			t.Errorf("a secret came out: %s", all)
		}
	}
}

func TestASecretIsKnownUnderAnySpelling(t *testing.T) {
	const cloud = envProfile + `other: {driver: env}
second: {driver: vault}
vault: {driver: vault, url: 'https://vault.example.com', auth: {token: 'sdb://osenv/LOGIN'}}
one: {driver: yaml, files: [a.yaml]}
both: {driver: yaml, files: [b.yaml, ./a.yaml]}
`
	for _, test := range []struct {
		password, setting string
		refused           bool
	}{
		{"sdb://vault/secret/win?admin", "sdb://vault/secret/win/admin", true},
		{"sdb://vault/secret/win?admin", "sdb://second/secret/data/win/?admin", true},
		{"sdb://vault/secret/win?admin", "sdb://vault/secret/win/note", false},
		{"sdb://osenv/X", "sdb://other/X", true},
		{"sdb://osenv/X", "sdb://osenv/LOGIN", true},
		{"sdb://one/win:admin", "sdb://both/win/admin", true},
		{"sdb://one/win:admin", "sdb://one/win", true},
		{"sdb://one/win:admin", "sdb://one/win:note", false},
		{"secret-file:/run/a", "secret-file:/run/./a", true},
		{"secret-file:/run/a", "secret-file:/run/b", false},
	} {
		config, err := Load(profileWith(fmt.Sprintf("win_password: %q\ndescription: %q", test.password, test.setting)).with("cloud", cloud).write(t))
		if err != nil {
			t.Fatal(err)
		}
		_, err = config.With(giving("text")).Resolve(Entries(machine.Request{Profile: "win", Name: "a"}), Build)
		if refused := strings.Contains(fmt.Sprint(err), "description refers to a secret"); refused != test.refused || !refused && err != nil {
			t.Errorf("%s beside the password %s: %v", test.setting, test.password, err)
		}
	}
}

func TestAMasterFileThatOnlySaltTakesKeepsItsStores(t *testing.T) {
	const text = "x: !!binary eA==\nosenv:\n  driver: env\nodd: {driver: env, y: !x y}\n" +
		"vault: {driver: vault, url: 'https://vault.example.com', auth: {token: hunter2}}\nflow: {driver: env}"
	dir := files{"master.d/a.conf": text, "other": text}.write(t)
	stores, err := LoadStores(dir, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{"sdb://osenv/X", "sdb://flow/X", "sdb://vault/secret/a/b"} {
		if _, err := stores.Locate(address); err != nil {
			t.Errorf("%s %v", address, err)
		}
	}
	vault, _ := stores.Vault(nil)
	token := vault.Auth.Secret
	root, err := ReadSource(token, nil)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, secret, root.Find(token.Key).Text)
	if _, err := ReadSource(machine.SecretRef{Dir: dir, File: "other", Key: token.Key}, nil); err == nil {
		t.Error("a fault was passed over in a file that is not the master's")
	}
}

func TestOnlyAMapMayBringAReference(t *testing.T) {
	dir := files{"cloud": envProfile, "map": "win: {vm1: {cores: 'sdb://osenv/X', grains: {a: 'sdb://osenv/Y'}}}"}.write(t)
	config, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	config = config.With(func(ref machine.SecretRef) (*saltyaml.Node, error) {
		equal(t, "win:vm1:cores in map", ref.String())
		return giving("6")(ref)
	})
	for _, overrides := range []string{`{"cores": "sdb://osenv/X"}`, `{"grains": {"a": ["secret-file:/etc/hostname"]}}`, `{"minion": {"a": "sdb:\u002f/osenv/X"}}`} {
		_, err := config.Resolve(Entries(machine.Request{Profile: "win", Name: "vm1", Overrides: json.RawMessage(overrides)}), Build)
		mentions(t, err, "is a secret, and requests are stored")
	}
	entries, err := ReadMap(dir, "map", nil)
	if err != nil {
		t.Fatal(err)
	}
	resolution, err := config.Resolve(Entries(entries[0].Request), Build)
	if err != nil {
		t.Fatal(err)
	}
	spec := resolution.Machines[0].Spec
	equal(t, "6", spec.Proxmox.Settings["cores"])
	equal(t, "win:vm1:grains:a in map", spec.Private.Grains.Secrets[0].Ref.String())
}

func TestEachQueueHasItsOwnSecrets(t *testing.T) {
	config, err := Load(files{
		"cloud":                    "muster:\n  task_queues: {pve: branch, pev: x}\n  masters: [{url: h, username: u, password: hunter2}]\n  chat: {api: {tokens: {a: hunter2}}}",
		"cloud.providers.d/b.conf": "other: {driver: proxmox, url: h, user: a@pam, token: hunter2}\naws: {driver: ec2, password: hunter2}",
	}.write(t))
	if err != nil {
		t.Fatal(err)
	}
	on := func(queue string) string {
		return fmt.Sprint(config.SecretRefsOn(func(served string) bool { return served == queue }))
	}
	const master = "muster:masters:[url=h]:password in cloud"
	equal(t, "["+master+" other:token in cloud.providers.d/b.conf]", on(""))
	equal(t, "[base:win_password in cloud.profiles "+master+" pve:password in cloud.providers]", on("branch"))
	resolution, _ := config.Resolve(Entries(machine.Request{Profile: "win", Name: "a"}), Build)
	equal(t, "branch", resolution.Machines[0].Spec.TaskQueue)
	mentions(t, resolution.Warnings, `unknown provider "pev"`)
}
