package qemuguest

import (
	"errors"
	"net/netip"
	"time"

	"example.com/muster/internal/lab/sim"
)

const (
	// pingTimeout is how long Proxmox waits for the ping that precedes each command.
	pingTimeout  = 3 * time.Second
	agentTimeout = 20 * time.Second
	readChunk    = 1 << 20
	// readLimit is a little more than Proxmox returns, so that pvesim can tell that a file
	// was truncated.
	readLimit = 17 << 20
)

// agent returns the channel to the guest agent, if that answers a ping.
func (g *Guest) agent() (*channel, error) {
	p := g.current()
	if p == nil || !g.Report().AgentUp || p.agent.call(pingTimeout, "guest-ping", nil, nil) != nil {
		return nil, sim.ErrNoAgent
	}
	return p.agent, nil
}

// callAgent runs one command of the guest agent.
func callAgent(agent *channel, command string, arguments, result any) error {
	err := agent.call(agentTimeout, command, arguments, result)
	if refusal, ok := errors.AsType[*commandError](err); ok {
		return sim.AgentError(refusal.Description)
	}
	return err
}

// AgentInterfaces implements sim.Emulated.
func (g *Guest) AgentInterfaces() ([]sim.Interface, error) {
	agent, err := g.agent()
	if err != nil {
		return nil, err
	}
	var listed []struct {
		Name      string `json:"name"`
		MAC       string `json:"hardware-address"`
		Addresses []struct {
			Address netip.Addr `json:"ip-address"`
			Prefix  int        `json:"prefix"`
		} `json:"ip-addresses"`
	}
	if err := callAgent(agent, "guest-network-get-interfaces", nil, &listed); err != nil {
		return nil, err
	}
	var nics []sim.Interface
	for _, entry := range listed {
		nic := sim.Interface{Name: entry.Name, MAC: entry.MAC}
		for _, address := range entry.Addresses {
			nic.Addresses = append(nic.Addresses, netip.PrefixFrom(address.Address, address.Prefix))
		}
		nics = append(nics, nic)
	}
	return nics, nil
}

// fileRequest holds the arguments of the agent's file commands.
type fileRequest struct {
	Path   string `json:"path,omitempty"`
	Mode   string `json:"mode,omitempty"`
	Handle int    `json:"handle,omitempty"`
	Count  int    `json:"count,omitempty"`
}

// withFile opens a file in the guest, calls use, and closes the file.
func (g *Guest) withFile(path, mode string, use func(agent *channel, handle int) error) error {
	agent, err := g.agent()
	if err != nil {
		return err
	}
	var handle int
	if err := callAgent(agent, "guest-file-open", fileRequest{Path: path, Mode: mode}, &handle); err != nil {
		return err
	}
	useErr := use(agent, handle)
	closeErr := callAgent(agent, "guest-file-close", fileRequest{Handle: handle}, nil)
	if useErr != nil {
		return useErr
	}
	return closeErr
}

// AgentReadFile implements sim.AgentFileReader.
func (g *Guest) AgentReadFile(path string) ([]byte, error) {
	var content []byte
	err := g.withFile(path, "r", func(agent *channel, handle int) error {
		for len(content) < readLimit {
			var chunk struct {
				Data []byte `json:"buf-b64"`
				EOF  bool   `json:"eof"`
			}
			if err := callAgent(agent, "guest-file-read", fileRequest{Handle: handle, Count: readChunk}, &chunk); err != nil {
				return err
			}
			content = append(content, chunk.Data...)
			if chunk.EOF {
				break
			}
		}
		return nil
	})
	return content, err
}

// AgentWriteFile implements sim.AgentExecutor.
func (g *Guest) AgentWriteFile(path string, content []byte) error {
	return g.withFile(path, "wb", func(agent *channel, handle int) error {
		if len(content) == 0 {
			return nil
		}
		return callAgent(agent, "guest-file-write", struct {
			Handle int    `json:"handle"`
			Data   []byte `json:"buf-b64"`
		}{handle, content}, nil)
	})
}

// guestProcess names a process of the guest to the agent.
type guestProcess struct {
	PID int `json:"pid"`
}

// AgentExec implements sim.AgentExecutor.
func (g *Guest) AgentExec(command []string, input []byte) (int, error) {
	if len(command) == 0 {
		return 0, sim.AgentError("Parameter 'path' is missing")
	}
	agent, err := g.agent()
	if err != nil {
		return 0, err
	}
	var started guestProcess
	err = callAgent(agent, "guest-exec", struct {
		Path      string   `json:"path"`
		Arguments []string `json:"arg,omitempty"`
		Input     []byte   `json:"input-data,omitempty"`
		Capture   bool     `json:"capture-output"`
	}{command[0], command[1:], input, true}, &started)
	return started.PID, err
}

// AgentExecStatus implements sim.AgentExecutor.
func (g *Guest) AgentExecStatus(pid int) (sim.ExecStatus, error) {
	var status sim.ExecStatus
	agent, err := g.agent()
	if err != nil {
		return status, err
	}
	err = callAgent(agent, "guest-exec-status", guestProcess{pid}, &status)
	return status, err
}
