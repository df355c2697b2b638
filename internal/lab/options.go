package lab

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/muster/internal/lab/fastguest"
	"example.com/muster/internal/lab/fastlinux"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/suggest"
)

// Options describes a lab. Only Dir is needed.
type Options struct {
	Dir       string
	Installer string
	Faults    []Fault
	Delays    Delays
	// ProxmoxVersion is 8, and SaltRelease 3006, unless set.
	ProxmoxVersion int
	SaltRelease    string
	// MasterRoute is APIRoute, and Masters 1, unless set. A second master has salt-api.
	MasterRoute Route
	Masters     int
	// SchemaFile is a Proxmox API schema that every request must satisfy.
	SchemaFile string
	// WineDir selects the real Windows guest on Proxmox, and names its kit.
	WineDir string
	// RealLinux selects the real Linux guest on Proxmox, which needs root.
	RealLinux bool
	// VMImage makes each Linux VM on Proxmox a real one in QEMU, and names the image's folder.
	VMImage string
	// VMHostPorts are as qemuguest.Config.HostPorts.
	VMHostPorts []int
	// Password replaces the guests' administrator and domain passwords.
	Password string
	// AckPatience is as in slacksim.Config.
	AckPatience time.Duration
	// TuneFastGuest and TuneFastLinux let a test change each template beyond the named faults.
	TuneFastGuest func(*fastguest.Config)
	TuneFastLinux func(*fastlinux.Config)
}

// DefaultInstaller is the Salt version that the lab's profiles install.
const DefaultInstaller = "3006.27"

// Installers lists the Salt versions that both kinds of guest can install.
func Installers() []string { return []string{"3003.3", "3004-2", DefaultInstaller, "3006.27-msi"} }

// Check reports the first option that the lab does not have.
func (o Options) Check() error {
	switch {
	case o.Dir == "":
		return errors.New("the lab needs a folder")
	case o.RealLinux && o.VMImage != "":
		return errors.New("the Linux guests cannot be both behind this host's OpenSSH and in QEMU")
	case len(o.VMHostPorts) > 0 && o.VMImage == "":
		return errors.New("host ports can be opened only to guests in QEMU")
	case slices.ContainsFunc(o.VMHostPorts, func(port int) bool { return port < 1 || port > 65535 }):
		return fmt.Errorf("a host port must be from 1 to 65535, but these are %v", o.VMHostPorts)
	case o.Installer != "" && !slices.Contains(Installers(), o.Installer):
		return fmt.Errorf("there is no installer %q: use one of %s", o.Installer, strings.Join(Installers(), ", "))
	case o.ProxmoxVersion != 0 && (o.ProxmoxVersion < 7 || o.ProxmoxVersion > 9):
		return fmt.Errorf("there is no Proxmox VE %d: use 7, 8 or 9", o.ProxmoxVersion)
	case o.SaltRelease != "" && !slices.Contains(saltsim.Releases(), o.SaltRelease):
		return fmt.Errorf("there is no master of release %q: use %s", o.SaltRelease, strings.Join(saltsim.Releases(), " or "))
	case !slices.Contains([]Route{"", APIRoute, LocalRoute}, o.MasterRoute):
		return fmt.Errorf("there is no route %q to the master: use %s or %s", o.MasterRoute, APIRoute, LocalRoute)
	case o.Masters < 0 || o.Masters > 2:
		return fmt.Errorf("there cannot be %d masters: use 1 or 2", o.Masters)
	}
	for _, fault := range o.Faults {
		if _, known := faultHelp()[fault]; !known {
			return fmt.Errorf("there is no fault %q%s", fault, suggest.Hint(string(fault), FaultNames()))
		}
	}
	return nil
}

func (o Options) has(fault Fault) bool { return slices.Contains(o.Faults, fault) }

// Fault is something wrong with the data centre.
type Fault string

// The faults; faultHelp says what each does.
const (
	LegacyRoot         Fault = "legacy-root"
	StaleMinion        Fault = "stale-minion"
	InstallerHangs     Fault = "installer-hangs"
	InstallerReboots   Fault = "installer-3010"
	Paused1722         Fault = "paused-1722"
	Ungeneralized      Fault = "ungeneralized"
	AutoAccept         Fault = "auto-accept"
	StrictMaster       Fault = "strict-master"
	CloneLockTimeout   Fault = "clone-lock-timeout"
	LateReboot         Fault = "late-reboot"
	CustomizationFails Fault = "customization-fails"
	LateUser           Fault = "late-user"
	PendingReboot      Fault = "pending-reboot"
	LostReply          Fault = "lost-reply"
	StateFails         Fault = "state-fails"
	StartFails         Fault = "start-fails"
	HalfClone          Fault = "half-clone"
	DiskStays          Fault = "disk-stays"
	NoQuorum           Fault = "no-quorum"
)

func faultHelp() map[Fault]string {
	return map[Fault]string{
		LegacyRoot:         `the templates have a leftover C:\salt\conf\minion`,
		StaleMinion:        "the templates have a minion that starts at boot, with an old key and id",
		InstallerHangs:     "the installer does its work and never exits",
		InstallerReboots:   "the installer exits with 3010, asking for a restart",
		Paused1722:         "the minion dies at each start with error 1722, and its service sits in Paused",
		Ungeneralized:      "the templates were never run through Sysprep, or kept their machine-id and SSH host keys",
		AutoAccept:         "the master accepts every key by itself",
		StrictMaster:       "the master has minimum_auth_version: 3, and ignores minions before 3006.12",
		CloneLockTimeout:   "the first clone on Proxmox fails on the storage's lock",
		StartFails:         "every start on Proxmox fails, after the VM's status has said running",
		HalfClone:          "the first clone on Proxmox is killed before its last drive, and is then unlocked",
		DiskStays:          "every deletion on Proxmox leaves a volume, and says so only in its log",
		NoQuorum:           "Proxmox has no quorum for 3 s from the first clone, and again from the first change to a VM",
		LateReboot:         "a guest on vCenter restarts once more, well after its customization has succeeded",
		CustomizationFails: "vCenter's customization fails in the guest",
		LateUser:           "sshd refuses three logons before cloud-init has made the user",
		PendingReboot:      "a Linux guest's first boot upgrades a package that asks for a restart",
		StateFails:         "a state fails in every minion's highstate",
		LostReply:          "each kind of changing call takes effect once with no answer, on both hypervisors and the master",
	}
}

// FaultNames lists the faults in order.
func FaultNames() []string {
	var names []string
	for _, fault := range slices.Sorted(maps.Keys(faultHelp())) {
		names = append(names, string(fault))
	}
	return names
}

// FaultHelp has a line for each fault.
func FaultHelp() string {
	var lines []string
	for _, name := range FaultNames() {
		lines = append(lines, fmt.Sprintf("  %-20s %s", name, faultHelp()[Fault(name)]))
	}
	return strings.Join(lines, "\n")
}

// Delays are how long things take. It is a command-line flag's value.
type Delays struct {
	Clone, Customize, Boot, Install time.Duration
}

func (d *Delays) String() string { return "" }

// Type names the flag's value in help.
func (d *Delays) Type() string { return "delays" }

// Set takes a list such as "clone=2s,boot=1s".
func (d *Delays) Set(list string) error {
	fields := map[string]*time.Duration{"clone": &d.Clone, "customize": &d.Customize, "boot": &d.Boot, "install": &d.Install}
	for item := range strings.SplitSeq(list, ",") {
		name, text, _ := strings.Cut(item, "=")
		field := fields[strings.TrimSpace(name)]
		if field == nil {
			return fmt.Errorf("%q is not clone, customize, boot or install", name)
		}
		delay, err := time.ParseDuration(strings.TrimSpace(text))
		if err != nil || delay < 0 {
			return fmt.Errorf("%s needs a duration such as 2s, not %q", name, text)
		}
		*field = delay
	}
	return nil
}
