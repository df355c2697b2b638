package pvesim_test

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/guestcontract"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/qemuguest"
	"example.com/muster/internal/lab/qemuguest/vmtest"
	"example.com/muster/internal/lab/sim"
)

const (
	realVM   = "/nodes/a/qemu/300"
	realUUID = "5c1e0a52-7b3d-4e6f-9a10-0123456789ab"
	realMAC  = "bc:24:11:aa:bb:cc"
)

// The steps share one VM, as each boot is slow.
func TestRealVMBehindTheAPI(t *testing.T) {
	image := vmtest.Image(t)
	// The guests' SSH port is this one on their own addresses. On 127.0.0.1 it is a
	// server of the host that they must not reach.
	host, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer host.Close()
	port := host.Addr().(*net.TCPAddr).Port

	violations := &sim.Violations{}
	guest, err := qemuguest.NewTemplate(t.TempDir(), qemuguest.Config{
		Image: image, Network: new(guestcontract.LAN).Network(), Violations: violations, Port: port,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer guest.Close()
	defer vmtest.LogConsole(t, guest)
	l := start(t, pvesim.Config{Violations: violations})
	err = l.AddVM(pvesim.VM{ID: 300, Name: "web.example.com", Guest: guest, Unprotected: true, Config: map[string]string{
		"memory": "768", "cores": "2", "agent": "1", "smbios1": "uuid=" + realUUID, "net0": "virtio=" + realMAC + ",bridge=vmbr0",
		"scsi0": "local:vm-300-disk-0,size=8G", "ide2": "local:vm-300-cloudinit,media=cdrom",
		"ipconfig0": "ip=dhcp", "ciuser": "deploy", "cipassword": "lab-secret", "ciupgrade": "0",
	}})
	if err != nil {
		t.Fatal(err)
	}
	shell := func(text, want string) {
		t.Helper()
		if got := strings.TrimSpace(vmtest.Shell(t, guest, text)); got != want {
			t.Errorf("%s printed %q, want %q", text, got, want)
		}
	}

	l.slowTask("PUT " + realVM + "/resize?disk=scsi0&size=9G")
	l.slowTask("POST " + realVM + "/status/start")
	l.want("GET "+realVM+"/agent/network-get-interfaces", "500 QEMU guest agent is not running")
	l.untilAgent("GET "+realVM+"/agent/network-get-interfaces", realMAC, "ip-address:127.77.0.2")
	shell("systemctl is-system-running --wait", "running")

	// It has the VM's hardware, and what the cloud-init drive says.
	shell("cat /sys/class/dmi/id/product_uuid; nproc; hostname -f", realUUID+"\n2\nweb.example.com")
	shell("awk '/MemTotal/ { print ($2 > 650000 && $2 < 786432) }' /proc/meminfo", "1")
	shell("df -BG --output=size / | tail -n 1", "9G")
	shell("grep ^deploy: /etc/shadow | cut -d : -f 2", strings.TrimSpace(vmtest.Shell(t, guest, "openssl passwd -5 -salt 300 lab-secret")))

	// It has no way out, and knows of nothing to look for.
	shell("ip route show default; cat /etc/resolv.conf /etc/apt/sources.list; ls /etc/apt/sources.list.d; systemctl list-timers --no-legend 'apt*'", "")
	shell(fmt.Sprintf("curl -s -m 60 http://127.79.0.1:%d; echo $?", port), "7")

	l.checkAgentFilesAndExec()

	l.slowTask("PUT " + realVM + "/resize?disk=scsi0&size=10G")
	shell("echo 1 >/sys/block/sda/device/rescan; blockdev --getsize64 /dev/sda", fmt.Sprint(10<<30))

	if err := l.Pause(300); err != nil {
		t.Fatal(err)
	}
	if _, err := guest.AgentInterfaces(); err == nil {
		t.Error("the agent of a paused VM answers")
	}
	l.slowTask("POST " + realVM + "/status/resume")

	// A reboot through the API is a clean shutdown, so even unsynced data survives.
	const showHostKey = "cat /etc/ssh/ssh_host_ed25519_key.pub"
	hostKey := vmtest.Shell(t, guest, "echo kept >/root/unsynced; touch /run/first-boot; "+showHostKey)
	l.want("PUT "+realVM+"/config?delete=ipconfig0", "200")
	l.slowTask("POST " + realVM + "/status/reboot")
	shell("cat /root/unsynced; test ! -e /run/first-boot", "kept")

	// The modelled guest follows these two: a changed drive makes a new instance, and
	// a NIC without an ipconfig stays down.
	if vmtest.Shell(t, guest, showHostKey) == hostKey {
		t.Error("the drive has changed, but the host key has not")
	}
	shell("ip -o address show dev eth0", "")

	shell("systemctl is-system-running --wait; systemd-run --quiet --on-active=15 systemctl poweroff", "running")
	vmtest.Until(t, "the API sees that the guest has turned itself off", func() bool {
		return strings.Contains(fmt.Sprint(l.want("GET "+realVM+"/status/current", "200")), "status:stopped")
	})
	for _, violation := range violations.List() {
		t.Errorf("violation: %s", violation)
	}
}

func (l *lab) checkAgentFilesAndExec() {
	l.t.Helper()
	const agent = realVM + "/agent"
	l.untilAgent("GET "+agent+"/file-read?file=/etc/ssh/ssh_host_ed25519_key.pub", "ssh-ed25519 ")
	l.untilAgent("GET "+agent+"/file-read?file=/missing", "500 "+"Agent error: "+sim.NoSuchFile("/missing").Error())
	l.untilAgent("POST "+agent+"/file-write?file=/run/written&content=two+words", "200")

	command := url.Values{"command": {"sh", "-c", "cat /run/written -; echo oops >&2; exit 3"}, "input-data": {" and stdin"}}
	started := l.untilAgent("POST "+agent+"/exec?"+command.Encode(), "200").(map[string]any)
	status := fmt.Sprintf("GET %s/exec-status?pid=%v", agent, started["pid"])
	l.untilAgent(status, "exitcode:3", "out-data:two words and stdin", "err-data:oops")
	l.untilAgent(status, "500 Agent error")
}

// untilAgent repeats a request while the agent is silent or its process runs, and
// then checks the reply for each part.
func (l *lab) untilAgent(request string, parts ...string) (data any) {
	l.t.Helper()
	var text string
	vmtest.Until(l.t, "the agent answers "+request, func() bool {
		status, body := l.call(request)
		text = fmt.Sprint(status, " ", body)
		data = body["data"]
		return !strings.Contains(text, "agent is not running") && !strings.Contains(text, "got timeout") && !strings.Contains(text, "exited:0")
	})
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.t.Fatalf("%s: got %s, want %q", request, text, part)
		}
	}
	return data
}

// slowTask runs a task that may wait for the guest, and requires its success.
func (l *lab) slowTask(request string) {
	l.t.Helper()
	upid := l.want(request, "200")
	for deadline := time.Now().Add(vmtest.Timeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if strings.Contains(fmt.Sprint(l.want("GET /nodes/a/tasks/"+url.PathEscape(fmt.Sprint(upid))+"/status", "200")), "exitstatus") {
			break
		}
	}
	l.wantExit(upid, "OK")
}
