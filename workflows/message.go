package workflows

import (
	"strings"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"example.com/muster/activities"
	"example.com/muster/machine"
)

// message is something that people send to a workflow. As an update it is answered,
// and a refused one leaves no trace. As a signal it needs no worker at the time.
type message[In, Out any] struct {
	name, description string
	// check changes nothing.
	check func(workflow.Context, In) *machine.Failure
	apply func(workflow.Context, In) (Out, error)
	// ignored shows, as Markdown, why a signal was refused, since its sender gets no answer.
	ignored func(ctx workflow.Context, remark string)
}

// listen takes m, in both forms, until the workflow ends.
func listen[In, Out any](ctx workflow.Context, m message[In, Out]) error {
	signals := workflow.GetSignalChannelWithOptions(ctx, m.name, workflow.SignalChannelOptions{Description: m.description})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			var input converter.RawValue
			signals.Receive(ctx, &input)
			if _, err := m.take(ctx, input); err != nil {
				refused := RefusedSignal{Signal: m.name, Failure: activities.FailureOf(err)}
				m.ignored(ctx, refused.remark())
				refused.record(ctx)
			}
		}
	})
	return workflow.SetUpdateHandlerWithOptions(ctx, m.name, m.take, workflow.UpdateHandlerOptions{
		Description: m.description,
		Validator: func(ctx workflow.Context, input converter.RawValue) error {
			_, err := m.admit(ctx, input)
			return err
		},
	})
}

// take checks an update again, since another may have been applied after its validation.
func (m message[In, Out]) take(ctx workflow.Context, input converter.RawValue) (out Out, err error) {
	in, err := m.admit(ctx, input)
	if err != nil {
		return out, err
	}
	return m.apply(ctx, in)
}

// admit reads the input itself, as the SDK would drop an empty or mistyped one unseen.
func (m message[In, Out]) admit(ctx workflow.Context, input converter.RawValue) (in In, err error) {
	if failure := DecodeInput(input.Payload(), &in); failure != nil {
		return in, refusalOf(failure)
	}
	return in, refusalOf(m.check(ctx, in))
}

// refusalOf carries failure to a client, where activities.FailureOf finds it.
func refusalOf(failure *machine.Failure) error {
	if failure == nil {
		return nil
	}
	return temporal.NewNonRetryableApplicationError(failure.Message+"\n"+failure.Remedy, string(failure.Code), nil, *failure)
}

// verbatim is a Markdown block in which no text can become a link or end the block.
func verbatim(lines ...string) string {
	return "    " + strings.NewReplacer("\n", "\n    ", "\r", " ").Replace(strings.Join(lines, "\n"))
}
