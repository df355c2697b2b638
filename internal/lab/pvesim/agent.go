package pvesim

import (
	"errors"
	"fmt"
	"time"

	"example.com/muster/internal/lab/sim"
)

// agentPoll is how often a waiting request checks whether the guest's agent has come up.
const agentPoll = 20 * time.Millisecond

// AgentLoad counts the calls to guest agents on one node.
type AgentLoad struct {
	Calls int
	// Open is how many are being served, and Peak the most that were at once.
	Open, Peak int
}

// AgentLoad returns a node's counts so far.
func (c *Cluster) AgentLoad(node string) AgentLoad {
	c.mu.Lock()
	defer c.mu.Unlock()
	return *c.agentLoad[node]
}

// SetAgentError has a VM's agent answer with an error of that class, such as
// "GenericError". An empty class ends that.
func (c *Cluster) SetAgentError(id int, class, description string) error {
	return c.withVM(id, func(v *vm) error {
		v.agentError = nil
		if class != "" {
			v.agentError = object{"class": class, "desc": description}
		}
		return nil
	})
}

// pingAgent waits until the agent answers or Config.AgentTimeout passes, as Proxmox does
// before each agent command. The request occupies an API worker meanwhile. It returns the
// guest's interfaces.
func (c *Cluster) pingAgent(v *vm) ([]sim.Interface, error) {
	switch {
	case !v.hasAgent():
		return nil, errors.New("No QEMU guest agent configured") //nolint:staticcheck // Proxmox's wording
	case !v.running:
		return nil, fmt.Errorf("VM %d is not running", v.id)
	}
	load := c.agentLoad[v.node]
	load.Calls++
	load.Open++
	load.Peak = max(load.Peak, load.Open)
	defer func() { load.Open-- }()
	deadline := time.Now().Add(c.config.AgentTimeout)
	for {
		nics, err := c.guestInterfaces(v)
		if !errors.Is(err, sim.ErrNoAgent) || !time.Now().Before(deadline) || c.sleepUnlocked(agentPoll) != nil {
			return nics, err
		}
	}
}

func (c *Cluster) interfaces(r *request) (any, error) {
	privileges := []string{"VM.Monitor"}
	if c.config.Version >= 9 {
		privileges = []string{"VM.GuestAgent.Audit", "VM.GuestAgent.Unrestricted"}
	}
	v, err := c.findVM(r, privileges...)
	if err != nil {
		return nil, err
	}
	nics, err := c.pingAgent(v)
	if err != nil {
		return nil, err
	}
	if v.agentError != nil {
		// Proxmox hands the agent's error on as if it were a result.
		return object{"result": object{"error": v.agentError}}, nil
	}
	rows := []object{}
	for _, nic := range nics {
		addresses := []object{}
		for _, address := range nic.Addresses {
			family := "ipv6"
			if address.Addr().Is4() {
				family = "ipv4"
			}
			addresses = append(addresses, object{"ip-address": address.Addr().String(), "ip-address-type": family, "prefix": address.Bits()})
		}
		row := object{"name": nic.Name, "ip-addresses": addresses}
		if nic.MAC != "" {
			row["hardware-address"] = nic.MAC
		}
		rows = append(rows, row)
	}
	return object{"result": rows}, nil
}
