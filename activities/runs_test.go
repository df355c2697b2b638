package activities

import (
	"context"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"example.com/muster/machine"
)

// heldBy is a server, and a history, in which a run was started with request.
type heldBy struct {
	client.Client
	request machine.Request
}

func (h heldBy) GetWorkflowHistory(context.Context, string, string, bool, enumspb.HistoryEventFilterType) client.HistoryEventIterator {
	return h
}

func (heldBy) HasNext() bool { return true }

func (h heldBy) Next() (*historypb.HistoryEvent, error) {
	input, err := converter.GetDefaultDataConverter().ToPayloads(h.request)
	return &historypb.HistoryEvent{Attributes: &historypb.HistoryEvent_WorkflowExecutionStartedEventAttributes{
		WorkflowExecutionStartedEventAttributes: &historypb.WorkflowExecutionStartedEventAttributes{Input: input},
	}}, err
}

func TestADestroyJoinsNoNarrowerOne(t *testing.T) {
	earlier := machine.Request{OnlyVM: machine.VMRef{UUID: "1"}}
	later := machine.Request{OnlyVM: machine.VMRef{UUID: "2"}}
	fromMap := machine.Request{OnlyFrom: "/srv/web.map"}
	for situation, test := range map[string]struct {
		held, wanted machine.Request
		joins        bool
	}{
		"asked for otherwise":            {held: machine.Request{Profile: "web"}, joins: true},
		"a wider one":                    {wanted: later, joins: true},
		"the same VM":                    {held: later, wanted: later, joins: true},
		"the same map":                   {held: fromMap, wanted: fromMap, joins: true},
		"a lease's":                      {held: earlier},
		"another VM":                     {held: earlier, wanted: later},
		"a lease's, of the same VM":      {held: machine.Request{OnlyVM: later.OnlyVM, Requester: machine.Person{Origin: machine.LeaseOrigin}}, wanted: later},
		"a map's":                        {held: machine.Request{MapPath: "/srv/web.map"}},
		"one that spares a protected VM": {wanted: machine.Request{Unprotect: true}},
		"a hard map's":                   {held: fromMap},
	} {
		wanted := RunRequest{Workflow: "Destroy", Request: test.wanted, Displaces: true}
		difference, err := wanted.Difference(t.Context(), heldBy{request: test.held}, "Destroy", "run")
		if err != nil || (difference == "") != test.joins {
			t.Errorf("%s: got %q, %v", situation, difference, err)
		}
	}
}
