package hypervisorcontract_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"example.com/muster/internal/attempt"
	contract "example.com/muster/internal/lab/hypervisorcontract"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

const (
	site     = "site-a"
	interval = 24 * time.Hour
)

type countingSite interface {
	contract.Site
	Requests() int
	// Listings counts the requests whose answer grows with the inventory.
	Listings() int
}

func onEachHypervisor(t *testing.T, cloneDelay time.Duration, test func(*testing.T, countingSite)) {
	t.Parallel()
	t.Run("proxmox", func(t *testing.T) {
		t.Parallel()
		test(t, newProxmox(t, nil, &contract.FaultInjector{}, cloneDelay, 0))
	})
	t.Run("vcenter", func(t *testing.T) {
		t.Parallel()
		test(t, newVSphere(t, nil, nil, cloneDelay, 0))
	})
}

// deploy makes the hypervisor calls of one machine's preflight and build.
func deploy(ctx context.Context, client contract.Hypervisor, spec machine.Spec) error {
	var vm machine.VM
	var progress machine.CloneProgress
	for _, step := range []func() error{
		func() (err error) {
			_, err = client.Find(ctx, spec, site)
			return err
		},
		func() (err error) {
			_, err = client.Check(ctx, spec)
			return err
		},
		func() (err error) {
			_, err = client.Bottleneck(ctx, spec)
			return err
		},
		func() (err error) {
			vm, err = client.Clone(ctx, spec, machine.Marker{Owner: site, Name: spec.Name}, &progress)
			return err
		},
		func() error { return client.Configure(ctx, vm, spec) },
		func() error { return client.PowerOn(ctx, vm) },
	} {
		for err := step(); err != nil; err = step() {
			if !isWait(err) {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	return nil
}

func isWait(err error) bool {
	_, ok := errors.AsType[*machine.Wait](err)
	return ok
}

func TestAMachineCostsTheSameInALargeInventory(t *testing.T) {
	onEachHypervisor(t, 0, func(t *testing.T, s countingSite) {
		client := s.Connect()
		unmanaged := 0
		// The minimum of several builds is taken, because a slow moment adds a poll.
		cost := func(size int) (requests, listings int) {
			for ; unmanaged < size; unmanaged++ {
				must(t, s.AddUnmanaged(fmt.Sprint("other", unmanaged)))
			}
			var allRequests, allListings []int
			for i := range 6 {
				requests := s.Requests()
				listings := s.Listings()
				must(t, deploy(t.Context(), client, s.Spec(fmt.Sprintf("web%d-%d", size, i))))
				allRequests = append(allRequests, s.Requests()-requests)
				allListings = append(allListings, s.Listings()-listings)
			}
			return slices.Min(allRequests), slices.Min(allListings)
		}
		small, _ := cost(500)
		large, listings := cost(5000)
		t.Logf("one machine takes %d requests among 500 VMs and %d among 5,000, %d of them listings", small, large, listings)
		// Proxmox has no lookup by name, so it is listed for preflight, before the clone and
		// after it.
		allowed := 0
		if s.Spec("any").Proxmox != nil {
			allowed = 3
		}
		if large*10 > small*12 || listings > allowed {
			t.Errorf("want at most 1.2 times the requests, and %d listings", allowed)
		}
	})
}

// pollFunc is what a waiting machine asks of the hypervisor at each poll.
type pollFunc func(context.Context) error

// compareWaits fails if 500 machines make over five times the requests of 10 in one poll
// interval. The interval is so long that the next one cannot begin during the test.
func compareWaits(t *testing.T, s countingSite, polls []pollFunc) {
	take := func(ctx context.Context, l pollFunc) {
		if err := l(ctx); err != nil && !isWait(err) && ctx.Err() == nil {
			t.Error(err)
		}
	}
	// The first polls of a wait are never throttled, so they show how long 500 polls take
	// here.
	began := time.Now()
	var first errgroup.Group
	first.SetLimit(16)
	for _, l := range polls {
		first.Go(func() error {
			take(t.Context(), l)
			return nil
		})
	}
	must(t, first.Wait())
	timeForAll := time.Since(began)

	// A different interval keeps these polls from using up the others' request budget.
	before := s.Requests()
	for _, l := range polls[:10] {
		take(attempt.WithPollInterval(t.Context(), interval/4), l)
	}
	few := s.Requests() - before

	ctx, cancel := context.WithCancel(t.Context())
	before = s.Requests()
	var machines sync.WaitGroup
	for _, l := range polls {
		machines.Go(func() { take(attempt.WithPollInterval(ctx, interval), l) })
	}
	time.Sleep(timeForAll)
	many := s.Requests() - before
	cancel()
	machines.Wait()
	t.Logf("requests in one interval: %d for 10 machines, %d for %d", few, many, len(polls))
	if many > 5*few {
		t.Error("want at most five times as many")
	}
}

func existing(t *testing.T, s countingSite, client contract.Hypervisor, pollFor func(machine.VM) pollFunc) (polls []pollFunc) {
	nodes, err := client.Nodes(t.Context(), s.Spec("any"), false)
	must(t, err)
	for _, node := range nodes {
		if !node.Template {
			polls = append(polls, pollFor(node.VM))
		}
	}
	return polls
}

func TestMachinesThatWaitForAGuestShareTheirPolling(t *testing.T) {
	onEachHypervisor(t, 0, func(t *testing.T, s countingSite) {
		for i := range 500 {
			must(t, s.AddUnmanaged(fmt.Sprint("web", i)))
		}
		client := s.Connect()
		compareWaits(t, s, existing(t, s, client, func(vm machine.VM) pollFunc {
			return func(ctx context.Context) error {
				now, err := client.Read(ctx, vm)
				if err == nil && now.Name != vm.Name {
					return fmt.Errorf("asked for %s and got %s", vm.Name, now.Name)
				}
				if err == nil {
					_, err = client.Address(ctx, vm, s.Spec(vm.Name))
				}
				return err
			}
		}))
	})
}

func TestMachinesThatWaitForAClone(t *testing.T) {
	onEachHypervisor(t, time.Hour, func(t *testing.T, s countingSite) {
		client := s.Connect()
		var polls []pollFunc
		for i := range 500 {
			spec := s.Spec(fmt.Sprint("web", i))
			progress := &machine.CloneProgress{}
			if spec.Proxmox != nil {
				spec.Proxmox.VMID = 1000 + i
			}
			polls = append(polls, func(ctx context.Context) error {
				// A clone that was asked for only this instant may hold up the next one.
				for {
					_, err := client.Clone(ctx, spec, machine.Marker{Owner: site, Name: spec.Name}, progress)
					if progress.Task != "" || !isWait(err) {
						return err
					}
				}
			})
		}
		compareWaits(t, s, polls)
	})
}

func TestMachinesThatWaitForCustomization(t *testing.T) {
	t.Parallel()
	s := newVSphere(t, nil, nil, 0, 0)
	for i := range 500 {
		name := fmt.Sprint("web", i)
		instance := uuid.NewString()
		marker := fmt.Sprintf(`{"v":1,"owner":%q,"name":%q,"vcenter":{"instance":%q,"customization":"staged"}}`, site, name, instance)
		_, err := s.AddVM(vcsim.VM{Name: name, InstanceUUID: instance, Running: true, ExtraConfig: map[string]string{"muster.marker": marker}})
		must(t, err)
	}
	client := s.Connect()
	compareWaits(t, s, existing(t, s, client, func(vm machine.VM) pollFunc {
		spec := s.Spec(vm.Name)
		spec.Policy.PollInterval = interval
		return func(ctx context.Context) error {
			if _, err := client.Read(ctx, vm); err != nil {
				return err
			}
			return client.Customized(ctx, vm, spec)
		}
	}))
}
