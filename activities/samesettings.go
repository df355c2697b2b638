package activities

import (
	"context"
	"encoding/json"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"

	"example.com/muster/machine"
)

// HasSameSettings reports whether spec asks for what the spec of an earlier run did.
// That run may be of an older format, so digests would not do. The answer is no if
// Temporal has forgotten the run.
func (a *Activities) HasSameSettings(ctx context.Context, spec machine.Spec, earlier Execution) (bool, error) {
	return poll(ctx, a, machine.Preflight, spec.Policy, func(ctx context.Context, s *step) (bool, error) {
		stored, err := s.surveyedSpec(ctx, earlier)
		if err != nil || stored == nil {
			return false, err
		}
		return sameSettings(stored, spec), nil
	})
}

// surveyedSpec returns the spec that a run's preflight first returned, or nil.
func (s *step) surveyedSpec(ctx context.Context, run Execution) (json.RawMessage, error) {
	history := s.Temporal.GetWorkflowHistory(ctx, run.WorkflowID, run.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for history.HasNext() {
		event, err := history.Next()
		if IsNotFound(err) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("reading the history of %s: %w", run.WorkflowID, err)
		}
		for _, result := range event.GetActivityTaskCompletedEventAttributes().GetResult().GetPayloads() {
			var survey struct {
				Finding Finding `json:"finding"`
				Job     struct {
					Spec json.RawMessage `json:"spec"`
				} `json:"job"`
			}
			if json.Unmarshal(result.GetData(), &survey) == nil && survey.Finding != Cloning && survey.Job.Spec != nil {
				return survey.Job.Spec, nil
			}
		}
	}
	return nil, nil
}

func sameSettings(stored json.RawMessage, now machine.Spec) bool {
	var before machine.Spec
	if json.Unmarshal(stored, &before) != nil {
		return false
	}
	if before.Source.Dir == "" {
		digestSpelledOut(stored, &before)
	}
	// Timeouts and retries are no part of a plan, and a release may change their defaults.
	before.Policy = now.Policy
	before.ApprovalTimeout = now.ApprovalTimeout
	return before.Digest() == now.Digest()
}

// digestSpelledOut completes a spec of the first format, which had its private
// settings in clear, with what now stands for them.
func digestSpelledOut(stored json.RawMessage, spec *machine.Spec) {
	var old struct {
		Minion struct {
			Config machine.Document `json:"config"`
			Grains machine.Document `json:"grains"`
		} `json:"minion"`
		Guest struct {
			Linux struct {
				Install struct {
					Args []string         `json:"args"`
					Env  machine.Document `json:"env"`
				} `json:"install"`
				PreflightCommands []string `json:"preflight_commands"`
				InlineScript      []string `json:"inline_script"`
			} `json:"linux"`
		} `json:"guest"`
		VSphere struct {
			Customization struct {
				RunOnce []string `json:"run_once"`
			} `json:"customization"`
		} `json:"vsphere"`
	}
	_ = json.Unmarshal(stored, &old) // what cannot be read makes the digests differ
	linux := old.Guest.Linux
	spec.Source.Digests = machine.Private{
		MinionConfig: old.Minion.Config, Grains: old.Minion.Grains, ScriptEnv: linux.Install.Env, ScriptArgs: linux.Install.Args,
		PreflightCommands: linux.PreflightCommands, InlineScript: linux.InlineScript, RunOnce: old.VSphere.Customization.RunOnce,
	}.Digests(spec.Name)
	if spec.Guest.Linux != nil {
		spec.Guest.Linux.Commands = len(linux.PreflightCommands) + len(linux.InlineScript)
	}
}
