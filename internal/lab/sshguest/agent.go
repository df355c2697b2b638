package sshguest

import (
	"errors"
	"io/fs"

	"example.com/muster/internal/lab/sim"
)

// AgentReadFile implements sim.AgentFileReader.
func (g *Guest) AgentReadFile(path string) ([]byte, error) {
	if !g.Report().AgentUp {
		return nil, sim.ErrNoAgent
	}
	content, err := g.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, sim.NoSuchFile(path)
	}
	return content, err
}
