package workflows

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/internal/suggest"
	"example.com/muster/machine"
)

// RefusedSignalKey names the memo that holds, as a RefusedSignal, the last signal
// that a workflow refused. A signal's sender gets no answer.
const RefusedSignalKey = "refused_signal"

// RefusedSignal says why a signal had no effect.
type RefusedSignal struct {
	Signal  string           `json:"signal"`
	Failure *machine.Failure `json:"failure"`
}

// SignalInputs returns the input type of each signal. A signal that is not listed is
// refused.
func SignalInputs() map[string]reflect.Type {
	return map[string]reflect.Type{
		ApproveName:                         reflect.TypeFor[machine.Decision](),
		DenyName:                            reflect.TypeFor[machine.Decision](),
		ExtendName:                          reflect.TypeFor[machine.Extension](),
		PageSignal:                          reflect.TypeFor[[]Member](),
		DropSignal:                          reflect.TypeFor[[]string](),
		handoverSignal:                      reflect.TypeFor[handover](),
		slotSignal:                          reflect.TypeFor[bool](),
		activities.CloneSlotSignal:          reflect.TypeFor[activities.CloneSlotRequest](),
		activities.ReleaseAddressLockSignal: reflect.TypeFor[struct{}](),
		activities.RereadSignal:             reflect.TypeFor[struct{}](),
	}
}

// CheckSignals returns an interceptor that lets a signal reach a workflow only if
// inputs has its name, and its input is of that type.
func CheckSignals(inputs map[string]reflect.Type) interceptor.WorkerInterceptor {
	return &signalChecks{inputs: inputs, names: slices.Sorted(maps.Keys(inputs))}
}

type signalChecks struct {
	interceptor.WorkerInterceptorBase
	inputs map[string]reflect.Type
	names  []string
}

func (c *signalChecks) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &checkedSignals{WorkflowInboundInterceptorBase: interceptor.WorkflowInboundInterceptorBase{Next: next}, checks: c}
}

func (c *signalChecks) check(in *interceptor.HandleSignalInput) *machine.Failure {
	inputType, known := c.inputs[in.SignalName]
	if !known {
		return machine.Fail(machine.BadInput, "there is no signal %.100q%s", in.SignalName, suggest.Hint(in.SignalName, c.names)).
			WithRemedy("Send it again under the right name. Nothing was changed.")
	}
	if payloads := in.Arg.GetPayloads(); len(payloads) > 0 {
		return DecodeInput(payloads[0], reflect.New(inputType).Interface())
	}
	return nil
}

// checkedSignals checks the signals of one run.
type checkedSignals struct {
	interceptor.WorkflowInboundInterceptorBase
	checks *signalChecks
	// refused is the latest refusal, until it has been shown.
	refused *RefusedSignal
}

// HandleSignal drops a signal that fails the check. It runs outside the workflow's
// coroutines, so it leaves publishing the refusal to the one that ExecuteWorkflow
// starts.
func (s *checkedSignals) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if failure := s.checks.check(in); failure != nil {
		s.refused = &RefusedSignal{Signal: in.SignalName, Failure: failure}
		return nil //nolint:nilerr // an error here would fail the workflow, where only the signal is refused
	}
	return s.Next.HandleSignal(ctx, in)
}

func (s *checkedSignals) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	uncancelled, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(uncancelled, func(ctx workflow.Context) {
		for workflow.Await(ctx, func() bool { return s.refused != nil }) == nil {
			refused := *s.refused
			s.refused = nil
			before, _, _ := strings.Cut(workflow.GetCurrentDetails(ctx), refusalHeading)
			workflow.SetCurrentDetails(ctx, strings.TrimSpace(before)+"\n\n"+refused.remark())
			refused.record(ctx)
		}
	})
	return s.Next.ExecuteWorkflow(ctx, in)
}

const refusalHeading = "The last signal"

// remark formats the refusal as Markdown for the workflow's Current Details.
func (r RefusedSignal) remark() string {
	return refusalHeading + " was ignored:\n\n" + codeBlock(r.Signal+": "+r.Failure.Error())
}

// record writes the refusal to the memo. A failure is only logged.
func (r RefusedSignal) record(ctx workflow.Context) {
	if err := workflow.UpsertMemo(ctx, map[string]any{RefusedSignalKey: r}); err != nil {
		workflow.GetLogger(ctx).Warn("The refusal of a signal could not be published.", "error", err)
	}
}
