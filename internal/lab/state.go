package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/slacksim"
	"example.com/muster/internal/lab/vcsim"
)

// The lab's own files, beside etc.
const (
	// readyFile holds the address that serves the state.
	readyFile     = "ready"
	lastStateFile = "last-state.json"
	lockFile      = "lab.lock"
)

// State is the simulators' own truth.
type State struct {
	VMs        []VMState       `json:"vms"`
	Keys       saltsim.KeyList `json:"keys"`
	Events     []saltsim.Event `json:"events"`
	Jobs       []saltsim.Job   `json:"jobs"`
	Violations []string        `json:"violations"`
	// Masters has every master. Keys, Events and Jobs above are the first one's.
	Masters []MasterState  `json:"masters"`
	Chat    slacksim.State `json:"chat"`
}

// MasterState is one master.
type MasterState struct {
	Host   string          `json:"host"`
	Keys   saltsim.KeyList `json:"keys"`
	Events []saltsim.Event `json:"events"`
	Jobs   []saltsim.Job   `json:"jobs"`
}

// VMState is one VM that is no template.
type VMState struct {
	Name     string `json:"name"`
	Provider string `json:"provider"`
	ID       string `json:"id"`
	Hostname string `json:"hostname"`
	Installs int    `json:"installs"`
	Reboots  int    `json:"reboots"`
	Running  bool   `json:"running"`
	// Suspended is "paused" or "hibernated" for such a VM, which is not Running.
	Suspended string `json:"suspended,omitempty"`
	// Memory is in MiB, and Cores counts those of all sockets.
	Memory int `json:"memory"`
	Cores  int `json:"cores"`
	// Address is the guest's first IPv4 address, and empty while it has none.
	Address   string   `json:"address"`
	Snapshots []string `json:"snapshots"`
}

// withGuest adds what a guest reports of itself.
func (s VMState) withGuest(report sim.Report) VMState {
	s.Hostname = report.Hostname
	s.Installs = report.Installs
	s.Reboots = report.Reboots
	for _, nic := range report.Interfaces {
		for _, prefix := range nic.Addresses {
			// The lab's guests live in 127.0.0.0/8, so loopback is told by its exact address.
			address := prefix.Addr()
			if address.Is4() && !address.IsLinkLocalUnicast() && address != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
				s.Address = address.String()
				return s
			}
		}
	}
	return s
}

func proxmoxVMState(vm pvesim.VM) VMState {
	state := VMState{
		Name: vm.Name, Provider: "proxmox", ID: strconv.Itoa(vm.ID), Running: vm.Running && !vm.Paused,
		Memory: vm.MemoryMiB(), Cores: vm.Cores(), Snapshots: append([]string{}, vm.Snapshots...),
	}
	switch {
	case vm.Paused:
		state.Suspended = "paused"
	case vm.Lock == "suspended":
		state.Suspended = "hibernated"
	}
	if vm.Guest == nil {
		return state
	}
	return state.withGuest(vm.Guest.Report())
}

func vCenterVMState(vm vcsim.State) VMState {
	state := VMState{
		Name: vm.Name, Provider: "vcenter", ID: vm.ID, Running: vm.Running,
		Memory: vm.MemoryMiB, Cores: vm.CPUs, Snapshots: append([]string{}, vm.Snapshots...),
	}
	return state.withGuest(vm.Report)
}

// State takes a look.
func (l *Lab) State() State {
	state := State{VMs: []VMState{}, Violations: l.violations.List(), Chat: l.Slack.State()}
	for i, master := range l.Masters {
		state.Masters = append(state.Masters, MasterState{Host: l.masterEntries[i].Host, Keys: master.Keys(), Events: master.Events(), Jobs: master.Jobs()})
	}
	state.Keys = state.Masters[0].Keys
	state.Events = state.Masters[0].Events
	state.Jobs = state.Masters[0].Jobs
	for _, vm := range l.Cluster.VMs() {
		if !vm.Template {
			state.VMs = append(state.VMs, proxmoxVMState(vm))
		}
	}
	for _, vm := range l.VCenter.VMs() {
		if !vm.Template {
			state.VMs = append(state.VMs, vCenterVMState(vm))
		}
	}
	return state
}

// claimFolder keeps two labs out of one folder, and a lab out of a real
// configuration, whose files it would overwrite.
func (l *Lab) claimFolder() error {
	if err := os.MkdirAll(l.options.Dir, 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(l.path(lockFile)); errors.Is(err, fs.ErrNotExist) {
		for _, dir := range []string{l.ConfigDir(), l.PKIDir(), l.commandDir()} {
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				return fmt.Errorf("%s has files that no lab wrote", dir)
			}
		}
	}
	lock, err := os.OpenFile(l.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	l.onClose(func() { _ = lock.Close() })
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another lab is running there: %w", err)
	}
	return errors.Join(os.RemoveAll(l.path(readyFile)), os.RemoveAll(l.path(lastStateFile)), os.RemoveAll(filepath.Join(l.ConfigDir(), "master")))
}

// publishState serves the state and the chat, and says so in the ready file.
func (l *Lab) publishState() error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(l.State()) })
	routes.HandleFunc("GET /chat", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(l.Slack.Messages()) })
	routes.HandleFunc("POST /chat", l.serveChat)
	port, err := l.serve(http.NewCrossOriginProtection().Handler(routes), nil)
	if err != nil {
		return err
	}
	draft := l.path(readyFile + ".new")
	if err := os.WriteFile(draft, fmt.Appendf(nil, "http://%s:%d\n", MasterHost, port), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, l.path(readyFile))
}

func (l *Lab) saveState() error {
	text, err := json.Marshal(l.State())
	if err != nil {
		return err
	}
	return os.WriteFile(l.path(lastStateFile), text, 0o600)
}

// ReadState asks the lab in dir, or reads what it left when it was stopped.
func ReadState(ctx context.Context, dir string) (state State, err error) {
	if last, err := os.ReadFile(filepath.Join(dir, lastStateFile)); err == nil {
		err = json.Unmarshal(last, &state)
		return state, err
	}
	err = ask(ctx, dir, http.MethodGet, "/", nil, &state)
	return state, err
}

// ask sends a question to the lab that is running in dir.
func ask(ctx context.Context, dir, method, path string, question, answer any) error {
	address, err := os.ReadFile(filepath.Join(dir, readyFile))
	if err != nil {
		return fmt.Errorf("no lab is running in %s: %w", dir, err)
	}
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSpace(string(address))+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("the lab in %s does not answer: %w", dir, err)
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(answer)
}
