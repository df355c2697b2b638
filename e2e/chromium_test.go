package e2e

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/chromium"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/machine"
)

var screenshotFile = flag.String("screenshot", "", "save a picture of the Temporal UI in this `file`")

// uiPages is the Temporal UI as a person uses it.
type uiPages struct {
	*chromium.Browser
	// list is the address of the list of workflows.
	list string
}

func (ui uiPages) startFromTheForm(profile, name string) {
	ui.Click("a", "Start Workflow")
	ui.Type("#workflowId", "machine/"+name)
	ui.Type("#taskQueue", "muster")
	ui.Type("#workflowType", "Provision")
	ui.Type(".cm-content", fmt.Sprintf(`{"profile": %q, "name": %q}`, profile, name))
	// The form accepts the input, and moves its button, when the editor loses focus.
	ui.Click("#workflowType", "")
	ui.Shows("Task Queue is Active")
	ui.Click("[data-testid=start-workflow-button]", "")
}

// find requires that a search gives exactly those machines, and returns the
// address of each one's run.
func (ui uiPages) find(query string, names ...string) map[string]string {
	ui.Open(ui.list)
	ui.Click("[data-testid=toggle-manual-query]", "")
	runs := map[string]string{}
	ui.Type("#query", query+chromium.Enter)
	ui.Until(func() error {
		clear(runs)
		for text, address := range ui.Links("tbody a") {
			if name, ok := strings.CutPrefix(text, "machine/"); ok {
				runs[name] = strings.TrimSuffix(address, "/timeline")
			}
		}
		if got := slices.Sorted(maps.Keys(runs)); !slices.Equal(got, names) {
			return fmt.Errorf("%s finds %v, want %v", query, got, names)
		}
		return nil
	})
	return runs
}

// details opens a run's Current Details, and requires the texts in them. The page
// asks a worker for them once, and again when R is pressed.
func (ui uiPages) details(run string, texts ...string) {
	ui.Open(run + "/user-metadata")
	ui.Shows("Current Details")
	asked := time.Now()
	ui.Until(func() error {
		err := ui.Lacks(texts...)
		if err != nil && time.Since(asked) > 5*time.Second {
			ui.Type("body", "r")
			asked = time.Now()
		}
		return err
	})
}

// send uses the dialog of that kind, signal or update, on the run that is open.
func (ui uiPages) send(kind, name string) {
	dialog := "#" + kind + "-confirmation-modal "
	ui.Click("button", "More Actions")
	ui.Click("[data-testid="+kind+"-button]", "")
	ui.Click(dialog+"[data-testid="+kind+"-select-button]", "")
	ui.Click(dialog+"[role=option]", name)
	ui.Click(dialog+"[data-testid=confirm-modal-button]", "")
}

// listed waits until the server's index, which lags behind the runs, has that many runs.
func (b *browser) listed(query string, runs int) {
	b.t.Helper()
	eventually(b.t, fmt.Sprint(runs, " runs match ", query), func() bool {
		list, _ := b.api(http.MethodGet, "/workflows?query="+url.QueryEscape(query), "")
		executions, _ := list["executions"].([]any)
		return len(executions) == runs
	})
}

func TestTeamWorksThroughTheTemporalUI(t *testing.T) {
	chromium.Require(t)
	s := newSite(t, lab.Options{})
	must(t, s.Cluster.AddVM(pvesim.VM{ID: 100, Name: "taken"}))
	hold := s.Cluster.HoldClone(pvesim.Stub)
	api, serve := s.browse("serve")
	for name, profile := range map[string]string{"db01": lab.GuardedProfile, "taken": lab.GuardedProfile, "dev01": dhcp} {
		api.startWorkflow("machine/"+name, "Provision", fmt.Sprintf(`{"profile": %q, "name": %q}`, profile, name))
	}
	var printed struct{ URL string }
	serve.decode(&printed)
	ui := uiPages{chromium.Start(t), api.base.String() + "/namespaces/default/workflows"}
	find := func(query string, names ...string) map[string]string {
		api.listed(query, len(names))
		return ui.find(query, names...)
	}
	ui.Open(printed.URL)
	ui.startFromTheForm(lab.GuardedProfile, "web01")
	waiting := find(`MusterPhase="`+string(machine.AwaitApproval)+`" AND MusterProfile="guarded-windows"`, "db01", "web01")

	// A run in mid-clone says what it does, and can be cancelled.
	serve.until("the clone is under way", closed(hold.Reached()))
	ui.details(find(`MusterProfile="proxmox-windows"`, "dev01")["dev01"], "clone: Clone the template")
	ui.Click("#pending-activities-tab", "")
	ui.Shows("Heartbeat Details", `"doing": "`)
	ui.Click("button", "Request Cancellation")
	ui.Click("#cancel-confirmation-modal [data-testid=confirm-modal-button]", "")
	eventually(t, "the cancellation is in the history", func() bool {
		return strings.Contains(api.histories(1), "WORKFLOW_EXECUTION_CANCEL_REQUESTED")
	})
	hold.Release()
	api.listed(`ExecutionStatus="Canceled"`, 1)

	for name, kind := range map[string]string{"web01": "update", "db01": "signal"} {
		ui.details(waiting[name], "waiting for approval", "action: create "+name, "profile: guarded-windows")
		if _, cloned := s.VM(name); cloned {
			t.Errorf("%s was cloned before it was approved", name)
		}
		ui.send(kind, "approve")
		serve.until(name+" is cloned", func() bool { return s.Guest(name) != nil })
	}

	ui.Open(find(`ExecutionStatus="Failed"`, "taken")["taken"] + "/timeline")
	failure := s.recordedRun("taken").Failure
	equal(t, "the failure", machine.NameTaken, failure.Code)
	ui.Shows(string(failure.Code), failure.Message, failure.Remedy)

	ui.Open(find(`MusterPhase="verify-ping" AND ExecutionStatus="Completed"`, "db01", "web01")["web01"] + "/timeline")
	ui.Shows(`"status": "ready"`, "Clone the template", "Accept the seeded key")
	if *screenshotFile != "" {
		must(t, os.WriteFile(*screenshotFile, ui.Screenshot(), 0o644))
	}
	s.hasKeys(saltsim.KeyList{Accepted: []string{"db01", "web01"}})
	for _, vm := range s.State().VMs {
		equal(t, vm.Name+" answers", vm.Name == "web01" || vm.Name == "db01", s.Master.Answers(vm.Name))
		equal(t, vm.Name+" runs", s.Master.Answers(vm.Name), vm.Running)
	}
	for _, name := range []string{"web01", "db01"} {
		approval := s.recordedRun(name).Approval
		equal(t, "the approval of "+name, "approved temporal false", fmt.Sprint(approval.State, " ", approval.By.Origin, " ", approval.Verified))
	}
}

// recordedRun is what `starter status` says of how a run was approved and ended.
type recordedRun struct {
	Status    string
	Requester machine.Person
	Approval  machine.Approval
	Failure   machine.Failure
}

func (s *site) recordedRun(name string) recordedRun {
	s.t.Helper()
	var document struct{ Machines []recordedRun }
	s.start("status", name).exits(0).decode(&document)
	return document.Machines[0]
}
