package qemuguest

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"example.com/muster/internal/lab/sim"
)

const (
	qemuProgram = "qemu-system-x86_64"
	// monitorTimeout allows for a very busy host.
	monitorTimeout = time.Minute

	// restrictedLAN is QEMU's user-mode network with every way out closed. Its DHCP
	// server then names no router and no DNS server.
	restrictedLAN = "restrict=on,ipv6=off,net=127.64.0.0/10,host=127.79.0.1,dns=127.79.0.3"

	// The files of one guest's folder.
	overlayFile = "overlay.qcow2"
	driveFile   = "cloud-init.iso"
	consoleFile = "console.log"
	qemuLogFile = "qemu.log"
)

// process is one run of QEMU, which lasts across the guest's own restarts.
type process struct {
	command *exec.Cmd
	monitor *channel
	agent   *channel
	// events are the monitor's events and the lines that lab-report writes.
	events chan event
	// exited is closed when QEMU has ended, and done when the lab has dealt with that.
	exited chan struct{}
	done   chan struct{}
}

// arguments describe the VM as Proxmox would build it. The kernel is booted directly,
// which saves the time of a boot loader.
func (g *Guest) arguments(m sim.Machine) []string {
	config := g.family.config
	kernelLine := append([]string{
		"root=/dev/sda", "rootfstype=ext4", "rw", "init=/usr/local/sbin/lab-init", "console=ttyS0", "quiet",
		"net.ifnames=0",
		// Emulation is so slow that Linux would write everything back between two steps.
		// These make a power cut lose what it would lose on a fast machine: all that was not synced.
		"rootflags=commit=600", "sysctl.vm.dirty_expire_centisecs=60000",
		// A busy host must not look like broken hardware to the kernel.
		"no_timer_check", "tsc=reliable", "nowatchdog",
		// These reduce the cost of emulation. With fixed addresses, QEMU translates each
		// program only once.
		"norandmaps", "mitigations=off", "cryptomgr.notests", "audit=0", "init_on_alloc=0",
	}, g.family.kernelSettings...)
	arguments := []string{
		// One thread runs all the cores, which wastes less on a busy host than cores that wait for each other.
		"-accel", "tcg,thread=single",
		"-machine", "pc", "-cpu", "qemu64,+rdrand", "-nodefaults", "-no-user-config", "-display", "none",
		"-m", strconv.Itoa(m.MemoryMiB),
		"-smp", fmt.Sprintf("sockets=%d,cores=%d", m.Sockets, m.Cores),
		"-smbios", "type=1,uuid=" + m.UUID,
		"-kernel", filepath.Join(config.Image, kernelFile),
		"-initrd", filepath.Join(config.Image, initrdFile),
		"-append", strings.Join(kernelLine, " "),
		// The host never syncs the overlay, but a power cut still loses all that the guest has not written.
		"-drive", "id=disk,if=none,format=qcow2,cache=unsafe,file=" + overlayFile,
		"-device", "virtio-scsi-pci", "-device", "scsi-hd,drive=disk",
		"-serial", "file:" + consoleFile,
		"-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control",
		"-device", "virtio-serial",
		"-chardev", "socket,id=reports,fd=4", "-device", "virtconsole,chardev=reports",
		"-chardev", "socket,id=agent,fd=5",
	}
	if m.Agent {
		arguments = append(arguments, "-device", "virtserialport,id=agent-port,chardev=agent,name=org.qemu.guest_agent.0")
	}
	if m.CloudInitFiles != nil {
		arguments = append(arguments,
			"-drive", "id=cloud-init,if=none,media=cdrom,format=raw,file="+driveFile,
			"-device", "ide-cd,bus=ide.1,drive=cloud-init")
	}
	for i, mac := range m.MACs {
		// Only the first NIC is on the lab's LAN. Each other one is alone on a hub.
		netdev := fmt.Sprintf("hubport,id=net%d,hubid=%[1]d", i)
		if i == 0 {
			netdev = g.lan()
		}
		arguments = append(arguments, "-netdev", netdev, "-device", fmt.Sprintf("virtio-net-pci,netdev=net%d,mac=%s,romfile=", i, mac))
	}
	return arguments
}

func (g *Guest) lan() string {
	netdev := fmt.Sprintf("user,id=net0,%s,dhcpstart=%s", restrictedLAN, g.lease)
	for _, port := range g.family.config.HostPorts {
		netdev += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:socat STDIO TCP:127.0.0.1:%[2]d", HostAddress, port)
	}
	return netdev
}

// launch starts QEMU in the guest's folder, and returns once its monitor answers.
func (g *Guest) launch(m sim.Machine) (*process, error) {
	log, err := os.Create(g.path(qemuLogFile))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{
		command: exec.Command(qemuProgram, g.arguments(m)...),
		events:  make(chan event, eventBacklog),
		exited:  make(chan struct{}),
		done:    make(chan struct{}),
	}
	p.command.Dir = g.dir
	p.command.Stdout = log
	p.command.Stderr = log
	p.command.SysProcAttr = childAttributes()

	err = p.connect()
	if err == nil {
		err = p.start()
	}
	for _, file := range p.command.ExtraFiles {
		file.Close()
	}
	if err != nil {
		return nil, err
	}
	if err := p.monitor.call(monitorTimeout, "qmp_capabilities", nil, nil); err != nil {
		p.kill()
		return nil, fmt.Errorf("QEMU did not start (%w): %s", err, g.qemuLog())
	}
	return p, nil
}

// connect makes the sockets that QEMU inherits as descriptors 3, 4 and 5. Each reader
// closes its end when QEMU's end is closed.
func (p *process) connect() error {
	for _, serve := range []func(net.Conn){
		func(conn net.Conn) { p.monitor = openChannel(conn, p.onMonitorEvent) },
		func(conn net.Conn) { go p.readReports(conn) },
		func(conn net.Conn) { p.agent = openChannel(conn, func(message) {}) },
	} {
		pair, err := socketPair()
		if err != nil {
			return err
		}
		p.command.ExtraFiles = append(p.command.ExtraFiles, os.NewFile(uintptr(pair[1]), "qemu"))
		ours := os.NewFile(uintptr(pair[0]), "lab")
		conn, err := net.FileConn(ours)
		ours.Close()
		if err != nil {
			return err
		}
		serve(conn)
	}
	return nil
}

// socketPair returns connected sockets that no other child process inherits.
func socketPair() ([2]int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	return pair, err
}

// start runs QEMU from a thread that lasts as long as it does. The kernel kills QEMU
// when that thread ends, so no VM outlives the lab, however the lab ends.
func (p *process) start() error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.command.Start()
		started <- err
		if err == nil {
			_ = p.command.Wait() // the status is read from ProcessState
		}
	}()
	return <-started
}

func (p *process) kill() {
	_ = p.command.Process.Kill() // it may have ended already
	<-p.exited
}

// humanCommand runs a command that QMP lacks. Such a command reports an error as output.
func (p *process) humanCommand(line string) (output string, err error) {
	err = p.monitor.call(monitorTimeout, "human-monitor-command", map[string]string{"command-line": line}, &output)
	return strings.TrimSpace(output), err
}

func (g *Guest) qemuLog() string {
	log, _ := os.ReadFile(g.path(qemuLogFile)) // it only adds detail to another error
	return strings.TrimSpace(string(log))
}
