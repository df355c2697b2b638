package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

type decisionFlags struct {
	verdict machine.ApprovalState
	machine.Decision
	yes bool
}

// decided is what came of one decision: the approval as it now stands, or a failure.
type decided struct {
	Name     string            `json:"name"`
	Approval *machine.Approval `json:"approval,omitempty"`
	Failure  *machine.Failure  `json:"failure,omitempty"`
}

func (a *app) approveCommand() *cobra.Command {
	return a.decisionCommand(machine.ApprovalGranted, &cobra.Command{
		Use:   "approve NAME...",
		Short: "Approve the plan of a run that waits for it",
		Long: `Shows the plan that the run waits with, asks, and approves that exact plan. The
approval is recorded under your account's name, as an administrator's and unverified.

It does not wait for the build. "starter status" lists the runs that wait.`,
		Example: "  starter approve desktop.example.com\n  starter approve desktop.example.com -y --reason 'change 4711'",
	})
}

func (a *app) denyCommand() *cobra.Command {
	return a.decisionCommand(machine.ApprovalDenied, &cobra.Command{
		Use:     "deny NAME...",
		Short:   "Refuse a run that waits for approval",
		Long:    `Ends the run as approval-denied, with nothing changed. The requester sees the reason.`,
		Example: "  starter deny desktop.example.com --reason 'use the small profile'",
	})
}

func (a *app) decisionCommand(verdict machine.ApprovalState, command *cobra.Command) *cobra.Command {
	flags := decisionFlags{verdict: verdict}
	command.Args = cobra.MinimumNArgs(1)
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.RunE = func(command *cobra.Command, names []string) error {
		switch {
		case len(flags.Reason) > machine.MaxReasonLength:
			return badInputf("--reason is longer than the limit of %d bytes", machine.MaxReasonLength)
		case command.Flags().Changed("digest") && (flags.Digest == "" || len(names) > 1):
			return badInputf("--digest needs the digest of one machine's plan, and that one name")
		}
		return a.withRuns(command.Context(), names, false, func(ctx context.Context, c connection, runs []control.Run) error {
			return a.decide(ctx, c, runs, flags)
		})
	}
	command.Flags().StringVar(&flags.Reason, "reason", "", "a `text` to record with the decision")
	command.Flags().StringVar(&flags.Digest, "digest", "", "decide only if the plan still has this `digest`, which status shows")
	addYes(command, &flags.yes)
	return command
}

// administrator is who runs this command, as far as the host can tell.
func administrator() machine.Person {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return machine.Person{ID: cmp.Or(os.Getenv("SUDO_USER"), name), Origin: machine.CLIOrigin}
}

func (a *app) decide(ctx context.Context, c connection, runs []control.Run, flags decisionFlags) error {
	send := c.Deny
	if flags.verdict == machine.ApprovalGranted {
		if err := review(ctx, runs, flags.yes); err != nil {
			return err
		}
		send = c.Approve
	}
	var status error
	var paused []string
	// The states come first, since deciding on a paused run gives it a worker for a moment.
	states := statesOf(ctx, c, runs)
	outcomes := make([]decided, len(runs))
	for i, run := range runs {
		var err error
		if outcomes[i], err = decideOn(ctx, run, flags, send); err != nil {
			return err
		}
		if outcomes[i].Failure != nil {
			status = exitStatus(exitFailed)
		} else if flags.verdict == machine.ApprovalGranted && states[i] == pausedState {
			paused = append(paused, run.Name)
		}
	}
	document := struct {
		Machines []decided `json:"machines"`
	}{outcomes}
	if err := a.write(document, func(w io.Writer) { writeDecisions(w, outcomes) }); err != nil {
		return err
	}
	if len(paused) > 0 {
		fmt.Fprintf(os.Stderr, "Approved, but paused: %s. `starter resume` goes on from there.\n", some(paused))
	}
	return status
}

// review shows the plans that wait, and asks about them.
func review(ctx context.Context, runs []control.Run, yes bool) error {
	waiting := 0
	for _, run := range runs {
		if run.AwaitsApproval() {
			waiting++
			fmt.Fprintf(os.Stderr, "%s waits for approval of this plan:\n%s\n", run.Name, display.Indent("  ", strings.Join(run.Approval.Plan, "\n")))
		}
	}
	if yes || waiting == 0 {
		return nil
	}
	if err := requireTerminal("approve", waiting); err != nil {
		return err
	}
	return proceed(ctx)
}

type sendDecision func(context.Context, string, machine.Decision) (machine.Approval, error)

// decideOn decides on the run as it was read, and never on a plan that came since.
func decideOn(ctx context.Context, run control.Run, flags decisionFlags, send sendDecision) (decided, error) {
	outcome := decided{Name: run.Name}
	decision := flags.Decision
	decision.By = administrator()
	if run.Approval == nil {
		outcome.Failure = run.CheckDecision(flags.verdict, decision, time.Now())
		return outcome, nil
	}
	decision.Digest = cmp.Or(decision.Digest, run.Approval.Digest)
	approval, err := send(ctx, run.Name, decision)
	if failure, refused := errors.AsType[*machine.Failure](err); refused {
		outcome.Failure = failure
		return outcome, nil
	}
	outcome.Approval = &approval
	return outcome, err
}

func writeDecisions(w io.Writer, outcomes []decided) {
	for _, outcome := range outcomes {
		if outcome.Approval != nil {
			fmt.Fprintf(w, "%s: %s\n", outcome.Name, display.OneLine(approvalText(*outcome.Approval)))
		}
		display.Failure(w, outcome.Name, outcome.Failure)
	}
}

// approvalText says how an approval stands.
func approvalText(approval machine.Approval) string {
	switch state := approval.State; {
	case state == machine.ApprovalPending && time.Now().Before(approval.Expires):
		return "waits for approval until " + localTime(approval.Expires) + ", with the digest " + approval.Digest
	case state == machine.ApprovalPending, state == machine.ApprovalExpired:
		return "its request for approval expired at " + localTime(approval.Expires)
	case state == machine.ApprovalWithdrawn:
		return "it was cancelled before anybody decided"
	}
	text := fmt.Sprintf("%s by %s at %s", approval.State, approval.By, localTime(approval.At))
	if approval.Reason != "" {
		text += ": " + approval.Reason
	}
	return text
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }
