package upgrade

import (
	"encoding/json"
	"errors"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"
)

// OldRun is a run that the migration has ended.
type OldRun struct {
	// Temporal is for reading other runs.
	Temporal client.Client
	Info     *workflowpb.WorkflowExecutionInfo
	Events   []*historypb.HistoryEvent
	// Cancelled is set if it had been asked to stop. Its successor then is too.
	Cancelled bool
}

// unrestartableError says why a run can never be started again. The migration warns and
// goes on.
type unrestartableError struct{ error }

// Step is one activity of an old run.
type Step struct {
	Name string
	Args []*commonpb.Payload
	// Result is nil unless the activity completed.
	Result *commonpb.Payload
	// EndEvent is the id of the event that completed it.
	EndEvent int64
}

// Decode reads a payload as far as today's type has its fields, and reports
// whether there was one that it could read.
func Decode(payload *commonpb.Payload, value any) bool {
	return json.Unmarshal(payload.GetData(), value) == nil
}

func firstPayload(payloads *commonpb.Payloads) *commonpb.Payload {
	if len(payloads.GetPayloads()) == 0 {
		return nil
	}
	return payloads.GetPayloads()[0]
}

func (o OldRun) started() *historypb.WorkflowExecutionStartedEventAttributes {
	return o.Events[0].GetWorkflowExecutionStartedEventAttributes()
}

// Input decodes the run's input. If it fails, the run is not started again.
func (o OldRun) Input(value any) error {
	if !Decode(firstPayload(o.started().GetInput()), value) {
		return unrestartableError{errors.New("its input cannot be read")}
	}
	return nil
}

// Memo reads the last value of a memo, and reports whether there was one.
func (o OldRun) Memo(key string, value any) bool {
	return Decode(o.Info.GetMemo().GetFields()[key], value)
}

// Steps returns the run's activities, other than local ones, as they were scheduled.
func (o OldRun) Steps() []Step {
	var steps []Step
	byEvent := map[int64]int{}
	for _, event := range o.Events {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			byEvent[event.GetEventId()] = len(steps)
			steps = append(steps, Step{Name: scheduled.GetActivityType().GetName(), Args: scheduled.GetInput().GetPayloads()})
		}
		if completed := event.GetActivityTaskCompletedEventAttributes(); completed != nil {
			step := &steps[byEvent[completed.GetScheduledEventId()]]
			step.Result = firstPayload(completed.GetResult())
			step.EndEvent = event.GetEventId()
		}
	}
	return steps
}

// LastSeenEvent is the id of the last event that the run's code has acted on.
func (o OldRun) LastSeenEvent() int64 {
	var seen int64
	for _, event := range o.Events {
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			seen = event.GetWorkflowTaskCompletedEventAttributes().GetStartedEventId()
		}
	}
	return seen
}

// UnseenSignals returns those with one of names that came while no worker ran.
func (o OldRun) UnseenSignals(names ...string) []Signal {
	var signals []Signal
	seen := o.LastSeenEvent()
	for _, event := range o.Events {
		signal := event.GetWorkflowExecutionSignaledEventAttributes()
		if signal != nil && event.GetEventId() > seen && slices.Contains(names, signal.GetSignalName()) {
			signals = append(signals, Signal{Name: signal.GetSignalName(), Input: signal.GetInput()})
		}
	}
	return signals
}
