package qemuguest_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/qemuguest"
	"example.com/muster/internal/lab/qemuguest/vmtest"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/standin"
	"example.com/muster/internal/transport"
	"example.com/muster/internal/transport/ssh"
	"example.com/muster/machine"
)

func TestRealVMContract(t *testing.T) {
	vmtest.Image(t)
	guestcontract.RunLinux(t, guestcontract.LinuxHarness{
		Boot: boot,
		Installers: func(t *testing.T) (script, deb string) {
			built, err := standin.BuildInstallers(t.TempDir())
			must(t, err)
			return built.Script, built.Package
		},
		Poll:   vmtest.Poll,
		Serial: true,
	})
}

func boot(t *testing.T, wanted guestcontract.LinuxTemplate) guestcontract.Machine {
	lan := &guestcontract.LAN{}
	violations := &sim.Violations{}
	// Holding a port on 127.0.0.1 keeps every other test's guests off it.
	_, sshPort := listen(t)
	web, webPort := listen(t)
	template, err := qemuguest.NewTemplate(t.TempDir(), qemuguest.Config{
		Image: vmtest.Image(t), Network: lan.Network(), Violations: violations, Port: sshPort,
		HostPorts: []int{webPort}, Password: guestcontract.Password,

		StaleMinion: wanted.StaleMinion, StaleMaster: guestcontract.MasterHost, MinionWorks: wanted.MinionWorks,
		Ungeneralized: wanted.Ungeneralized, WantsReboot: wanted.WantsReboot,
		InstallerExits: wanted.InstallerExits, MinionCrash: wanted.MinionCrash,
	})
	must(t, err)
	clone := template.Clone().(*qemuguest.Guest)
	t.Cleanup(func() {
		for _, violation := range violations.List() {
			t.Errorf("violation: %s", violation)
		}
		vmtest.LogConsole(t, clone)
		template.Close()
	})

	hardware := hardwareFor(wanted)
	must(t, clone.Start(hardware))
	vmtest.Until(t, "the guest has an address", func() bool { return len(clone.Report().Interfaces) > 0 })
	client, err := ssh.New(ssh.Config{
		Endpoint: ssh.Endpoint{
			Host: clone.Report().Interfaces[0].Addresses[0].Addr().String(), Port: sshPort,
			Username: qemuguest.User, Password: guestcontract.Password,
		},
		Sudo: true, SudoPassword: guestcontract.Password,
	})
	must(t, err)
	t.Cleanup(client.Close)

	return guestcontract.Machine{
		Identity: machine.Identity{UUID: hardware.UUID, MACs: hardware.MACs},
		Runner:   retryableRunner{client},
		Master:   &lan.Master,
		Installs: func() int { return clone.Report().Installs },
		ReadFile: func(path string) ([]byte, bool) { return vmtest.ReadFile(t, clone, path) },
		Files: func() []string {
			return strings.Split(vmtest.Shell(t, clone, "find /etc/salt /var/lib/muster -type f"), "\n")
		},
		Listen: func() (net.Listener, string) {
			return web, net.JoinHostPort(qemuguest.HostAddress, strconv.Itoa(webPort))
		},
		PowerCut: func() {
			clone.PowerOff()
			must(t, clone.Start(hardware))
		},
	}
}

// hardwareFor always has a cloud-init drive, since nothing else brings up the network.
// Unless the scenario asks for cloud-init, the drive changes as little as it can.
func hardwareFor(wanted guestcontract.LinuxTemplate) sim.Machine {
	const firstMAC = "bc:24:11:00:00:02"
	userData := fmt.Sprintf("#cloud-config\npackage_upgrade: %t\nssh_deletekeys: %t\n", wanted.WantsReboot, !wanted.Ungeneralized)
	if wanted.CloudInit {
		userData += fmt.Sprintf("hostname: %s\nmanage_etc_hosts: true\nfqdn: %[1]s\n", guestcontract.CloudInitName)
	} else {
		userData += "preserve_hostname: true\n"
	}
	return sim.Machine{
		UUID: "5c1e0a52-7b3d-4e6f-9a10-0123456789ab", MACs: []string{firstMAC, "bc:24:11:00:00:01"},
		MemoryMiB: 512, Sockets: 1, Cores: 1, Agent: true,
		CloudInitFiles: map[string]string{
			"user-data":      userData,
			"meta-data":      "instance-id: contract\n",
			"network-config": "version: 1\nconfig: [{type: physical, name: eth0, mac_address: '" + firstMAC + "', subnets: [{type: dhcp4}]}]\n",
		},
	}
}

// retryableRunner hides the kind of the transport's errors, so that the suite keeps
// retrying through a boot of any length.
type retryableRunner struct{ transport.Runner }

func (r retryableRunner) Run(ctx context.Context, commandLine string, stdin io.Reader) (transport.Output, error) {
	output, err := r.Runner.Run(ctx, commandLine, stdin)
	if err != nil {
		return output, fmt.Errorf("the guest is not up: %s", err.Error())
	}
	return output, nil
}

func listen(t *testing.T) (listener net.Listener, port int) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
