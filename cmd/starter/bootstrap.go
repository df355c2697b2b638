package main

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// cloudBootstrap is --bootstrap HOST [ID] KEY=VALUE..., which enrols.
func (a *app) cloudBootstrap(ctx context.Context, args []string) error {
	f := a.cloud
	if f.mapFile != "" || f.noDeploy {
		return badInputf("--bootstrap makes a minion of one machine, so it takes neither -m nor --no-deploy")
	}
	request := machine.Request{Profile: f.profile, Name: f.bootstrap, Host: f.bootstrap}
	if len(args) > 0 && !strings.Contains(args[0], "=") {
		request.Name = args[0]
		args = args[1:]
	}
	var err error
	if request.Overrides, err = overridesOf(args); err != nil {
		return err
	}
	if err := checkName(request.Name); err != nil {
		return err
	}
	// With remote workers, nothing else looks at the request before Temporal has it.
	if err := cloudconfig.CheckOverrides(request); err != nil {
		return err
	}
	a.shape = bootstrapShape
	return a.carryOut(ctx, order{workflow: workflows.EnrollName, purpose: machine.ToEnroll, entries: cloudconfig.Entries(request), parallel: 1})
}

// overridesOf reads KEY=VALUE arguments. No error quotes a value, as it may be a password.
func overridesOf(args []string) (json.RawMessage, error) {
	if len(args) == 0 {
		return nil, nil
	}
	overrides := fields{}
	for _, arg := range args {
		key, text, ok := strings.Cut(arg, "=")
		if !ok || key == "" {
			return nil, badInputf("after the host and the minion id, --bootstrap takes only KEY=VALUE")
		}
		value := typed(text)
		if _, isSwitch := value.(bool); saltyaml.IsSecretKey(key) && !isSwitch {
			return nil, badInputf("%.100s is a secret, and what is on the command line goes into the run's history: "+
				"put it in the cloud file, or in a profile that you name with -p", key)
		}
		overrides[key] = value
	}
	return json.Marshal(overrides)
}

// typed keeps text as it is unless it can only be meant as a switch or a number.
func typed(text string) any {
	if n, err := strconv.Atoi(text); err == nil && strconv.Itoa(n) == text {
		return n
	}
	if word := strings.ToLower(text); word == "true" || word == "false" {
		return word == "true"
	}
	return text
}
