package sshguest

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/crypto/ssh"

	"example.com/muster/internal/lab/sim"
)

const (
	ed25519HostKey = "/etc/ssh/ssh_host_ed25519_key"
	ecdsaHostKey   = "/etc/ssh/ssh_host_ecdsa_key"
	firstUID       = 1000
)

// writeAccounts makes the guest's own passwd, shadow, sudoers and homes.
func (g *Guest) writeAccounts() {
	d := &g.disk
	passwd := "sshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n_apt:x:42:65534::/nonexistent:/usr/sbin/nologin\n"
	group := "nogroup:x:65534:\nadm:x:4:\n"
	shadow := ""
	sudoers := "Defaults env_reset, !fqdn, secure_path=/usr/local/bin:/usr/sbin:/usr/bin\n"
	if _, ok := g.users["root"]; !ok {
		g.users["root"] = sim.User{}
	}
	for i, name := range slices.Sorted(maps.Keys(g.users)) {
		user := g.users[name]
		id := firstUID + i
		home := "/home/" + name
		if name == "root" {
			id = 0
			home = "/root"
		}
		passwd += fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/bash\n", name, id, home)
		group += fmt.Sprintf("%s:x:%d:\n", name, id)
		shadow += fmt.Sprintf("%s:%s:19000:0:99999:7:::\n", name, g.hashPassword(user.Password))
		switch user.Sudo {
		case sim.SudoWithPassword:
			sudoers += name + " ALL=(ALL) ALL\n"
		case sim.SudoWithoutPassword:
			sudoers += name + " ALL=(ALL) NOPASSWD: ALL\n"
		}
		d.write(home+"/.ssh/authorized_keys", user.AuthorizedKeys, 0o644)
		d.change(home, func(root *os.Root, name string) error { return root.Chown(name, id, id) })
	}
	d.write("/etc/passwd", passwd, 0o644)
	d.write("/etc/group", group, 0o644)
	d.write("/etc/shadow", shadow, 0o600)
	d.write("/etc/sudoers", sudoers, 0o440)
}

// hashPassword returns a password's entry for /etc/shadow.
func (g *Guest) hashPassword(password string) string {
	if password == "" {
		return "*"
	}
	command := exec.Command("openssl", "passwd", "-6", "-stdin")
	command.Stdin = strings.NewReader(password + "\n")
	hash, err := command.Output()
	g.disk.err = cmp.Or(g.disk.err, err)
	return strings.TrimSpace(string(hash))
}

func (g *Guest) makeHostKeys() {
	_, edwards, edwardsErr := ed25519.GenerateKey(rand.Reader)
	curve, curveErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	g.disk.err = cmp.Or(g.disk.err, edwardsErr, curveErr)
	for path, key := range map[string]crypto.PrivateKey{ed25519HostKey: edwards, ecdsaHostKey: curve} {
		block, err := ssh.MarshalPrivateKey(key, "")
		g.disk.err = cmp.Or(g.disk.err, err)
		if err == nil {
			g.disk.write(path, string(pem.EncodeToMemory(block)), 0o600)
		}
		signer, err := ssh.NewSignerFromKey(key)
		g.disk.err = cmp.Or(g.disk.err, err)
		if err == nil {
			g.disk.write(path+".pub", string(ssh.MarshalAuthorizedKey(signer.PublicKey())), 0o644)
		}
	}
}

func (g *Guest) makeMachineID() {
	g.disk.write("/etc/machine-id", strings.ReplaceAll(uuid.NewString(), "-", "")+"\n", 0o444)
}
