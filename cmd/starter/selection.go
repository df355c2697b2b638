package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/control"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// selection is salt-cloud's two ways of naming machines.
type selection struct {
	mapFile string
	profile string
	// byName is set by a command that can do with names alone.
	byName bool
}

func (a *app) addSelection(command *cobra.Command, s *selection) {
	command.Flags().StringVarP(&s.mapFile, "map", "m", "", "a map `file`; names pick some of its machines")
	command.Flags().StringVarP(&s.profile, "profile", "p", "", "the `profile` of the named machines")
	a.completeSelection(command, s)
}

func (s selection) given() bool { return s.mapFile != "" || s.profile != "" }

// entries lists the selected machines. Without -m and -p they have no profile.
func (a *app) entries(s selection, names []string) ([]cloudconfig.Entry, error) {
	if s.mapFile != "" && s.profile != "" {
		return nil, badInputf("give -m or -p, not both: a map names its machines' profiles")
	}
	if s.mapFile != "" {
		return cloudconfig.ReadMap(a.configDir, s.mapFile, names)
	}
	if len(names) == 0 || !s.given() && !s.byName {
		return nil, badInputf("name the machines: -p PROFILE NAME..., or -m MAP [NAME...]")
	}
	requests := make([]machine.Request, len(names))
	for i, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
		requests[i] = machine.Request{Profile: s.profile, Name: name}
	}
	return cloudconfig.Entries(requests...), nil
}

func checkName(name string) error {
	if err := machine.CheckName(name); err != nil {
		return badInputf("%.300q is no valid minion id: %w", name, err)
	}
	return nil
}

// checkHere judges entries as far as this process can, before Temporal is
// touched. A client of remote workers need not have the configuration.
func (a *app) checkHere(entries []cloudconfig.Entry, purpose machine.Purpose) (warnings []string, err error) {
	if a.remote() {
		var problems []error
		for _, entry := range entries {
			if secrets := entry.MapSecrets(); len(secrets) > 0 {
				problems = append(problems, badInputf("%s: the map holds a secret or a reference (%s), which is not sent to remote workers; put it in a profile on the workers",
					entry.Request.Name, secrets[0].Ref))
			}
		}
		return nil, errors.Join(problems...)
	}
	config, err := cloudconfig.Load(a.configDir)
	if err != nil {
		return nil, err
	}
	resolution, err := config.Resolve(entries, purpose)
	if err == nil {
		err = config.CheckMasters(resolution)
	}
	if err != nil {
		warn(resolution.Warnings...) // a misspelt key may well be the cause
	}
	return resolution.Warnings, err
}

// checkThere has a worker judge what checkHere could not: everything, if it is
// remote, and otherwise the machines that are given by name alone.
func checkThere(ctx context.Context, c connection, requests []machine.Request, purpose machine.Purpose) (warnings []string, err error) {
	requests = slices.DeleteFunc(slices.Clone(requests), func(request machine.Request) bool {
		if request.Profile != "" {
			return c.server != nil
		}
		// A machine with an open run exists, even if its VM does not yet.
		run, err := c.Describe(ctx, request.Name)
		return err == nil && run.Open
	})
	if len(requests) == 0 && c.server != nil {
		return nil, nil
	}
	return c.Validate(ctx, requests, purpose)
}

// warnIfOutdated tells of open runs that work from other settings than the files
// now give, since the user has probably just corrected those.
func (a *app) warnIfOutdated(ctx context.Context, c connection, o order) {
	config, err := cloudconfig.Load(a.configDir)
	if err != nil || c.server == nil {
		return
	}
	runs, _ := c.Current(ctx, true) // only for a warning
	open := map[string]control.Run{}
	for _, run := range runs {
		open[workflows.Key(run.Name)] = run
	}
	for _, request := range requestsOf(o.entries) {
		run := open[workflows.Key(request.Name)]
		if run.Workflow != o.workflow || run.Digest == "" || run.Profile != request.Profile {
			continue
		}
		now, err := config.Offline().Resolve(cloudconfig.Entries(request), o.purpose)
		if err != nil {
			continue
		}
		spec := now.Machines[0].Spec
		spec.TaskQueue = ""
		if spec.Digest() != run.Digest {
			warn(fmt.Sprintf("the files have changed since the open run for %s began, and it keeps its settings, passwords aside; "+
				"to use the new ones, run `starter cancel %[1]s` and then this command again", request.Name))
		}
	}
}

func requestsOf(entries []cloudconfig.Entry) []machine.Request {
	requests := make([]machine.Request, len(entries))
	for i, entry := range entries {
		requests[i] = entry.Request
	}
	return requests
}

func namesOf(requests []machine.Request) []string {
	names := make([]string, len(requests))
	for i, request := range requests {
		names[i] = request.Name
	}
	return names
}
