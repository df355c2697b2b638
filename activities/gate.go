package activities

import (
	"context"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"

	"example.com/muster/machine"
)

// A gate is a workflow that hands out a limited number of places.
const (
	CloneSemaphoreWorkflow = "Gate"
	CloneSlotSignal        = "request"
)

// secondLook gives a command that has just begun time to start its workers.
const secondLook = 2 * time.Second

// CloneSemaphoreID is the workflow ID of the gate for clones that share bottleneck.
func CloneSemaphoreID(bottleneck string) string { return "clones/" + bottleneck }

// CloneSlotRequest asks for a place, or gives one up.
type CloneSlotRequest struct {
	Run Execution `json:"run"`
	// Limit is the number of places, as the asking run's settings have it.
	Limit int  `json:"limit,omitempty"`
	Leave bool `json:"leave,omitempty"`
}

// RequestCloneSlot puts the run in line to clone, starting the gate if there is none. The
// gate takes a repeated request as one.
func (a *Activities) RequestCloneSlot(ctx context.Context, job Job, request CloneSlotRequest) error {
	id := CloneSemaphoreID(job.Bottleneck)
	_, err := poll(ctx, a, machine.Clone, job.Spec.Policy, func(ctx context.Context, _ *step) (struct{}, error) {
		_, err := a.Temporal.SignalWithStartWorkflow(ctx, id, CloneSlotSignal, request,
			client.StartWorkflowOptions{ID: id, TaskQueue: a.SharedQueue, StaticSummary: "Limits the clones on " + job.Bottleneck}, CloneSemaphoreWorkflow)
		if err != nil {
			err = fmt.Errorf("asking for a place at %s: %w", id, err)
		}
		return struct{}{}, err
	})
	return err
}

// FindInactiveRuns returns the holders that have ended or are paused. If there is one,
// it adds such waiters too, as they were probably paused with it.
func (a *Activities) FindInactiveRuns(ctx context.Context, holders []Execution, waiters []CloneSlotRequest) ([]Execution, error) {
	absent, err := a.absentOf(ctx, holders)
	if len(absent) == 0 || err != nil {
		return nil, err
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(secondLook):
	}
	for _, waiter := range waiters {
		absent = append(absent, waiter.Run)
	}
	return a.absentOf(ctx, absent)
}

func (a *Activities) absentOf(ctx context.Context, runs []Execution) (absent []Execution, err error) {
	for _, run := range runs {
		open, attended, err := a.presence(ctx, run)
		if err != nil {
			return nil, err
		}
		if !open || !attended {
			absent = append(absent, run)
		}
	}
	return absent, nil
}
