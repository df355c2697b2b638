package fastlinux

import (
	"golang.org/x/crypto/ssh"

	"example.com/muster/internal/lab/sim"
)

const publicHostKey = "/etc/ssh/ssh_host_ed25519_key.pub"

// AcceptsPassword implements sim.PasswordChecker. A refusal counts like one by sshd,
// as both go through PAM.
func (g *Guest) AcceptsPassword(name, password string) bool {
	g.checkNotForeign(password)
	g.mu.Lock()
	defer g.mu.Unlock()
	if user := g.system.users[name]; user.Password != "" && user.Password == password {
		return true
	}
	g.refusedLogons++
	return false
}

// AgentReadFile implements sim.AgentFileReader.
func (g *Guest) AgentReadFile(path string) ([]byte, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.boot == nil || !g.boot.up {
		return nil, sim.ErrNoAgent
	}
	if path == publicHostKey {
		return ssh.MarshalAuthorizedKey(g.system.hostKey.PublicKey()), nil
	}
	content, ok := g.files[path]
	if !ok {
		return nil, sim.NoSuchFile(path)
	}
	return []byte(content), nil
}
