package activities

import (
	"context"
	"sync"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

// CheckMinionOnMasters says how the machine stands with each master. It only reads, and
// a master that cannot be asked does not hide the others.
func (a *Activities) CheckMinionOnMasters(ctx context.Context, job Job) ([]machine.MasterResult, error) {
	id := job.Spec.Minion.ID
	ours := ""
	if marker := job.VM.Marker; marker != nil && marker.Key != "" {
		id = marker.MinionID
		ours = marker.Key
	}
	return poll(ctx, a, machine.Preflight, job.Spec.Policy, func(ctx context.Context, _ *step) ([]machine.MasterResult, error) {
		results := make([]machine.MasterResult, len(job.Spec.Masters))
		var asking sync.WaitGroup
		for i, settings := range job.Spec.Masters {
			asking.Go(func() {
				result, err := a.standing(ctx, settings, id, ours)
				result.Master = nameOf(settings)
				if err != nil {
					result.Error = explain(err)
				}
				results[i] = result
			})
		}
		asking.Wait()
		return results, nil
	})
}

func (a *Activities) standing(ctx context.Context, settings machine.Master, id, ours string) (result machine.MasterResult, err error) {
	master, err := a.Adapters.Master(settings)
	if err != nil {
		return result, err
	}
	keys, err := master.Keys(ctx, id)
	if err != nil {
		return result, err
	}
	result.Key = "none"
	if len(keys) > 0 {
		result.Key = "other"
	}
	for _, bucket := range saltmaster.Buckets() {
		if ours != "" && keys[bucket] == ours {
			result.Key = bucket.Word()
			if bucket == saltmaster.Accepted {
				result.Answers, err = master.Ping(ctx, id)
			}
			break
		}
	}
	return result, err
}

// AllAnswered is the standing of a machine that has just answered on all masters.
func AllAnswered(masters []machine.Master) []machine.MasterResult {
	results := make([]machine.MasterResult, len(masters))
	for i, master := range masters {
		results[i] = machine.MasterResult{Master: nameOf(master), Key: saltmaster.Accepted.Word(), Answers: true}
	}
	return results
}
