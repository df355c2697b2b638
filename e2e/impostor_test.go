package e2e

import (
	"crypto/ed25519"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastlinux"
	"example.com/muster/machine"
)

// otherHost is an address of the lab's network that no VM of these tests has.
const otherHost = "127.77.0.99"

// neighbour is another machine that has the address which a profile gives.
type neighbour struct {
	// visits counts connections, and logons those that brought any credential.
	visits, logons atomic.Int32
}

func (s *site) listenAt(port int) net.Listener {
	s.t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(otherHost, strconv.Itoa(port)))
	must(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (s *site) sshNeighbour() *neighbour {
	s.t.Helper()
	n := &neighbour{}
	refuse := func() (*ssh.Permissions, error) {
		n.logons.Add(1)
		return nil, errors.New("permission denied")
	}
	config := &ssh.ServerConfig{
		PasswordCallback:  func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return refuse() },
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return refuse() },
	}
	key, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(s.t, err)
	config.AddHostKey(key)
	listener := s.listenAt(s.Ports.SSH)
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			n.visits.Add(1)
			go func() { _, _, _, _ = ssh.NewServerConn(connection, config) }() // it closes what it refuses
		}
	}()
	return n
}

func (s *site) winRMNeighbour(port int) *neighbour {
	s.t.Helper()
	n := &neighbour{}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.visits.Add(1)
		if r.Header.Get("Authorization") != "" {
			n.logons.Add(1)
		}
		w.Header().Set("WWW-Authenticate", "Negotiate")
		w.WriteHeader(http.StatusUnauthorized)
	})}
	listener := s.listenAt(port)
	go func() { _ = server.Serve(listener) }() // it ends with the listener
	return n
}

func (n *neighbour) gotNothing(t *testing.T) {
	t.Helper()
	visits := n.visits.Load()
	logons := n.logons.Load()
	if visits == 0 || logons > 0 {
		t.Errorf("the other machine had %d visits and %d logons, want some and none", visits, logons)
	}
}

func (s *site) poweredOn(name string) func() bool {
	return func() bool {
		for _, vm := range s.State().VMs {
			if vm.Name == name {
				return vm.Running
			}
		}
		return false
	}
}

func (s *site) passwordLogin() []string {
	return []string{"key_filename: null", "ssh_username: " + lab.LinuxUser, "ssh_password: " + strconv.Quote(s.Password), "sudo_password: " + strconv.Quote(s.Password)}
}

func TestNoCredentialGoesToAMachineThatCameAfterPowerOn(t *testing.T) {
	for name, c := range map[string]struct {
		parent   string
		password bool
		said     string
	}{
		"a password on Proxmox": {cloudImage, true, "but the hypervisor reports"},
		"a password on vCenter": {linuxPrep, true, "but the hypervisor reports"},
		"a key on Proxmox":      {cloudImage, false, "none of those that the hypervisor finds"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, lab.Options{})
			settings := []string{"ssh_host: " + otherHost}
			if c.password {
				settings = append(settings, s.passwordLogin()...)
			}
			up := s.up(s.profile(c.parent, settings...), "web")
			up.until("the VM is on", s.poweredOn("web"))
			other := s.sshNeighbour()
			up.fails(machine.Customize, machine.WrongGuest, c.said)
			other.gotNothing(t)
		})
	}
}

func TestNoWinRMLogonGoesToAnAddressThatIsNotTheVMs(t *testing.T) {
	s := newSite(t, lab.Options{})
	port := s.Ports.SSH // any that the lab has to itself
	up := s.up(s.profile(dhcp, "ssh_host: "+otherHost, "winrm_use_ssl: False", "winrm_port: "+strconv.Itoa(port)), "web")
	up.until("the VM is on", s.poweredOn("web"))
	other := s.winRMNeighbour(port)
	up.fails(machine.Customize, machine.WrongGuest, "but the hypervisor reports")
	other.gotNothing(t)
}

func TestWithoutAnAgentOnlyAnAddressThatWasSilentGetsThePassword(t *testing.T) {
	s := newSite(t, lab.Options{Delays: lab.Delays{Boot: 2 * time.Second}})
	settings := append(s.passwordLogin(), "agent: 0", "ipconfig0: ip=127.77.0.41/24")
	profile := s.profile(cloudImage, settings...)
	up := s.up(profile, "web")
	up.until("the VM is on", s.poweredOn("web"))
	up.kill()

	// The VM is running, so the address that the profile gives now was never seen silent.
	other := s.sshNeighbour()
	s.profile(cloudImage, append(s.passwordLogin(), "agent: 0", "ssh_host: "+otherHost)...)
	s.elsewhere().start("doctor", "-p", profile, "web").exits(1).says("did not find the address silent before power-on")
	other.gotNothing(t)

	// The record that the first address was silent has survived the process and its state
	// folder.
	s.profile(cloudImage, settings...)
	s.elsewhere().up(profile, "web").ends(machine.Ready)
}

func TestThePinnedHostKeyGivesWayOnlyToTheHypervisor(t *testing.T) {
	s := newSite(t, lab.Options{TuneFastLinux: func(c *fastlinux.Config) {
		var replaced atomic.Bool
		c.Intercept = func(guest *fastlinux.Guest, operation, _ string, perform func()) bool {
			perform()
			if operation == "seed-key" && !replaced.Swap(true) {
				guest.ReplaceHostKey()
			}
			return true
		}
	}})
	s.up(cloudImage, "vouched").ends(machine.Ready)

	s.VCenter.Revoke(guestQueryPrivilege)
	s.tune("phases: {install: {timeout: 2s}}")
	s.up(linuxPrep, "pinned").fails(machine.Install, machine.WrongGuest, "but this VM had ssh-ed25519")
	s.elsewhere().start("doctor", "pinned").exits(1).says("but this VM had ssh-ed25519")
}
