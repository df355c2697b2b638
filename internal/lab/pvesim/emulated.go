package pvesim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"example.com/muster/internal/lab/sim"
)

// This file passes power, resize and agent calls on to a guest that is a real VM.
// For a modelled guest, each function does what the model needs, often nothing.

// startGuest boots the guest on the VM's present configuration.
func (v *vm) startGuest() error {
	emulated, ok := v.guest.(sim.Emulated)
	if !ok {
		v.guest.PowerOn(v.hardware())
		return nil
	}
	machine, err := v.machine()
	if err == nil {
		err = emulated.Start(machine)
	}
	if err != nil {
		return fmt.Errorf("start failed: %w", err)
	}
	return nil
}

func (v *vm) machine() (sim.Machine, error) {
	hardware := v.hardware()
	machine := sim.Machine{
		UUID:      hardware.UUID,
		MACs:      hardware.MACs,
		MemoryMiB: memoryMiB(v.config["memory"]),
		Sockets:   numberOr(v.config["sockets"], 1),
		Cores:     numberOr(v.config["cores"], 1),
		Agent:     v.hasAgent(),
	}
	machine.DiskBytes, _ = parseSize(property(v.config[v.bootDisk()], "size"))
	if hardware.CloudInit == nil {
		return machine, nil
	}
	var err error
	machine.CloudInitFiles, err = v.noCloudFiles()
	return machine, err
}

func numberOr(text string, fallback int) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		return fallback
	}
	return n
}

func (v *vm) hasAgent() bool {
	return truthy(cmp.Or(property(v.config["agent"], "enabled"), property(v.config["agent"], "")))
}

// bootDisk is the key of the one disk that a real VM gets, or empty.
func (v *vm) bootDisk() string {
	if slices.Contains(v.disks(), "scsi0") {
		return "scsi0"
	}
	return ""
}

// syncPowerState marks the VM as stopped if its guest has turned itself off.
func (v *vm) syncPowerState() {
	if emulated, ok := v.guest.(sim.Emulated); ok && v.running && !emulated.Running() {
		v.running = false
	}
}

// shutDownGuest lets a real guest shut down cleanly. The caller then powers the VM off.
func (c *Cluster) shutDownGuest(v *vm) error {
	emulated, ok := v.guest.(sim.Emulated)
	if !ok {
		return nil
	}
	c.mu.Unlock()
	defer c.mu.Lock()
	if err := emulated.Shutdown(); err != nil {
		return fmt.Errorf("VM quit/powerdown failed - %w", err)
	}
	return nil
}

func (v *vm) pauseGuest() error {
	if emulated, ok := v.guest.(sim.Emulated); ok {
		return emulated.Pause()
	}
	// A modelled guest has no memory to preserve, and must not answer while it is paused.
	if v.guest != nil {
		v.guest.PowerOff()
	}
	return nil
}

func (v *vm) resumeGuest() error {
	if emulated, ok := v.guest.(sim.Emulated); ok {
		return emulated.Resume()
	}
	if v.guest != nil {
		return v.startGuest()
	}
	return nil
}

func (v *vm) resizeGuestDisk(key string, bytes int64) error {
	if emulated, ok := v.guest.(sim.Emulated); ok && key == v.bootDisk() {
		return emulated.Resize(bytes)
	}
	return nil
}

// guestInterfaces returns what the guest agent lists, or sim.ErrNoAgent.
func (c *Cluster) guestInterfaces(v *vm) ([]sim.Interface, error) {
	if emulated, ok := v.guest.(sim.Emulated); ok {
		c.mu.Unlock()
		defer c.mu.Lock()
		return emulated.AgentInterfaces()
	}
	if v.guest == nil {
		return nil, sim.ErrNoAgent
	}
	report := v.guest.Report()
	if !report.AgentUp {
		return nil, sim.ErrNoAgent
	}
	return report.Interfaces, nil
}
