// Package sshguest is the lab's real Linux guest: the host's own OpenSSH server, sudo,
// apt and dpkg in a throwaway root, running Muster's scripts unmodified. It needs root on
// Debian. docs/real-guest.md lists what is modelled.
//
// Start with [NewTemplate], which builds the root, and then boot.go, which runs it. The
// scripts in rootfs stand in for systemd and cloud-init.
package sshguest

import "example.com/muster/internal/lab/sim"

// Config describes a template. Network, Violations and Port are required.
type Config struct {
	Network    sim.LinuxNetwork
	Violations *sim.Violations
	// Port is the port of sshd, on each guest's own loopback address.
	Port int
	// Users are the template's accounts by name.
	Users map[string]sim.User
	// SSHDOptions are lines for sshd_config, which override the defaults.
	SSHDOptions []string
	// BusyBox makes sh and the usual tools BusyBox's, not dash and coreutils.
	BusyBox bool
	// Shared are folders of the host that the guest can read at the same path.
	Shared []string

	// CloudInit makes each clone apply its cloud-init drive, and make new host keys.
	CloudInit bool
	// CloudInitError is what cloud-init reports when it has finished, if anything.
	CloudInitError string
	// WantsReboot has the first boot leave /run/reboot-required.
	WantsReboot bool
	// Ungeneralized keeps the template's machine-id, and without cloud-init its host keys.
	Ungeneralized bool

	// StaleMinion leaves Salt installed and starting by itself, with a key, a cached
	// id and master key, and standin.StaleID and StaleMaster in minion.d.
	StaleMinion bool
	StaleMaster string
	// MinionWorks makes that cached key the master's own, so that it stays connected.
	MinionWorks bool
	// InstallerExits are the exit codes of a guest's first installs.
	InstallerExits []int
	// MinionCrash, if set, is what the minion logs as it dies at each start.
	MinionCrash string
}

// cloudUser is the image's default user.
const cloudUser = "debian"
