package fastlinux

import (
	"golang.org/x/crypto/ssh"

	"example.com/muster/internal/lab/sim"
)

const publicHostKey = "/etc/ssh/ssh_host_ed25519_key.pub"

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
