package activities

import (
	"context"
	"time"

	"example.com/muster/machine"
)

// Site is what examines a worker's surroundings.
type Site interface {
	Roster() machine.WorkerInfo
	Examine(ctx context.Context, limit time.Duration, queues ...string) []machine.Check
}

// Checkups are the activities of a worker's examiner. They change nothing, and
// need no secret to have resolved.
type Checkups struct {
	Site Site
	// Queue is the one whose work the examiner's process does.
	Queue string
}

// ReadRoster names the worker's host and the providers' own task queues.
func (c *Checkups) ReadRoster(context.Context) (machine.WorkerInfo, error) {
	return c.Site.Roster(), nil
}

// ExamineSite checks all that the queue's work needs, within limit.
func (c *Checkups) ExamineSite(ctx context.Context, limit time.Duration) ([]machine.Check, error) {
	return c.Site.Examine(ctx, limit, c.Queue), nil
}
