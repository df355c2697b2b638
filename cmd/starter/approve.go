package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/control"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// decisionCommand is `starter approve` or `starter deny`, as verdict says.
type decisionCommand struct {
	site    *site
	out     *output
	verdict machine.ApprovalState

	decision machine.Decision
	yes      bool
}

// decisionResult is the result of one decision: the approval as it is now, or a failure.
type decisionResult struct {
	Name     string            `json:"name"`
	Approval *machine.Approval `json:"approval,omitempty"`
	Failure  *machine.Failure  `json:"failure,omitempty"`
}

func newApproveCommand(s *site, out *output) *cobra.Command {
	c := &decisionCommand{site: s, out: out, verdict: machine.ApprovalGranted}
	return c.attachTo(&cobra.Command{
		Use:   "approve NAME...",
		Short: "Approve the plan of a run that waits for it",
		Long: `Shows the plan that the run waits with, asks, and approves that exact plan. The
approval is recorded under your account's name, as an administrator's and unverified.

It does not wait for the build. "starter status" lists the runs that wait.`,
		Example: "  starter approve desktop.example.com\n  starter approve desktop.example.com -y --reason 'change 4711'",
	})
}

func newDenyCommand(s *site, out *output) *cobra.Command {
	c := &decisionCommand{site: s, out: out, verdict: machine.ApprovalDenied}
	return c.attachTo(&cobra.Command{
		Use:     "deny NAME...",
		Short:   "Refuse a run that waits for approval",
		Long:    `Ends the run as approval-denied, with nothing changed. The requester sees the reason.`,
		Example: "  starter deny desktop.example.com --reason 'use the small profile'",
	})
}

// attachTo adds the flags and the run function to a command that has only its help.
func (c *decisionCommand) attachTo(command *cobra.Command) *cobra.Command {
	command.Args = cobra.MinimumNArgs(1)
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.RunE = c.run
	command.Flags().StringVar(&c.decision.Reason, "reason", "", "a `text` to record with the decision")
	command.Flags().StringVar(&c.decision.Digest, "digest", "", "decide only if the plan still has this `digest`, which status shows")
	addYes(command, &c.yes)
	return command
}

func (c *decisionCommand) run(command *cobra.Command, names []string) error {
	switch {
	case len(c.decision.Reason) > machine.MaxReasonLength:
		return badinput.Errorf("--reason is longer than the limit of %d bytes", machine.MaxReasonLength)
	case command.Flags().Changed("digest") && (c.decision.Digest == "" || len(names) > 1):
		return badinput.Errorf("--digest needs the digest of one machine's plan, and that one name")
	}
	return c.site.withRuns(command.Context(), names, false, c.decideAll)
}

func (c *decisionCommand) decideAll(ctx context.Context, ctl *control.Controller, runs []control.Run) error {
	approving := c.verdict == machine.ApprovalGranted
	if approving {
		if err := c.confirmPlans(ctx, runs); err != nil {
			return err
		}
	}
	var status error
	var paused []string
	// The states are read first, since deciding on a paused run gives it a worker for a moment.
	states := ctl.States(ctx, runs)
	results := make([]decisionResult, len(runs))
	for i, run := range runs {
		var err error
		if results[i], err = c.decide(ctx, ctl, run); err != nil {
			return err
		}
		if results[i].Failure != nil {
			status = exitStatus(exitFailed)
		} else if approving && states[i] == control.StatePaused {
			paused = append(paused, run.Name)
		}
	}
	if err := c.out.write(machines[decisionResult]{results}, func(w io.Writer) { writeDecisions(w, results) }); err != nil {
		return err
	}
	if len(paused) > 0 {
		fmt.Fprintf(os.Stderr, "Approved, but paused: %s. `starter resume` goes on from there.\n", display.FirstFew(paused))
	}
	return status
}

// confirmPlans shows the plans that wait for approval, and asks about them.
func (c *decisionCommand) confirmPlans(ctx context.Context, runs []control.Run) error {
	waiting := 0
	for _, run := range runs {
		if run.AwaitsApproval() {
			waiting++
			fmt.Fprintf(os.Stderr, "%s waits for approval of this plan:\n%s\n", run.Name, display.Indent("  ", strings.Join(run.Approval.Plan, "\n")))
		}
	}
	if c.yes || waiting == 0 {
		return nil
	}
	if err := requireTerminal("approve", waiting); err != nil {
		return err
	}
	return askToProceed(ctx)
}

// decide decides on the plan that run had when it was read, and never on a later one.
func (c *decisionCommand) decide(ctx context.Context, ctl *control.Controller, run control.Run) (decisionResult, error) {
	result := decisionResult{Name: run.Name}
	decision := c.decision
	decision.By = administrator()
	if run.Approval == nil {
		result.Failure = run.CheckDecision(c.verdict, decision, time.Now())
		return result, nil
	}
	decision.Digest = cmp.Or(decision.Digest, run.Approval.Digest)
	send := ctl.Deny
	if c.verdict == machine.ApprovalGranted {
		send = ctl.Approve
	}
	approval, err := send(ctx, run.Name, decision)
	if failure, refused := errors.AsType[*machine.Failure](err); refused {
		result.Failure = failure
		return result, nil
	}
	result.Approval = &approval
	return result, err
}

func writeDecisions(w io.Writer, results []decisionResult) {
	for _, result := range results {
		if result.Approval != nil {
			fmt.Fprintf(w, "%s: %s\n", result.Name, display.OneLine(approvalText(*result.Approval)))
		}
		display.Failure(w, result.Name, result.Failure)
	}
}

// approvalText describes the state of an approval.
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
