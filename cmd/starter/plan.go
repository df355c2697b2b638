package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/muster/activities"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

func (a *app) planCommand() *cobra.Command {
	var flags upFlags
	var destroy bool
	command := &cobra.Command{
		Use:   "plan (-m MAP [NAME...] | -p PROFILE NAME...)",
		Short: "Show what up or destroy would do, and why",
		Long: `Looks for each machine on its provider, and changes nothing.

  create    there is no VM, and template, placement and minion id are in order
  finish    it is ours, and half-built
  leave     it is finished, or is not ours
  destroy   with -d, or with -H for a machine that has left the map
  fail      something is in the way; the exit status is then 1`,
		Example: "  starter plan -m inframap.conf\n  starter plan -d -m inframap.conf",
		RunE: func(command *cobra.Command, names []string) error {
			if destroy && (flags.hard || flags.noDeploy) {
				return badInputf("-H and --no-deploy are for bringing machines up, so they do not go with -d")
			}
			flags.parallel = 1
			flags.byName = destroy
			o, err := a.upOrder(flags, names)
			if err != nil {
				return err
			}
			if destroy {
				o.workflow = workflows.DestroyName
				o.purpose = machine.ToFind
			}
			return a.plan(command.Context(), o)
		},
	}
	a.addSelection(command, &flags.selection)
	command.Flags().BoolVarP(&destroy, "destroy", "d", false, "plan for destroy rather than up")
	addHard(command, &flags.hard)
	addMaxDestroy(command, &flags.maxDestroy)
	addNoDeploy(command, &flags.noDeploy)
	addReplaceKey(command, &flags.replaceKey)
	addYes(command, new(bool)) // plan never asks, but scripts pass -y to every command
	return command
}

func (a *app) plan(ctx context.Context, o order) error {
	if _, err := a.checkOrder(o); err != nil {
		return err
	}
	return a.withTemporal(ctx, func(ctx context.Context, c connection) error {
		if err := sealForWorkers(ctx, c, o.entries, o.purpose); err != nil {
			return err
		}
		warnings, err := checkThere(ctx, c, requestsOf(o.entries), o.purpose)
		if err != nil {
			return err
		}
		warn(warnings...)
		surplus, err := a.findSurplus(ctx, c, o)
		if err != nil {
			return err
		}
		var plan []machine.Planned
		if o.workflow == workflows.DestroyName {
			plan, err = a.planDestroy(ctx, c, &o)
		} else {
			plan, err = o.planUp(ctx, c)
		}
		if err != nil {
			return err
		}
		plan = append(plan, surplus.plan...)
		warnOfPlan(plan)
		document := struct {
			Machines []machine.Planned `json:"machines"`
		}{plan}
		if err := a.write(document, func(w io.Writer) { writePlan(w, plan) }); err != nil {
			return err
		}
		if slices.ContainsFunc(plan, func(planned machine.Planned) bool { return planned.Failure != nil }) {
			return exitStatus(exitFailed)
		}
		return nil
	})
}

func (o order) planUp(ctx context.Context, c connection) ([]machine.Planned, error) {
	plan, err := c.Plan(ctx, activities.PlanInput{Requests: requestsOf(o.entries)})
	if err != nil {
		return nil, err
	}
	return plan, o.holdBack(plan)
}

// warnOfPlan gives each warning once, however many machines have it.
func warnOfPlan(plan []machine.Planned) {
	given := map[string]bool{}
	for _, planned := range plan {
		for _, warning := range planned.Warnings {
			if !given[warning] {
				given[warning] = true
				warn(warning)
			}
		}
	}
}

// holdBack adds the requirements to plan, and fails what a failure would hold back.
func (o order) holdBack(plan []machine.Planned) error {
	byName := map[string]*machine.Planned{}
	for i := range plan {
		byName[workflows.Key(plan[i].Name)] = &plan[i]
	}
	pages, err := o.pages()
	for _, member := range slices.Concat(pages...) {
		planned := byName[workflows.Key(member.Name)]
		planned.Requires = member.Requires
		for _, name := range member.Requires {
			if planned.Failure == nil && byName[workflows.Key(name)].Failure != nil {
				planned.Failure = machine.Fail(machine.RequirementFailed, "it requires %s, which would fail", name).WithRemedy("Put that right first.")
				planned.Action = machine.WouldFail
				planned.Reason = planned.Failure.Message
			}
		}
	}
	return err
}

func writePlan(w io.Writer, plan []machine.Planned) {
	fmt.Fprintln(w, "NAME\tACTION\tPROFILE\tWHY")
	counts := map[machine.Intent]int{}
	for _, planned := range plan {
		counts[planned.Action]++
		why := planned.Reason
		if planned.Failure != nil {
			why = fmt.Sprintf("%s: %s. %s", planned.Failure.Code, why, planned.Failure.Remedy)
		} else if len(planned.Requires) > 0 {
			why += "; after " + some(planned.Requires)
		}
		if planned.NeedsApproval && planned.Failure == nil {
			why += "; needs approval"
		}
		display.Row(w, planned.Name, string(planned.Action), planned.Profile, why)
	}
	var totals []string
	for _, total := range []struct {
		intent machine.Intent
		words  string
	}{
		{machine.WouldCreate, "to create"}, {machine.WouldFinish, "to finish"}, {machine.WouldLeave, "to leave alone"},
		{machine.WouldDestroy, "to destroy"}, {machine.WouldFail, "that would fail"},
	} {
		if n := counts[total.intent]; n > 0 {
			totals = append(totals, fmt.Sprintf("%d %s", n, total.words))
		}
	}
	fmt.Fprintf(w, "\n%s.\n", strings.Join(totals, ", "))
}
