package activities

import (
	"time"

	"go.temporal.io/sdk/activity"
)

// travelShare is the part of the heartbeat timeout that is kept for a call's journey.
const travelShare = 10

// noteLive records that Temporal took a heartbeat which was sent at that time.
// Temporal starts no retry within the heartbeat timeout from then, unless the
// attempt's own time is up first.
func (p *pulse) noteLive(sent time.Time) {
	info := activity.GetInfo(p.activityCtx)
	if info.HeartbeatTimeout == 0 {
		return
	}
	until := sent.Add(info.HeartbeatTimeout - info.HeartbeatTimeout/travelShare)
	if deadline, ok := p.activityCtx.Deadline(); ok && deadline.Before(until) {
		until = deadline
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if until.After(p.liveUntil) {
		p.liveUntil = until
	}
}

// LiveUntil implements attempt.Deadline. It is zero before the first heartbeat,
// which attempt.Check sends ahead of any change.
func (p *pulse) LiveUntil() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.liveUntil
}
