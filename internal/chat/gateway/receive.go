package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"golang.org/x/time/rate"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/machine"
)

const (
	// ackTimeout leaves a second of a platform's three for the network.
	ackTimeout = 2 * time.Second
	// storeTimeout is how long Temporal is tried for after that.
	storeTimeout = 15 * time.Second
	maxStoring   = 256

	// A person may send commandBurst commands at once, and then one a second.
	commandBurst = 30
)

// Receive checks a command, and stores it in Temporal if it is allowed. A delivery that
// was stored before gives the same receipt, and nothing more.
func (g *Gateway) Receive(ctx context.Context, d chat.Delivery) chat.Receipt {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	settings, err := g.Settings()
	if err != nil {
		g.Log.Error("the configuration cannot be read, so every command is refused", "error", err)
		return g.refuse(d, unreadableSettings())
	}
	command, failure := chat.Parse(d.Text)
	if failure == nil && command.Verb == chat.Help {
		help := chat.HelpFor(settings.Rules, d.From.ID)
		return chat.Receipt{Reply: &help}
	}
	if failure == nil {
		failure = g.admit(settings, d, command)
	}
	if failure != nil {
		return g.refuse(d, failure)
	}
	temporal, err := g.connection(ctx)
	if err != nil {
		return g.refuse(d, machine.Fail(machine.TemporalUnreachable, "the gateway is not connected to Temporal, so nothing was done").
			WithRemedy("Try again later. The gateway's log says what it is waiting for."))
	}
	return g.store(ctx, temporal, d, command)
}

func unreadableSettings() *machine.Failure {
	return machine.Fail(machine.Internal, "the gateway cannot read its configuration").WithRemedy("An administrator finds the cause in its log.")
}

func (g *Gateway) admit(settings cloudconfig.Chat, d chat.Delivery, command chat.Command) *machine.Failure {
	// The workers would take a request with no origin for an administrator's.
	if !d.From.Origin.IsChat() {
		return machine.Fail(chat.NotAllowed, "the origin %q is no chat platform's", d.From.Origin).WithRemedy("Report this as a fault in Muster. Nothing was changed.")
	}
	if failure := chat.PermitFor(settings.Rules, d.From.ID, command).Admit(); failure != nil {
		return failure
	}
	if !g.limiter.take(d.From.ID) {
		return machine.Fail(chat.RateLimited, "you have sent more than %d commands at once, or one a second for long", commandBurst).
			WithRemedy("Wait a moment, and send it again.")
	}
	if command.Overrides == nil {
		return nil
	}
	// A secret must be turned away before it reaches a history.
	if err := cloudconfig.CheckOverrides(command.MachineRequest(command.Names[0], d.From)); err != nil {
		return machine.Fail(machine.BadInput, "%v", err).WithRemedy("Leave that out. Nothing was changed.")
	}
	return nil
}

// refuse logs and answers a refusal. It does not log the command's text, which may hold
// a secret.
func (g *Gateway) refuse(d chat.Delivery, failure *machine.Failure) chat.Receipt {
	g.Log.Info("refused a command", "user", d.From.ID, "origin", d.From.Origin, "bot", d.Bot, "code", failure.Code)
	reply := chat.Refused(failure)
	return chat.Receipt{Reply: &reply, Failure: failure}
}

// store starts the command's workflow. It keeps trying after ctx has ended, and then
// tells the sender if that fails.
func (g *Gateway) store(ctx context.Context, temporal *connection, d chat.Delivery, command chat.Command) chat.Receipt {
	select {
	case g.storing <- struct{}{}:
	default:
		return g.refuse(d, machine.Fail(chat.RateLimited, "%d commands are already waiting for Temporal, so nothing was done", maxStoring).WithRemedy("Try again later."))
	}
	stored := make(chan error)
	go func() {
		defer func() { <-g.storing }()
		err := g.start(context.WithoutCancel(ctx), temporal, d, command)
		select {
		case stored <- err:
		case <-ctx.Done():
			if err != nil {
				g.tellUnstored(context.WithoutCancel(ctx), d)
			}
		}
	}()
	select {
	case err := <-stored:
		if err != nil {
			return g.refuse(d, unstored())
		}
		return chat.Receipt{ID: d.RequestID()}
	case <-ctx.Done():
		reply := chat.Notice("Temporal has not answered yet", fmt.Sprintf("The command is not stored so far. The gateway keeps trying for %s, and then tells you.", storeTimeout))
		return chat.Receipt{ID: d.RequestID(), Reply: &reply}
	}
}

func unstored() *machine.Failure {
	return machine.Fail(machine.TemporalUnreachable, "Temporal did not take the command").
		WithRemedy("Send it again once Temporal is back. Should it have arrived after all, its answer follows here.")
}

func (g *Gateway) tellUnstored(ctx context.Context, d chat.Delivery) {
	platform := g.Platforms[d.From.Origin]
	if platform == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, showTimeout)
	defer cancel()
	if err := platform.PostPrivately(ctx, d.Source, chat.Refused(unstored())); err != nil {
		g.Log.Warn("a refusal could not be shown", "user", d.From.ID, "error", err)
	}
}

func (g *Gateway) start(ctx context.Context, temporal *connection, d chat.Delivery, command chat.Command) error {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout+storeTimeout)
	defer cancel()
	request := Request{Record: Record{Report: chat.Report{ID: d.RequestID(), Source: d.Source, Command: command, Stage: chat.Received}}}
	options := client.StartWorkflowOptions{
		ID: IDPrefix + request.ID, TaskQueue: TaskQueue, Memo: map[string]any{recordKey: request.Record},
		WorkflowIDReusePolicy:                    enumspb.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		StaticSummary:                            fmt.Sprintf("%s from %s", command.Verb, d.From.Origin),
	}
	if d.Click {
		options.WorkflowIDReusePolicy = enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE_FAILED_ONLY
	}
	log := g.Log.With("request", request.ID, "user", d.From.ID, "origin", d.From.Origin, "bot", d.Bot, "verb", command.Verb, "names", command.Names)
	_, err := temporal.Temporal.ExecuteWorkflow(ctx, options, WorkflowName, request)
	if _, repeated := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); repeated {
		log.Info("ignored a repeated delivery")
		return nil
	}
	if err != nil {
		log.Error("a command could not be stored in Temporal", "error", err)
		return err
	}
	log.Info("took a command")
	return nil
}

// userLimiter rate-limits each person's commands. Only those whom a rule lists get an
// entry.
type userLimiter struct {
	mu     sync.Mutex
	byUser map[string]*rate.Limiter
}

func (a *userLimiter) take(user string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byUser == nil {
		a.byUser = map[string]*rate.Limiter{}
	}
	if a.byUser[user] == nil {
		a.byUser[user] = rate.NewLimiter(1, commandBurst)
	}
	return a.byUser[user].Allow()
}
