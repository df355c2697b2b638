package fastlinux

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"example.com/muster/internal/lab/sim"
)

const (
	cloudInit = "cloud-init"
	// defaultUser is the one that cloud-init makes where the drive names none.
	defaultUser = "debian"

	linuxPrepFailure = "the guest's customization script exited with status 1"
	linuxPrepLog     = "/var/log/vmware-imc/toolsDeployPkg.log"
)

var (
	hostnameForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]{0,63}$`)
	zoneForm     = regexp.MustCompile(`^(UTC|(Africa|America|Asia|Australia|Etc|Europe|Pacific)/\w+)$`)
)

// instanceID changes with the drive's contents, as Proxmox's does. cloud-init then
// sets the guest up again, with new host keys.
func (g *Guest) instanceID() string {
	return fmt.Sprint(g.hardware.UUID, g.hardware.CloudInit)
}

func (g *Guest) rename(name string) {
	g.system.hostname = name
	g.files["/etc/hosts"] = "127.0.0.1\tlocalhost\n127.0.1.1\t" + name + "\n"
}

func (g *Guest) runCloudInit(drive sim.CloudInit) {
	g.rename(cmp.Or(drive.Hostname, g.system.hostname))
	g.system.address = drive.Address
	g.system.offline = drive.NoNetwork
	g.boot.busy = cloudInit
	finish := func() {
		g.after(g.config.Delays.Customize, func() {
			g.system.hostKey = newHostKey()
			g.system.cloudInitFor = g.instanceID()
			g.boot.busy = ""
		})
	}
	makeUser := func() {
		g.system.users[cmp.Or(drive.User, defaultUser)] = sim.User{
			Password: drive.Password, AuthorizedKeys: drive.SSHKeys, Sudo: sim.SudoWithoutPassword,
		}
	}
	if g.refusedLogons < g.config.LateUser {
		g.boot.lateUser = makeUser
		g.boot.lateFinish = finish
		return
	}
	makeUser()
	finish()
}

// runDeferred runs *step if it is set, and clears it.
func runDeferred(step *func()) {
	if run := *step; run != nil {
		*step = nil
		run()
	}
}

func (g *Guest) finishLinuxPrep() {
	if g.config.CustomizationFails {
		g.prepared = sim.CustomizationFailed
		g.files[linuxPrepLog] = "[error] Customization command failed with exitcode: 1.\n"
		g.finishBoot()
		return
	}
	g.prepared = sim.Customized
	g.system.hostname = g.hardware.Sysprep.ComputerName
	g.system.address = g.hardware.Sysprep.Address
	g.restart()
}

func (g *Guest) inspect(request) (object, *scriptError) {
	name, domain, _ := strings.Cut(g.system.hostname, ".")
	state := object{
		"identity":      object{"uuid": strings.ToLower(g.hardware.UUID), "macs": g.hardware.MACs},
		"boot_id":       g.boot.id,
		"busy":          g.boot.busy,
		"computer_name": name,
		"domain":        domain,
		"time_zone":     g.system.timeZone,
		"addresses":     []netip.Addr{g.address().Addr()},
		"install_begun": g.installs > 0,
		"install_done":  g.installDone(),
	}
	if g.system.cloudInitFor == g.instanceID() {
		state["setup_error"] = g.config.CloudInitError
	}
	if g.boot.rebootWanted && !g.record.begun {
		state["reboot_reasons"] = []string{"packages"}
	}
	if g.system.salt != "" {
		state["salt"] = g.installed()
	}
	runDeferred(&g.boot.lateFinish)
	return state, nil
}

func (g *Guest) stopInherited(request) (object, *scriptError) {
	r := &g.record
	if !r.begun && g.system.salt != "" {
		g.writeHoldFile()
		g.system.enabled = false
		g.stopService()
		if pair, ok := g.files.pairIn(g.keyFolder()); ok {
			r.inheritedKeys = append(r.inheritedKeys, pair.Public)
		}
		for _, id := range []string{g.setting("id"), strings.TrimSpace(g.files[root+"/minion_id"]), g.system.hostname} {
			if id != "" && !slices.Contains(r.inheritedIDs, id) {
				r.inheritedIDs = append(r.inheritedIDs, id)
			}
		}
		g.clearTemplate()
	}
	kept := g.config.Ungeneralized
	return object{
		"ids": r.inheritedIDs, "public_keys": r.inheritedKeys, "machine_id": kept, "host_keys": kept && g.system.cloudInitFor == "",
	}, nil
}

func (g *Guest) customize(r request) (object, *scriptError) {
	name := r.value("computer_name")
	zone := r.value("time_zone")
	if label, _, _ := strings.Cut(g.system.hostname, "."); name != "" && name != label {
		if !hostnameForm.MatchString(name) {
			return nil, &scriptError{Code: "rename-failed", Message: "Invalid static hostname: " + name}
		}
		g.rename(name)
	}
	if zone != "" && !zoneForm.MatchString(zone) {
		return nil, &scriptError{Code: "time-zone-unknown", Message: "there is no time zone " + zone}
	}
	g.system.timeZone = cmp.Or(zone, g.system.timeZone)
	return nil, nil
}

func (g *Guest) reboot(r request) (object, *scriptError) {
	const restarting = "a restart"
	switch {
	case r.value("boot_id") != g.boot.id || g.boot.busy == restarting:
	case g.running(g.record.install) || g.running(g.record.commands):
		return nil, locked()
	default:
		g.boot.busy = restarting
		g.after(replyGrace, g.restart)
	}
	return nil, nil
}

func (g *Guest) setupLog(request) (object, *scriptError) {
	return object{"lines": lastLines(g.files[linuxPrepLog])}, nil
}
