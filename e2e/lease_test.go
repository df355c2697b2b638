package e2e

import (
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"example.com/muster/activities"
	"example.com/muster/internal/control"
	"example.com/muster/internal/embedded/join"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/slacksim"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// leaseSite is a site on either kind of Temporal.
type leaseSite struct {
	*site
	// remote is nil where Temporal is embedded.
	remote *workerSite
}

func onEachTemporal(t *testing.T, test func(*testing.T, leaseSite)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { test(t, leaseSite{site: newSite(t, lab.Options{})}) })
	t.Run("remote", func(t *testing.T) {
		s := newWorkerSite(t)
		test(t, leaseSite{site: s.site, remote: s})
	})
}

// startLeaseWorker starts the process that runs leases to their ends.
func (s leaseSite) startLeaseWorker() *process {
	s.t.Helper()
	if s.remote != nil {
		return s.remote.startWorker(s.configDir).getsReady().process
	}
	_, serve := s.browse("serve")
	return serve
}

// withNewStateFolder returns the same site with a new state folder, whose Temporal shares
// nothing with that of s.
func (s leaseSite) withNewStateFolder() leaseSite {
	other := s.elsewhere()
	other.env = nil
	return leaseSite{site: other}
}

// controller returns a client of the site's Temporal. A lease worker must be running.
func (s leaseSite) controller() *control.Controller {
	s.t.Helper()
	if s.remote != nil {
		return &control.Controller{Temporal: s.remote.temporal}
	}
	c, err := join.Dial(s.t.Context(), s.stateDir, client.Options{Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return &control.Controller{Temporal: c}
}

// listedLeases is what the markers say, by name.
func (s *site) listedLeases() map[string]machine.Lease {
	s.t.Helper()
	var inventory machine.Inventory
	s.start("list").exits(0).decode(&inventory)
	leases := map[string]machine.Lease{}
	for _, listed := range inventory.Machines {
		if listed.Lease != nil {
			leases[listed.Name] = *listed.Lease
		}
	}
	return leases
}

func (s *site) isGone(name string) func() bool {
	return func() bool { return s.Guest(name) == nil }
}

// awaitLease waits until holds returns true for the lease that the workflow reports.
func awaitLease(t *testing.T, c *control.Controller, name string, holds func(machine.Lease) bool) (lease machine.Lease) {
	t.Helper()
	eventually(t, "the workflow lease/"+name, func() bool {
		var found bool
		lease, found, _ = c.KnownLease(t.Context(), name) // Temporal may be starting
		return found && holds(lease)
	})
	return lease
}

func isOpen(lease machine.Lease) bool   { return lease.State != machine.LeaseEnded }
func isClosed(lease machine.Lease) bool { return !lease.Closed.IsZero() }

func TestYesterdaysStateDestroysNoMachineThatWasKeptSince(t *testing.T) {
	onEachTemporal(t, func(t *testing.T, s leaseSite) {
		leaseWorker := s.startLeaseWorker()
		s.up(dhcp, "kept", "longer", "lapsed", "--ttl", "20s", "--parallel", "3").ends(machine.Ready, machine.Ready, machine.Ready)
		leaseWorker.kill()
		leases := s.withNewStateFolder().listedLeases()

		// A remote Temporal that is not told of the extensions behaves like a restored one.
		today := s.withNewStateFolder()
		backup := s.stateDir + ".backup"
		if s.remote == nil {
			today = s
			must(t, exec.CommandContext(t.Context(), "cp", "-a", s.stateDir, backup).Run())
		}
		today.start("extend", "kept", "forever").exits(0).says("lifted it")
		today.start("extend", "longer", "1h").exits(0)
		if s.remote == nil {
			must(t, os.RemoveAll(s.stateDir))
			must(t, os.Rename(backup, s.stateDir))
			equal(t, "the lease in status", machine.Lease{}, s.termsOf("kept").Lease)
		}
		for _, lease := range leases {
			time.Sleep(time.Until(lease.Ends))
		}

		leaseWorker = s.startLeaseWorker()
		c := s.controller()
		contains(t, awaitLease(t, c, "kept", isClosed).Outcome, "the machine is kept")
		awaitLease(t, c, "longer", func(lease machine.Lease) bool { return time.Until(lease.Ends) > 50*time.Minute })
		contains(t, awaitLease(t, c, "lapsed", isClosed).Outcome, "were destroyed")
		s.hasBuilt("kept", "longer")
		leaseWorker.signal(syscall.SIGTERM)
	})
}

func TestEveryCommandSeesALeaseThatBeganElsewhere(t *testing.T) {
	onEachTemporal(t, func(t *testing.T, s leaseSite) {
		origin := s.withNewStateFolder()
		serve := origin.startLeaseWorker()
		began := origin.up(dhcp, "web", "--ttl", "8h").ends(machine.Ready).results()[0].Lease
		serve.kill()
		must(t, os.RemoveAll(origin.stateDir))
		if s.remote != nil {
			s.startLeaseWorker()
		}

		end := "destroyed at " + machine.FormatTime(began.Ends)
		equal(t, "the lease in status", *began, s.termsOf("web").Lease)
		equal(t, "status", []runStatus{{"web", "ready", "verify-ping"}}, s.status())
		if _, err := os.Stat(s.stateDir); err == nil {
			t.Error("status has made a state folder")
		}
		equal(t, "the lease in list", *began, s.listedLeases()["web"])
		s.start("plan", "-p", dhcp, "web").exits(0).says(end)
		s.up(dhcp, "web").ends(machine.Unchanged).says(end, "To be destroyed when the lease ends: web")
		s.start("adopt", "-m", s.write("keep.map", "%s:\n  - web\n", dhcp), "-y").exits(0).says(end)
		equal(t, "the lease in status", *began, s.termsOf("web").Lease)

		s.start("extend", "WEB", "1d").exits(0)
		equal(t, "the time added", 24*time.Hour, s.listedLeases()["web"].Ends.Sub(began.Ends))
		s.start("extend", "web", "90d").exits(2).says("limit of 90 days")
		s.start("extend", "web", "forever").exits(0)
		s.changesNothing(func() {
			s.start("extend", "web", "1s").exits(1).says("has no lease")
			s.start("extend", "wbe", "forever").exits(1).says("has no lease")
		})
		equal(t, "the leases", map[string]machine.Lease{}, s.listedLeases())
	})
}

func TestALeaseOutlivesAKilledCloneAndItsStateFolder(t *testing.T) {
	onEachTemporal(t, func(t *testing.T, s leaseSite) {
		origin := s.withNewStateFolder()
		serve := origin.startLeaseWorker()
		up, hold := origin.stoppedInClone(pvesim.Stub, dhcp, "web", "--ttl", "2s")
		serve.kill()
		up.kill()
		must(t, os.RemoveAll(origin.stateDir))
		hold.Release()

		// No lease worker runs yet, so the lease cannot end before the test has checked it.
		finisher := s.withNewStateFolder()
		finished := finisher.up(dhcp, "web").ends(machine.Ready).says("a lease from an earlier run").results()[0]
		if lease := finished.Lease; lease.AfterBuild != "" || lease.Ends.Sub(lease.WarnAt) != 500*time.Millisecond {
			t.Errorf("the lease was not counted from the end of the build: %+v", lease)
		}
		s.startLeaseWorker().until("the lease has been picked up and has ended", s.isGone("web"))
		contains(t, awaitLease(t, s.controller(), "web", isClosed).Outcome, "were destroyed")
		s.hasBuilt()
	})
}

func TestALeasesWorkflowChangesTheMarker(t *testing.T) {
	onEachTemporal(t, func(t *testing.T, s leaseSite) {
		leaseWorker := s.startLeaseWorker()
		began := s.up(dhcp, "web", "--ttl", "8h").ends(machine.Ready).results()[0].Lease
		c := s.controller()
		id := activities.LeaseID("web")
		update := func(extension any) error {
			handle, err := c.Temporal.UpdateWorkflow(t.Context(), client.UpdateWorkflowOptions{
				WorkflowID: id, UpdateName: workflows.ExtendName, Args: []any{extension}, WaitForStage: client.WorkflowUpdateStageCompleted,
			})
			if err != nil {
				return err
			}
			return handle.Get(t.Context(), nil)
		}
		must(t, update(machine.Extension{TTL: "1h", ID: "click"}))
		equal(t, "the refusal", machine.BadInput, activities.FailureOf(update(machine.Extension{TTL: "90d"})).Code)
		for input, want := range map[string]string{`{"ttl": 8}`: `"ttl"`, `{"tll": "1h"}`: `did you mean "ttl"?`} {
			refusal := activities.FailureOf(update(json.RawMessage(input)))
			equal(t, "the refusal of "+input, machine.BadInput, refusal.Code)
			contains(t, refusal.Message+refusal.Remedy, want)
		}

		// Terminating the workflow does not remove the lease, and its successor still knows
		// the id.
		must(t, c.Temporal.TerminateWorkflow(t.Context(), id, "", "by hand"))
		leaseWorker.kill()
		s.startLeaseWorker()
		c = s.controller()
		awaitLease(t, c, "web", isOpen)
		must(t, update(machine.Extension{TTL: "1h", ID: "click"}))
		must(t, c.Temporal.SignalWorkflow(t.Context(), id, "", workflows.ExtendName, machine.Extension{TTL: "2h"}))
		awaitLease(t, c, "web", func(lease machine.Lease) bool { return lease.Ends.Sub(began.Ends) > 2*time.Hour })
		equal(t, "the time added", 3*time.Hour, s.withNewStateFolder().listedLeases()["web"].Ends.Sub(began.Ends))

		must(t, c.Temporal.CancelWorkflow(t.Context(), id, ""))
		contains(t, awaitLease(t, c, "web", isClosed).Outcome, "the machine is kept")
		description, err := c.Temporal.DescribeWorkflowExecution(t.Context(), id, "")
		must(t, err)
		equal(t, "the workflow's status", enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED, description.GetWorkflowExecutionInfo().GetStatus())
		equal(t, "the leases", map[string]machine.Lease{}, s.withNewStateFolder().listedLeases())
		s.hasBuilt("web")
	})
}

// announces sends a command, and waits until a message in the channel has text.
func (r slackRoute) announces(user, command, text string) {
	r.t.Helper()
	sent := r.send(user, command)
	eventually(r.t, "the channel is told "+text, func() bool {
		return slices.ContainsFunc(r.Slack.Messages(), func(m slacksim.Message) bool {
			return m.Posted > sent.Serial && m.OnlyFor == "" && strings.Contains(m.Text, text)
		})
	})
}

func TestALeaseFromChatGivesNoMoreThanDestroyWould(t *testing.T) {
	onEachTemporal(t, func(t *testing.T, s leaseSite) {
		s.edit("cloud", "    access:\n", "    access:\n      - {users: [dev], verbs: [up, cancel, extend, status, list], profiles: ['*'], names: ['*']}\n")
		s.startLeaseWorker()
		s.startGateway()
		chat := slackRoute{s.site, slacksim.Socket}
		halfBuild := func(user, name string, meanwhile func()) {
			hold := s.Cluster.HoldClone(pvesim.Stub)
			request := chat.ask(user, "up "+dhcp+" "+name)
			eventually(t, "the clone is under way", closed(hold.Reached()))
			// The first message under a title is the one that is followed, and another
			// person's request for the name has the same title.
			request.shows(name + ": ")
			meanwhile()
			c := s.controller()
			must(t, c.Temporal.CancelWorkflow(t.Context(), workflows.ID(name), ""))
			eventually(t, "the run cleans up", func() bool {
				run, _ := c.Describe(t.Context(), name) // the zero run is in no such phase
				return run.Phase() == machine.CleanUp
			})
			hold.Release()
			request.shows(name + ": cancelled")
		}
		halfBuild(slacksim.Requester, "theirs", func() {
			chat.announces(slacksim.Approver, "up "+dhcp+" theirs --ttl 3s", "another ttl")
		})
		halfBuild("dev", "own", func() {})

		changes := s.Changes()
		chat.refuses("dev", "up "+dhcp+" theirs --ttl 1s", "theirs is already there, and --ttl would destroy it")
		chat.refuses("dev", "up "+dhcp+" own --ttl 1s", "own is already there, and --ttl would destroy it")
		chat.refuses("dev", "extend theirs 1s", "no lease that you may extend")
		chat.announces(slacksim.Approver, "up "+dhcp+" theirs --ttl 2s", "somebody else began to build it")
		equal(t, "changing calls", changes, s.Changes())

		// Whoever began it, and may destroy it, may lease it. Chat then sees that in the marker.
		chat.announces(slacksim.Requester, "up "+dhcp+" theirs --ttl 1h", "leased until")
		s.withNewStateFolder().start("extend", "theirs", "1d").exits(0)
		ends := s.listedLeases()["theirs"].Ends
		chat.repliesPrivately(chat.send("dev", "status theirs"), machine.FormatTime(ends))
		chat.repliesPrivately(chat.send("dev", "list"), machine.FormatTime(ends))
		chat.announces("dev", "extend theirs 1h", machine.FormatTime(ends.Add(time.Hour)))
		s.hasVMs(2)
	})
}

func TestALeaseIsKeptThroughItsProvidersOwnWorkers(t *testing.T) {
	s := newWorkerSite(t)
	origin := leaseSite{site: s.site}.withNewStateFolder()
	serve := origin.startLeaseWorker()
	origin.up(dhcp, "kept", "--ttl", "8h").ends(machine.Ready)
	up, hold := origin.stoppedInClone(pvesim.Stub, dhcp, "brief", "--ttl", "1s")
	serve.kill()
	hold.Release()
	up.ends(machine.Ready)

	s.tune("task_queues: {proxmox: branch}")
	s.startWorker(s.configDir, "--task-queue", "branch").getsReady()
	s.startWorker(s.configDir).getsReady().until("the lease has been picked up and has ended", s.isGone("brief"))
	s.start("extend", "kept", "1d").exits(0)
	if left := time.Until(s.termsOf("kept").Lease.Ends); left < 31*time.Hour {
		t.Errorf("the lease has %s left", left)
	}
}

func TestAProtectedMachineTakesNoLease(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.changesNothing(func() {
		for _, setting := range []string{"prevent_destroy: True", "protection: 1"} {
			s.up(s.profile(dhcp, setting), "web", "--ttl", "8h").exits(2).says("cannot have a ttl", setting)
		}
	})
}

func TestARestoredMarkerBringsBackNoLeaseThatWasLiftedOrExtended(t *testing.T) {
	s := leaseSite{site: newSite(t, lab.Options{})}
	leaseWorker := s.startLeaseWorker()
	s.up("proxmox-linux-bare", "kept", "longer", "--ttl", "1h").ends(machine.Created, machine.Created)
	backups := s.Cluster.VMs()
	s.start("extend", "kept", "forever").exits(0)
	s.start("extend", "longer", "1d").exits(0)
	awaitLease(t, s.controller(), "kept", isClosed)
	extended := awaitLease(t, s.controller(), "longer", func(lease machine.Lease) bool { return time.Until(lease.Ends) > 2*time.Hour })
	leaseWorker.kill()
	for _, vm := range backups {
		if vm.Name == "kept" || vm.Name == "longer" {
			must(t, s.Cluster.SetConfig(vm.ID, "description", vm.Config["description"]))
		}
	}

	s.startLeaseWorker().until("the markers are put right", func() bool {
		kept, _ := s.VM("kept")
		longer, _ := s.VM("longer")
		return !strings.Contains(kept.Config["description"], `"lease"`) &&
			strings.Contains(longer.Config["description"], extended.Ends.Format(time.RFC3339Nano))
	})
}

func TestAnOldBackupBringsBackNoLeaseThatTemporalHasForgotten(t *testing.T) {
	s := leaseSite{site: newSite(t, lab.Options{})}
	longAgo := time.Now().Add(-40 * 24 * time.Hour).UTC().Truncate(time.Second)

	// The site's sweep has been running for longer than its histories are kept.
	leaseWorker := s.startLeaseWorker()
	temporal := s.controller().Temporal
	eventually(t, "the sweep is open", func() bool {
		_, err := temporal.DescribeWorkflowExecution(t.Context(), workflows.LeaseSweepID, "")
		return err == nil
	})
	sweep := workflows.LeaseSweepInput{Since: longAgo}
	_, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{
		ID: workflows.LeaseSweepID, TaskQueue: workflows.LeaseQueue, Memo: map[string]any{workflows.LeaseSweepKey: sweep},
		WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_TERMINATE_EXISTING,
	}, workflows.LeaseSweepName, sweep)
	must(t, err)
	leaseWorker.kill()

	// The site has no history of these leases, as they began elsewhere.
	origin := s.withNewStateFolder()
	leaseWorker = origin.startLeaseWorker()
	origin.up("proxmox-linux-bare", "restored", "recent", "--ttl", "8h").ends(machine.Created, machine.Created)
	leaseWorker.kill()
	vm, _ := s.VM("restored")
	setAt := origin.listedLeases()["restored"].SetAt
	backup := strings.Replace(vm.Config["description"], `"set_at":"`+setAt.Format(time.RFC3339), `"set_at":"`+longAgo.Format(time.RFC3339), 1)
	must(t, s.Cluster.SetConfig(vm.ID, "description", backup))
	equal(t, "when the lease was set", longAgo, origin.listedLeases()["restored"].SetAt)

	// A new state folder cannot have forgotten anything, so it takes the old lease up.
	fresh := s.withNewStateFolder()
	leaseWorker = fresh.startLeaseWorker()
	awaitLease(t, fresh.controller(), "restored", isOpen)
	equal(t, "the leases", 2, len(fresh.listedLeases()))
	leaseWorker.kill()

	s.startLeaseWorker()
	c := s.controller()
	awaitLease(t, c, "recent", isOpen)
	contains(t, awaitLease(t, c, "restored", isClosed).Outcome, "the machine is kept")
	equal(t, "the leased machines", []string{"recent"}, slices.Collect(maps.Keys(s.listedLeases())))
}

func TestABackupBringsBackNoLeaseOfANameThatWasLeasedAgain(t *testing.T) {
	s := leaseSite{site: newSite(t, lab.Options{})}
	keeper := s.startLeaseWorker()
	s.up("proxmox-linux-bare", "web", "--ttl", "1h").ends(machine.Created)
	backup, _ := s.VM("web")
	s.start("extend", "web", "forever").exits(0)
	c := s.controller()
	awaitLease(t, c, "web", isClosed)
	must(t, s.Cluster.DeleteVM(backup.ID))

	second := s.up("proxmox-linux-bare", "web", "--ttl", "1h").ends(machine.Created).results()[0].Lease
	s.start("destroy", "-y", "web").ends(machine.Destroyed)
	awaitLease(t, c, "web", func(lease machine.Lease) bool { return lease.VM() == second.VM() && isClosed(lease) })
	keeper.kill()

	// The backup is the site's own VM, so changing its marker is no violation.
	backup.Unprotected = true
	must(t, s.Cluster.AddVM(backup))
	s.Cluster.RefreshStats()
	equal(t, "the restored leases", 1, len(s.listedLeases()))
	s.startLeaseWorker().until("the old lease is lifted", func() bool {
		restored, _ := s.VM("web")
		return !strings.Contains(restored.Config["description"], `"lease"`)
	})
}
