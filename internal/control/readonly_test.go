package control

import (
	"slices"
	"strings"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/converter"

	"example.com/muster/activities"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func TestTheErrorsOfAShortWorkflowAreClassified(t *testing.T) {
	f := newRemote(t)
	refused := machine.FailedResult("web", machine.Preflight, machine.Fail(machine.BadInput, "no such profile"))
	for _, c := range []struct {
		end  *historypb.HistoryEvent
		code machine.Code
		text string
	}{
		{failed(applicationFailure(machine.BadInput, "refused", refused)), machine.BadInput, "no such profile"},
		{failed(applicationFailure("", "a bug")), "", "a bug"},
		{timedOut(), "", "no worker"},
	} {
		f.answer(workflows.CatalogName, c.end)
		f.answer(workflows.ListName, c.end)
		_, catalogErr := f.c.Catalog(t.Context())
		_, listErr := f.c.Inventory(t.Context())
		for _, err := range []error{catalogErr, listErr} {
			wantError(t, err, c.text)
			equal(t, "the code for "+c.text, machine.CodeOf(err), c.code)
		}
	}
}

func TestNothingIsAskedWithoutARemoteWorker(t *testing.T) {
	f := newRemote(t)
	f.answer(workflows.ValidateName, timedOut())
	f.answer(workflows.CatalogName, completed(machine.Catalog{}))
	_, err := f.c.Catalog(t.Context())
	wantError(t, err, `no worker answered on the task queue "muster"`)
}

func TestManyRequestsAreValidatedInParts(t *testing.T) {
	f := newLocal(t)
	var sizes []int
	f.do(func() {
		f.instant[workflows.ValidateName] = func(input *commonpb.Payloads) *historypb.HistoryEvent {
			var in activities.ValidateInput
			if err := decodeFirst(input, &in); err != nil {
				t.Error(err)
			}
			sizes = append(sizes, len(in.Requests))
			return completed([]string{"the same warning"})
		}
	})
	requests := slices.Repeat([]machine.Request{requestFor("web")}, maxPartMachines+2)
	requests[len(requests)-1].Profile = strings.Repeat("x", maxPartBytes)
	warnings, err := f.c.Validate(t.Context(), activities.ValidateInput{Requests: requests, Purpose: machine.ToBuild})
	must(t, err)
	equal(t, "warnings", warnings, []string{"the same warning"})
	f.do(func() { equal(t, "the sizes of the parts", sizes, []int{maxPartMachines, 1, 1}) })
}

func TestAProviderCountsAsAskedOnlyIfItAnsweredForEveryPage(t *testing.T) {
	f := newRemote(t)
	type page = machine.Page[machine.QueriedNode]
	down := []machine.Failure{*machine.Fail(machine.HypervisorUnreachable, "down")}
	pages := map[string]page{
		"":  {Rows: []machine.QueriedNode{{Provider: "east"}}, Asked: []string{"east", "west"}, Warnings: []string{"slow"}, Next: "1"},
		"1": {Rows: []machine.QueriedNode{{Provider: "east"}}, Asked: []string{"east"}, Warnings: []string{"slow"}, Failures: down},
	}
	f.do(func() {
		f.instant[workflows.QueryName] = func(input *commonpb.Payloads) *historypb.HistoryEvent {
			var cursor machine.Cursor
			if err := converter.GetDefaultDataConverter().FromPayloads(input, new(machine.Query), &cursor); err != nil {
				t.Error(err)
			}
			return completed(pages[cursor.After])
		}
	})
	got, err := f.c.Query(t.Context(), machine.Query{})
	must(t, err)
	want := page{Rows: slices.Concat(pages[""].Rows, pages["1"].Rows), Asked: []string{"east"}, Warnings: []string{"slow"}, Failures: down}
	equal(t, "the listing", got, want)
}

func TestDoctorUsesTheRequestOfARunThatPassedPreflight(t *testing.T) {
	f := newRemote(t)
	f.do(func() {
		f.instant[workflows.DoctorName] = func(input *commonpb.Payloads) *historypb.HistoryEvent {
			var request machine.Request
			if err := decodeFirst(input, &request); err != nil {
				t.Error(err)
			}
			return completed(machine.Diagnosis{Cause: request.Profile})
		}
	})
	e := f.open(workflows.ProvisionName, requestFor("web"))
	for _, wantProfile := range []string{"", "small"} {
		diagnosis, err := f.c.Doctor(t.Context(), machine.Request{Name: "web"})
		must(t, err)
		equal(t, "the profile that was sent", diagnosis.Cause, wantProfile)
		f.enter(e, machine.Clone)
	}
}
