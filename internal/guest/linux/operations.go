package linux

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/minionconf"
	"example.com/muster/internal/guest/reply"
	"example.com/muster/internal/saltkey"
	"example.com/muster/machine"
)

const (
	logLines = 40
	// maxHostName is the kernel's limit.
	maxHostName = 64
)

var (
	hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$`)
	zoneName = regexp.MustCompile(`^[A-Za-z0-9_+-]+(/[A-Za-z0-9_+-]+)*$`)
)

// Inspect reports the guest as it is now.
func (g *Guest) Inspect(ctx context.Context) (guest.State, error) {
	var state guest.State
	if err := g.run(ctx, call{operation: "inspect"}, &state); err != nil {
		return guest.State{}, err
	}
	if state.BootID == "" || state.ComputerName == "" {
		return guest.State{}, decoder().Malformed("inspect", "it lacks the boot id or the host name")
	}
	state.SetupError = reply.Scrub(state.SetupError, nil)
	return state, nil
}

// StopInherited stops a minion that came with the template, and deletes its key
// and id, so it is for clones only. Once work has begun it only repeats its answer.
func (g *Guest) StopInherited(ctx context.Context) (guest.Inherited, error) {
	var inherited guest.Inherited
	err := g.change(ctx, call{operation: "stop-inherited"}, &inherited)
	return inherited, err
}

// SetNetwork only checks the address. Each distribution keeps its network
// settings in its own way, so they are left to cloud-init and vCenter.
func (g *Guest) SetNetwork(ctx context.Context, network machine.Network) error {
	if !network.Address.IsValid() {
		return nil
	}
	state, err := g.Inspect(ctx)
	if err != nil || slices.Contains(state.Addresses, network.Address.Addr()) {
		return err
	}
	return machine.Fail(machine.CustomizationFailed, "the guest is to have the address %s, but has %v", network.Address, state.Addresses).
		WithRemedy("A Linux guest gets its address from cloud-init or from vCenter's customization. Check that the template has cloud-init and a cloud-init drive, or open-vm-tools.")
}

// Customize sets the host name and the time zone, which take effect at once.
func (g *Guest) Customize(ctx context.Context, c guest.Customization) error {
	switch {
	case c.Join != nil:
		return machine.Fail(machine.BadInput, "Muster joins only Windows guests to a domain").WithRemedy("Remove the domain join from the profile, and join with a Salt state.")
	case c.ComputerName != "" && (!hostName.MatchString(c.ComputerName) || len(c.ComputerName) > maxHostName):
		return machine.Fail(machine.BadInput, "%q is not a host name", c.ComputerName).
			WithRemedy("Set computer_name to at most %d letters, digits, hyphens and dots, or to keep.", maxHostName)
	case c.TimeZone != "" && !zoneName.MatchString(c.TimeZone):
		return machine.Fail(machine.BadInput, "%q is not the name of a Linux time zone", c.TimeZone).WithRemedy("Write it like Europe/Zurich.")
	}
	return g.change(ctx, call{operation: "customize", arguments: arguments{}.with("computer_name", c.ComputerName).with("time_zone", c.TimeZone)}, nil)
}

// Reboot restarts the guest if it is still on that boot. It is a Wait during
// detached work.
func (g *Guest) Reboot(ctx context.Context, bootID string) error {
	return g.change(ctx, call{operation: "reboot", arguments: arguments{}.with("boot_id", bootID)}, nil)
}

// SeedKey returns the public half of the minion's key pair.
func (g *Guest) SeedKey(ctx context.Context, k guest.KeyRequest) (string, error) {
	if k.Bits < 2048 || k.Bits > 16384 {
		return "", machine.Fail(machine.BadInput, "a minion key cannot have %d bits", k.Bits).WithRemedy("Set keysize to 2048, 3072 or 4096.")
	}
	var result struct {
		PublicKey string `json:"public_key"`
	}
	if err := g.change(ctx, call{operation: "seed-key", arguments: arguments{}.with("bits", strconv.Itoa(k.Bits)).with("keep", k.Keep)}, &result); err != nil {
		return "", err
	}
	if _, err := saltkey.Fingerprint(result.PublicKey); err != nil {
		return "", decoder().Malformed("seed-key", err.Error())
	}
	return result.PublicKey, nil
}

// Configure puts the key, the configuration and the grains in /etc/salt. The
// account is the minion's own setting, user.
func (g *Guest) Configure(ctx context.Context, c guest.Configuration) (guest.Installed, error) {
	files, secrets, err := minionconf.Files(c, func() (found minionconf.Found, err error) {
		err = g.run(ctx, call{operation: "read-config"}, &found)
		found.FullPath = func(name string) string { return path.Join(found.Salt.Root, name) }
		return found, err
	})
	if err != nil {
		return guest.Installed{}, err
	}
	request := arguments{}.with("key", c.Key).with("id", c.MinionID)
	if c.Preserve {
		request = request.with("preserve", "1")
	}
	for _, file := range files {
		// The template's grains are gone by now, so any others are from file_map.
		if !file.IsGrains() || file.Content != "" {
			request = request.list("path", file.Path).list("content", file.Content)
		}
	}
	var installed guest.Installed
	err = g.change(ctx, call{operation: "configure", arguments: request, secrets: secrets}, &installed)
	return installed, err
}

// RemoveStaging deletes the script or packages and the staged copy of the key.
func (g *Guest) RemoveStaging(ctx context.Context) error {
	return g.change(ctx, call{operation: "remove-staging"}, nil)
}

// StartMinion enables and starts the service.
func (g *Guest) StartMinion(ctx context.Context) (guest.Service, error) {
	var service guest.Service
	err := g.change(ctx, call{operation: "start-minion"}, &service)
	return service, err
}

// RestoreMinion lifts an install's hold and starts the service, if Salt and that
// key pair are still in place. It is a Wait during an install.
func (g *Guest) RestoreMinion(ctx context.Context, key string) (guest.Service, error) {
	var service guest.Service
	err := g.change(ctx, call{operation: "restore-minion", arguments: arguments{}.with("key", key)}, &service)
	return service, err
}

// StopMinion stops and disables the service, if there is one.
func (g *Guest) StopMinion(ctx context.Context) error {
	return g.change(ctx, call{operation: "stop-minion"}, nil)
}

// MinionService samples the service.
func (g *Guest) MinionService(ctx context.Context) (guest.Service, error) {
	var service guest.Service
	err := g.run(ctx, call{operation: "service"}, &service)
	return service, err
}

// SetupLog returns the ends of the logs of vCenter's customization and cloud-init.
func (g *Guest) SetupLog(ctx context.Context) ([]string, error) {
	var result struct {
		Lines []string `json:"lines"`
	}
	err := g.run(ctx, call{operation: "setup-log"}, &result)
	return reply.LogTail(result.Lines, logLines), err
}

// Diagnose gathers evidence about a minion that does not answer.
func (g *Guest) Diagnose(ctx context.Context, masters guest.MasterPorts) (guest.Evidence, error) {
	request := arguments{}.list("host", masters.Hosts...)
	for _, port := range masters.Ports {
		request = request.list("port", strconv.Itoa(port))
	}
	var evidence guest.Evidence
	err := g.run(ctx, call{operation: "diagnose", arguments: request}, &evidence)
	evidence.MinionLog = reply.LogTail(evidence.MinionLog, logLines)
	evidence.InstallerLog = reply.LogTail(evidence.InstallerLog, logLines)
	return evidence, err
}
