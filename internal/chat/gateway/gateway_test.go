package gateway

import (
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/slacksim"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func TestOneMessageFollowsARequestWhateverIsRepeated(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.ask("stranger", "up guarded-windows win1", "not-allowed")
	s.ask(requester, "up guarded-windows win1 win_password=hunter2", "is a secret")
	s.ask(requester, "up guarded-windows win1 cores=64", "cores cannot be set from chat")
	s.ask(requester, "plan guarded-windows win1", "win1: create", "needs approval")
	up := s.say(requester, "up guarded-windows win1 memory=4096")
	plan := s.answer(up, "override memory: 4096", "[Approve]")
	s.answer(s.click(requester, plan, "Approve"), "self-approval")
	s.ask(approver, "up proxmox-linux win1", "busy: win1 is held by requester (slack)", "/workflows/machine%2Fwin1/"+s.run("win1").RunID)
	s.wantVMs()

	s.stopGateway()
	s.eventually("the socket to close", func() bool { return s.Slack.Connections() == 0 })
	s.startGateway()
	s.awaitReady()
	s.click(approver, plan, "Approve")
	s.click(approver, plan, "Approve")
	ready := s.answer(up, "win1: ready", "Approved by approver (slack)")
	first := s.run("win1").RunID
	_, err := s.Slack.Redeliver(t.Context(), up)
	must(t, err)
	s.ask(requester, "status win1", "status win1", "win1: ready")
	if ready.TS != plan.TS || len(ready.Buttons) > 0 || s.public("up guarded-windows win1") != 1 || s.run("win1").RunID != first {
		t.Errorf("the request has not kept to one message and one run: %+v", s.Slack.Messages())
	}
	s.wantVMs("win1")

	// The requests are no machines' runs.
	if runs, err := s.admin.List(t.Context(), false); err != nil || len(runs) != 1 {
		t.Errorf("the runs are %+v, %v", runs, err)
	}
	approvals := 0
	for _, history := range s.histories() {
		input := string(history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetInput().GetPayloads()[0].GetData())
		if strings.Contains(input, "hunter2") || strings.Contains(input, "stranger") {
			t.Errorf("a refused command was stored: %s", input)
		}
		if strings.Contains(input, `"verb":"approve"`) && strings.Contains(input, approver) {
			approvals++
		}
	}
	if approvals != 1 {
		t.Errorf("a double click made %d requests", approvals)
	}
}

func TestAnApprovalIsForThePlanThatWasShown(t *testing.T) {
	s := newSite(t, lab.Options{})
	up := s.say(requester, "up guarded-windows win1 memory=2048")
	small := s.answer(up, "[Approve]")
	s.answer(s.click(requester, small, "Cancel"), "cancel win1", "cancelled in approval")
	s.ask(requester, "up guarded-windows win1 memory=65536", "65536", "[Approve]")
	s.answer(s.click(approver, small, "Approve"), "plan-changed")
	s.ask(approver, "approve win1", "Nothing is approved yet", "override memory: 65536")
	s.ask(approver, "deny win1 too big <!channel>", "win1 is denied")
	s.answer(up, "denied by approver (slack): too big <!channel>", "Remedy: ", "Open in Temporal")

	// Nobody in chat has seen the plan of an administrator's request.
	_, _, err := s.admin.Start(t.Context(), workflows.ProvisionName, machine.Request{Profile: lab.GuardedProfile, Name: "win2"})
	must(t, err)
	s.eventually("win2 to wait", func() bool { return s.run("win2").AwaitsApproval() })
	s.ask(approver, "approve win2", "Nothing is approved yet", "create win2")
	s.wantVMs()
	s.ask(approver, "approve win2", "win2 is approved")

	// To deny one's own request is another way to swap its plan.
	s.ask(requester, "up guarded-windows win3", "win3: waiting for approval")
	s.ask(requester, "deny win3", "win3: failed")
	s.ask(requester, "up guarded-windows win3 memory=8192", "8192", "[Approve]")
	s.ask(approver, "approve win3", "Nothing is approved yet", "8192")

	s.ask(requester, "up guarded-windows win4", "win4: waiting for approval")
	s.ask(approver, "approve win4", "win4 is approved")
	s.histories()
}

func TestAMachineIsJudgedByItsRealProfile(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.ask("dev", "list", "not-allowed")
	s.allow("{users: [dev], verbs: [up, plan, status, list, destroy, cancel, extend, profiles, approve], profiles: [proxmox-linux], names: [a*], max_machines: 2}")
	s.ask("dev", "up proxmox-linux b1", "not allowed to use up on b1")
	s.ask("dev", "up proxmox-windows a1", "not allowed to use up on a1")
	s.ask("dev", "up proxmox-linux a1 a2 a3", "more than your limit of 2")
	own := s.say("dev", "up proxmox-linux a1")
	others := s.say(requester, "up proxmox-windows a2 --ttl 1h")
	waiting := s.ask(requester, "up guarded-windows a3", "[Approve]")
	s.answer(own, "a1: ready")
	s.answer(others, "a2: ready")

	for text, want := range map[string]string{
		"up proxmox-linux a2": "is taken by a machine that you may not", "plan proxmox-linux a2": "is taken by a machine that you may not",
		"destroy a1 a2": "there is no machine a2", "destroy a3": "there is no machine a3", "destroy a4": "there is no machine a4",
		"status a2": "there is no machine a2", "cancel a3": "there is no machine a3", "approve a3": "there is no machine a3",
		"extend a2 1h": "no lease that you may extend", "status": "No run that you may see", "list": "a1: ready", "profiles": "proxmox-linux",
	} {
		if m := s.ask("dev", text, want); m.OnlyFor != "dev" || strings.Contains(m.Text, "windows") {
			t.Errorf("%s gives away %+v", text, m)
		}
	}
	s.answer(s.click("dev", waiting, "Cancel"), "there is no machine a3")
	if !s.run("a3").AwaitsApproval() {
		t.Error("a3 no longer waits")
	}
	s.wantVMs("a1", "a2")
}

func TestADestroyNeedsItsSendersConfirmation(t *testing.T) {
	s := newSite(t, lab.Options{})
	s.say(requester, "up guarded-windows win1")
	s.ask(requester, "up proxmox-linux lin1", "lin1: ready")
	kept := s.ask(requester, "destroy lin1", "lin1: to be destroyed", "on proxmox", "[Destroy]")
	s.answer(s.click(approver, kept, "Destroy"), "only the person who asked")
	s.answer(s.click(requester, kept, "Keep"), "nothing was destroyed")
	s.answer(s.click(requester, kept, "Destroy"), "not waiting to be confirmed")
	overtaken := s.ask(requester, "destroy lin1", "[Destroy]")
	s.ask(approver, "up proxmox-linux lin1", "lin1: unchanged")
	s.answer(s.click(requester, overtaken, "Destroy"), "lin1 has changed since you were asked")
	// As if it were built again from another state folder, where no run is seen.
	replaced := s.ask(requester, "destroy lin1", "[Destroy]")
	vms := s.Cluster.VMs()
	vm := vms[slices.IndexFunc(vms, func(vm pvesim.VM) bool { return vm.Name == "lin1" })]
	if err := s.Cluster.SetConfig(vm.ID, "description", strings.Replace(vm.Config["description"], `"token":"`, `"token":"another-`, 1)); err != nil {
		t.Fatal(err)
	}
	s.answer(s.click(requester, replaced, "Destroy"), "lin1 has changed since you were asked")
	s.wantVMs("lin1")

	s.eventually("win1 to wait", func() bool { return s.run("win1").AwaitsApproval() })
	question := s.ask(requester, "destroy lin1 win1", "its open Provision run is ended first", "[Destroy]")
	confirmed := s.click(requester, question, "Destroy")
	s.click(requester, question, "Destroy")
	s.answer(confirmed, "lin1: destroyed", "win1: absent")
	s.answer(confirmed, "win1: cancelled")
	s.wantVMs()
	if len(s.State().Keys.Accepted) > 0 {
		t.Error("the key is left")
	}
	s.histories()
}

func TestALeaseIsWarnedOfExtendedAndReported(t *testing.T) {
	s := newSite(t, lab.Options{})
	long := s.say(requester, "up proxmox-linux long --ttl 1h")
	short := s.say(requester, "up proxmox-linux short --ttl 8s")
	s.answer(long, "long: ready", "leased until")
	before, _, err := s.admin.KnownLease(t.Context(), "long")
	must(t, err)
	extend := s.say(requester, "extend long 2h")
	_, err = s.Slack.Redeliver(t.Context(), extend)
	must(t, err)
	s.answer(extend, "long: extended", machine.FormatTime(before.Ends.Add(2*time.Hour)))

	s.answer(short, "The lease of short has ended", "the VM and its key were destroyed")
	s.answer(short, "short: was ready")
	if after, _, err := s.admin.KnownLease(t.Context(), "long"); err != nil || after.Ends.Sub(before.Ends) != 2*time.Hour {
		t.Errorf("the lease went from %v to %v, %v", before.Ends, after.Ends, err)
	}
	s.wantVMs("long")
	s.histories()
}

func TestSlacksTroublesNeverTouchAMachine(t *testing.T) {
	s := newSite(t, lab.Options{})
	up := s.say(requester, "up guarded-windows win1")
	plan := s.answer(up, "[Approve]")
	s.Slack.SetOutage(true)
	_, err := s.admin.Approve(t.Context(), "win1", machine.Decision{By: machine.Person{ID: "root", Origin: machine.CLIOrigin}})
	must(t, err)
	s.eventually("win1 to end", func() bool { return s.run("win1").Result != nil })

	s.Slack.CloseEditWindow()
	s.Slack.Throttle(4 * time.Second)
	s.Slack.SetOutage(false)
	if ready := s.answer(up, "win1: ready", "Approved by root (cli, unverified)"); ready.TS == plan.TS || s.public("win1: ready") != 1 {
		t.Errorf("one new message should stand in for the old: %+v", s.Slack.Messages())
	}
	s.histories()
}

func TestAFailureShowsItsCauseRemedyAndRun(t *testing.T) {
	s := newSite(t, lab.Options{Faults: []lab.Fault{lab.Paused1722}})
	failed := s.ask(requester, "up proxmox-windows win1", "win1: failed")
	run := s.run("win1")
	failure := run.Result.Failure
	for _, want := range []string{"service-crash-loop: " + failure.Message[:40], "Remedy: " + failure.Remedy[:40], "/namespaces/default/workflows/machine%2Fwin1/" + run.RunID} {
		if !strings.Contains(failed.Text, want) {
			t.Errorf("%q is missing from\n%s", want, failed.Text)
		}
	}
}

func TestTheGatewayOutlastsTemporal(t *testing.T) {
	s := newLab(t, lab.Options{})
	s.startGateway()
	s.ask(requester, "list", "not connected to Temporal, so nothing was done")
	if err := s.gateway.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "no `starter serve` is running") {
		t.Errorf("its readiness is %v", err)
	}
	s.startServe()
	s.awaitReady()
	up := s.say(requester, "up guarded-windows win1")
	plan := s.answer(up, "[Approve]")

	s.stopServe()
	lost := s.say(requester, "up proxmox-linux lost")
	s.answer(lost, "Temporal has not answered yet")
	// Waiting for Temporal would take far longer than this slack on the stated three seconds.
	if lost.Took > 3*slacksim.AckLimit {
		t.Errorf("the acknowledgement took %s", lost.Took)
	}
	s.answer(lost, "Temporal did not take the command")
	s.startServe()
	s.awaitReady()
	s.click(approver, plan, "Approve")
	s.answer(up, "win1: ready")
	s.wantVMs("win1")
}

func TestAFloodOfCommandsIsRefused(t *testing.T) {
	var a userLimiter
	taken := 0
	for began := time.Now(); a.take("U1"); taken++ {
		if taken > commandBurst+int(time.Since(began).Seconds()) {
			t.Fatalf("%d commands were taken", taken)
		}
	}
	if taken < commandBurst || !a.take("U2") {
		t.Errorf("%d commands were taken, or another person's was %s", taken, chat.RateLimited)
	}
}
