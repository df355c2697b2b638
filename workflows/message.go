package workflows

import (
	"strings"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// message is a request that people can send to a workflow as an update or as a signal.
// An update gets an answer, and leaves nothing in history if it is refused. A signal can
// be sent while no worker runs.
type message[In, Out any] struct {
	name, description string
	// check validates the input, and must not change any state.
	check func(workflow.Context, In) *machine.Failure
	apply func(workflow.Context, In) (Out, error)
	// ignored shows, as Markdown, why a signal was refused, since its sender gets no answer.
	ignored func(ctx workflow.Context, remark string)
}

// listen handles m, as an update and as a signal, until the workflow ends.
func listen[In, Out any](ctx workflow.Context, m message[In, Out]) error {
	signals := workflow.GetSignalChannelWithOptions(ctx, m.name, workflow.SignalChannelOptions{Description: m.description})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			var input converter.RawValue
			signals.Receive(ctx, &input)
			if _, err := m.handle(ctx, input); err != nil {
				refused := RefusedSignal{Signal: m.name, Failure: activities.FailureOf(err)}
				m.ignored(ctx, refused.remark())
				refused.record(ctx)
			}
		}
	})
	return workflow.SetUpdateHandlerWithOptions(ctx, m.name, m.handle, workflow.UpdateHandlerOptions{
		Description: m.description,
		Validator: func(ctx workflow.Context, input converter.RawValue) error {
			_, err := m.validate(ctx, input)
			return err
		},
	})
}

// handle validates and applies a message. An update is validated a second time here,
// because another may have been applied since its validator ran.
func (m message[In, Out]) handle(ctx workflow.Context, input converter.RawValue) (out Out, err error) {
	in, err := m.validate(ctx, input)
	if err != nil {
		return out, err
	}
	return m.apply(ctx, in)
}

// validate decodes and checks the input. It does its own decoding, because the SDK would
// silently drop a signal whose input is empty or mistyped.
func (m message[In, Out]) validate(ctx workflow.Context, input converter.RawValue) (in In, err error) {
	if failure := DecodeInput(input.Payload(), &in); failure != nil {
		return in, applicationError(failure)
	}
	return in, applicationError(m.check(ctx, in))
}

// applicationError wraps failure for Temporal, so that a client can get it back with
// activities.FailureOf. It returns nil for nil.
func applicationError(failure *machine.Failure) error {
	if failure == nil {
		return nil
	}
	return temporal.NewNonRetryableApplicationError(failure.Message+"\n"+failure.Remedy, string(failure.Code), nil, *failure)
}

// codeBlock formats lines as an indented Markdown block, in which no text can become a
// link or end the block.
func codeBlock(lines ...string) string {
	return "    " + strings.NewReplacer("\n", "\n    ", "\r", " ").Replace(strings.Join(lines, "\n"))
}
