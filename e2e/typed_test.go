package e2e

import (
	"encoding/json"
	"errors"
	"log/slog"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/internal/embedded/join"
	"example.com/muster/internal/lab"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// typist sends Temporal text as it is, like the forms of the Temporal UI.
type typist struct {
	*site
	temporal client.Client
}

// typistOf joins the state folder, which a starter must have open.
func typistOf(s *site) typist {
	s.t.Helper()
	c, err := join.Dial(s.t.Context(), s.stateDir, client.Options{Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return typist{s, c}
}

// withEachTemporal runs test against `starter serve`, and against a worker.
func withEachTemporal(t *testing.T, test func(typist)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		s := newSite(t, lab.Options{})
		s.browse("serve")
		test(typistOf(s))
	})
	t.Run("remote", func(t *testing.T) {
		s := newWorkerSite(t)
		s.startWorker(s.configDir).getsReady()
		test(typist{s.site, s.temporal})
	})
}

func asTyped(text string) converter.RawValue {
	return converter.NewRawValue(&commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(text)})
}

func (ty typist) begin(queue, id, kind, input string) client.WorkflowRun {
	ty.t.Helper()
	options := client.StartWorkflowOptions{ID: id, TaskQueue: queue, WorkflowExecutionErrorWhenAlreadyStarted: true}
	run, err := ty.temporal.ExecuteWorkflow(ty.t.Context(), options, kind, asTyped(input))
	must(ty.t, err)
	return run
}

func (ty typist) update(id, name, input string) (approval machine.Approval, err error) {
	handle, err := ty.temporal.UpdateWorkflow(ty.t.Context(), client.UpdateWorkflowOptions{
		WorkflowID: id, UpdateName: name, Args: []any{asTyped(input)}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ty.t.Context(), &approval)
	}
	return approval, err
}

// refused requires a failure that the UI shows with that type, and texts in its message.
func (ty typist) refused(err error, code machine.Code, texts ...string) {
	ty.t.Helper()
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok || failure.Type() != string(code) {
		ty.t.Fatalf("got %v, want %s with %q", err, code, texts)
	}
	contains(ty.t, failure.Message(), texts...)
}

// memo reads a memo of a workflow's latest run, and reports whether there is one.
func (ty typist) memo(id, key string, value any) bool {
	description, _ := ty.temporal.DescribeWorkflowExecution(ty.t.Context(), id, "") // there may be no run yet
	payload := description.GetWorkflowExecutionInfo().GetMemo().GetFields()[key]
	return json.Unmarshal(payload.GetData(), value) == nil
}

func (ty typist) signalIsRefused(id, name, input string, code machine.Code, text string) {
	ty.t.Helper()
	var before, after workflows.RefusedSignal
	ty.memo(id, workflows.RefusedSignalKey, &before)
	must(ty.t, ty.temporal.SignalWorkflow(ty.t.Context(), id, "", name, asTyped(input)))
	eventually(ty.t, "the signal's refusal is shown", func() bool {
		return ty.memo(id, workflows.RefusedSignalKey, &after) && (before.Failure == nil || *after.Failure != *before.Failure)
	})
	equal(ty.t, "code", code, after.Failure.Code)
	contains(ty.t, after.Failure.Message, text)
}

func (ty typist) untilApproval(name string) {
	ty.t.Helper()
	eventually(ty.t, name+" waits for approval", func() bool {
		var status machine.Status
		return ty.memo(workflows.ID(name), workflows.StatusKey, &status) && status.Approval != nil
	})
}

func TestMistypedWorkflowsAreRefusedAndFreeTheName(t *testing.T) {
	withEachTemporal(t, func(ty typist) {
		ty.up(dhcp, "b8").ends(machine.Ready)
		ty.changesNothing(func() {
			for _, c := range []struct{ id, kind, input, want string }{
				{"machine/web01", "Provision", `{"profile": "proxmox-windows", "name": "web01", "tll": "1h"}`, `no field "tll"; did you mean "ttl"?`},
				{"mine", "Provision", `{"profile": "proxmox-windows", "name": "web01", "ttl": 8}`, `"ttl" must be text in quotes, as in "ttl": "8h"`},
				{"mine", "Destroy", `{"name": "b8", "only_vm": {"uid": "other"}}`, `"only_vm" has no field "uid"; did you mean "uuid"?`},
				{"mine", "Fleet", `{"machines": [{"profile": "proxmox-windows", "name": "a", "require": ["b"]}]}`, `did you mean "requires"?`},
				{"mine", "List", `[]`, "the input must be an object"},
				{"mine", "Catalog", `{"provider": "proxmox"}`, "more inputs were given"},
				{"machine/web01", "Destroy", `{"name": "b8"}`, `"machine/web01" names another machine`},
				{"Machine/web01", "Stop", `{"name": "b8"}`, "names another machine"},
				{"machine/web01", "Fleet", `{"workflow": "Destroy", "machines": [{"name": "b8"}]}`, "names one machine"},
				{"machine/web01", "Turn", ``, "names one machine"},
				{"machine/web01", "Destroy", ``, `has no "name"`},
				{"lease/web01", "Destroy", `{"name": "b8"}`, "are kept for"},
				{"machine/web01", "provision", `{"profile": "proxmox-windows", "name": "web01"}`, `did you mean "Provision"?`},
			} {
				ty.refused(ty.begin("muster", c.id, c.kind, c.input).Get(ty.t.Context(), nil), machine.BadInput, c.want)
			}
			ty.start("status", "web01").exits(0).says("bad-input", "no workflow type")

			ty.begin("mustre", "machine/web02", "Provision", `{"profile": "nowhere", "name": "web02"}`)
			ty.start("cancel", "web02").exits(0)
		})
		must(ty.t, ty.begin("muster", "machine/Web01", "Provision", `{"Profile": "proxmox-windows", "name": "web01"}`).Get(ty.t.Context(), nil))
		ty.hasBuilt("b8", "web01")
	})
}

func TestCancelEndsARunOfAnUnknownTypeThatNoWorkerHasSeen(t *testing.T) {
	s := newSite(t, lab.Options{})
	ui, _ := s.browse("ui")
	ui.startWorkflow("machine/web01", "provision", `{"profile": "proxmox-windows", "name": "web01"}`)
	s.start("cancel", "web01").exits(0).says("no workflow type")
	s.up(dhcp, "web01").ends(machine.Ready)
}

func TestDecisionsThroughAWorkflowWithItsAuthorsIDGetTheRunsAnswer(t *testing.T) {
	withEachTemporal(t, func(ty typist) {
		ty.profile(dhcp, "require_approval: True")
		ty.changesNothing(func() {
			denied := ty.begin("muster", "first", "Provision", `{"profile": "custom", "name": "db"}`)
			ty.untilApproval("db")
			approval, err := ty.update("first", "deny", `{"reason": "not today"}`)
			must(ty.t, err)
			equal(ty.t, "state", machine.ApprovalDenied, approval.State)
			ty.refused(denied.Get(ty.t.Context(), nil), machine.Denied, "not today")
		})

		approved := ty.begin("muster", "mine", "Provision", `{"profile": "custom", "name": "web"}`)
		ty.untilApproval("web")
		ty.changesNothing(func() {
			for _, id := range []string{"mine", "machine/web"} {
				_, err := ty.update(id, "approve", `{"digest": "0123"}`)
				ty.refused(err, machine.PlanChanged, "another plan")
				_, err = ty.update(id, "approve", `{"digets": "0123"}`)
				ty.refused(err, machine.BadInput, `did you mean "digest"?`)
				ty.signalIsRefused(id, "approve", `{"digest": "0123"}`, machine.PlanChanged, "another plan")
				ty.signalIsRefused(id, "approve", `{"by": "me"}`, machine.BadInput, `as in "by": {"id": "your name"}`)
				ty.signalIsRefused(id, "Deny", ``, machine.BadInput, `did you mean "deny"?`)
			}
		})
		approval, err := ty.update("mine", "approve", ``)
		must(ty.t, err)
		equal(ty.t, "state", machine.ApprovalGranted, approval.State)
		must(ty.t, approved.Get(ty.t.Context(), nil))
		ty.hasBuilt("web")
	})
}
