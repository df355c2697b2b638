package proxmox

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/sim"
	"example.com/muster/machine"
)

// booting returns a running VM whose agent is silent.
func (l *lab) booting(name string) machine.VM {
	vm := l.build(l.spec(name))
	l.powerOn(vm)
	return vm
}

func (l *lab) startAgent(vm machine.VM) {
	l.only(vm.Name).Guest.(*guest).report.Store(&sim.Report{AgentUp: true, Interfaces: []sim.Interface{
		{Name: "eth0", MAC: vm.Identity.MACs[0], Addresses: prefixes("127.0.4.5/8")},
	}})
}

func TestOneAgentCallPerNodeAcrossProviders(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8, AgentTimeout: 60 * time.Millisecond})
	var queues AgentQueues
	var callers sync.WaitGroup
	var vms []machine.VM
	for i := range 6 {
		vms = append(vms, l.booting(fmt.Sprint("web", i)))
	}
	for i, vm := range vms {
		// Half of the providers know the cluster by another address.
		endpoint := l.endpoint
		if i%2 == 0 {
			endpoint.URL = strings.Replace(endpoint.URL, "127.0.0.1", "localhost", 1)
			endpoint.TLS = machine.TLS{Insecure: true}
		}
		client, err := New(endpoint, l.secrets, WithAgentQueues(&queues))
		must(t, err)
		t.Cleanup(client.Close)
		callers.Go(func() { _, _ = client.Address(t.Context(), vm, l.spec(vm.Name)) })
	}
	callers.Wait()
	load := l.AgentLoad("pve1")
	if load.Calls < 2 || load.Peak != 1 {
		t.Errorf("got %+v, want several calls, one at a time", load)
	}
}

func TestSilentAgentIsAskedLessAndLessOften(t *testing.T) {
	t.Parallel()
	l := newLab(t, pvesim.Config{Version: 8, AgentTimeout: 60 * time.Millisecond})
	vm := l.booting("web1")
	address := func() error {
		_, err := l.client.Address(t.Context(), vm, l.spec("web1"))
		return err
	}
	for end := time.Now().Add(time.Second); time.Now().Before(end); time.Sleep(3 * time.Millisecond) {
		if wait := wantWait(t, address()); !strings.Contains(wait.Expiry.Message, "is not running") {
			t.Fatalf("the wait would end as %q", wait.Expiry.Message)
		}
	}
	// Without back-off there is time for 15. A slow machine only makes them fewer.
	if calls := l.AgentLoad("pve1").Calls; calls > 7 {
		t.Errorf("%d calls in a second", calls)
	}
	l.startAgent(vm)
	must(t, poll(address))
}

func TestAgentQueueServesAnsweringAgentsFirstAndThenTheLongestUnasked(t *testing.T) {
	t.Parallel()
	var queue agentQueue
	now := time.Now()
	must(t, queue.acquire(t.Context(), agentHistory{}))
	order := make(chan string)
	for i, waiter := range []struct {
		name    string
		history agentHistory
	}{
		{"asked just now", agentHistory{asked: now}},
		{"asked long ago", agentHistory{asked: now.Add(-time.Minute)}},
		{"answering", agentHistory{asked: now, answering: true}},
	} {
		go func() {
			if queue.acquire(t.Context(), waiter.history) == nil {
				order <- waiter.name
			}
		}()
		for waiting := 0; waiting <= i; time.Sleep(time.Millisecond) {
			queue.mu.Lock()
			waiting = len(queue.waiting)
			queue.mu.Unlock()
		}
	}
	for _, want := range []string{"answering", "asked long ago", "asked just now"} {
		queue.release(0)
		equal(t, "next", want, <-order)
	}
}

func TestAgentErrorInsideASuccess(t *testing.T) {
	onEachVersion(t, func(t *testing.T, l *lab) {
		vm := l.booting("web1")
		l.startAgent(vm)
		id := l.only("web1").ID
		addressAfter := func(class, description string) (err error) {
			must(t, l.SetAgentError(id, class, description))
			_, err = l.connect().Address(t.Context(), vm, l.spec("web1"))
			return err
		}
		const disabled = "Command guest-network-get-interfaces has been disabled"
		wantFailure(t, addressAfter("CommandNotFound", disabled), machine.NoAddress, disabled)
		wantWait(t, addressAfter("CommandNotFound", disabled+": the agent is in frozen state"))
		expiry := wantWait(t, addressAfter("GenericError", "getifaddrs failed")).Expiry
		wantFailure(t, &expiry, machine.NoAddress, "getifaddrs failed")
	})
}
