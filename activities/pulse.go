package activities

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"example.com/muster/machine"
)

const (
	// beatInterval is how often a step heartbeats, and so how soon it hears of a
	// cancellation.
	beatInterval = time.Second
	// Each beat is a write to Temporal's database. A process keeps to about
	// beatsPerSecond of them, but stays well within the heartbeat timeout.
	beatsPerSecond = 50
	slowestBeat    = 6 * time.Second
	beatTimeout    = 15 * time.Second
)

// errNotLive means that this attempt must change nothing more.
var errNotLive = errors.New("this attempt was cancelled or superseded")

// Progress is a step's heartbeat. A crash may lose the latest one, unless a changing
// call has followed it, so nothing in it is needed for safety.
type Progress struct {
	// Doing says what the step is waiting for or working on.
	Doing string `json:"doing,omitempty"`
	// Worked is the time that counts against the deadline, over all attempts.
	Worked time.Duration `json:"worked"`
	Errors int           `json:"errors,omitempty"`

	// Rested is the pause that Temporal is to hold before the next attempt.
	Rested time.Duration `json:"rested,omitempty"`

	// SettlingSince is the value of Worked when a safety wait began.
	SettlingSince time.Duration `json:"settling_since,omitempty"`
	// ToolsSince is the value of Worked when VMware Tools was up and WinRM not.
	ToolsSince time.Duration `json:"tools_since,omitempty"`
	// DroppedSince is the value of Worked when connections to the guest began to go unanswered.
	DroppedSince time.Duration `json:"dropped_since,omitempty"`
	// Seen is the boot, or the holder of an address, at the previous look.
	Seen string `json:"seen,omitempty"`
	// RemovalBegun is set once the marker has shown that.
	RemovalBegun bool `json:"removal_begun,omitempty"`
	// Deleting is set once a VM is off and its key is gone.
	Deleting bool `json:"deleting,omitempty"`
	// Copied is set once file_map is in the guest.
	Copied bool `json:"copied,omitempty"`
	// StopTried is set once clean-up has done what it can in the guest.
	StopTried bool `json:"stop_tried,omitempty"`
	// Held is time lost to the hypervisor that was taken off Worked.
	Held time.Duration `json:"held,omitempty"`
	// Unrecorded are refusals that could not be written to the marker.
	Unrecorded machine.Refusals `json:"unrecorded,omitzero"`
	// Refusals counts this step's refused guest logons.
	Refusals int                   `json:"refusals,omitempty"`
	Clone    machine.CloneProgress `json:"clone,omitzero"`
	Minion   MinionWatch           `json:"minion,omitzero"`
}

// pulse heartbeats for a step, also while one call of it takes long.
//
// It calls the server itself. The SDK would batch the beats, which delays both a
// cancellation and the status; and told to batch them less, it cancels the
// activity as soon as one of them is slow.
type pulse struct {
	activityCtx context.Context
	temporal    client.Client
	// local is set for a try inside the workflow's task, which has no heartbeats.
	local bool
	// changed has a beat sent ahead of its time.
	changed chan struct{}
	// stop returns once no beat is on its way.
	stop func()

	mu       sync.Mutex
	progress Progress
	// origin is when the step would have begun had it never been paused.
	origin time.Time
	// liveUntil is how long the last heartbeat keeps a retry away.
	liveUntil time.Time
}

func (a *Activities) startPulse(ctx context.Context, progress Progress) *pulse {
	p := &pulse{activityCtx: ctx, temporal: a.Temporal, changed: make(chan struct{}, 1), progress: progress, origin: time.Now().Add(-progress.Worked)}
	p.local = activity.GetInfo(ctx).IsLocalActivity
	if p.local {
		p.stop = func() {}
		return p
	}
	beating, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	p.stop = func() {
		cancel()
		done.Wait()
	}
	done.Go(func() {
		a.pulses.Add(1)
		defer a.pulses.Add(-1)
		for {
			interval := min(time.Duration(a.pulses.Load())*time.Second/beatsPerSecond, slowestBeat)
			changed := p.changed
			if interval > beatInterval {
				changed = nil // among so many, nobody follows one step's words
			}
			select {
			case <-beating.Done():
				return
			case <-changed:
			case <-time.After(max(interval, beatInterval)):
			}
			// A beat that is lost is made up for by the next.
			_ = p.Check(beating)
		}
	})
	return p
}

// handOver leaves the progress to the next attempt.
func (p *pulse) handOver() {
	p.stop()
	activity.RecordHeartbeat(p.activityCtx, p.snapshot())
}

func (p *pulse) snapshot() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress.Worked = time.Since(p.origin)
	return p.progress
}

func (p *pulse) worked() time.Duration { return p.snapshot().Worked }

// spend counts d against the deadline; a negative d gives time back.
func (p *pulse) spend(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.origin = p.origin.Add(-d)
}

func (p *pulse) update(progress Progress, doing string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if doing != p.progress.Doing {
		select {
		case p.changed <- struct{}{}:
		default:
		}
	}
	p.progress = progress
	p.progress.Doing = doing
}

// Report implements attempt.Monitor.
func (p *pulse) Report(doing string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.progress.Doing = doing
}

// Check implements attempt.Monitor. It asks the server, because the context of a
// worker that has just been thawed is not yet done.
func (p *pulse) Check(ctx context.Context) error {
	if p.local {
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, beatTimeout)
	defer cancel()
	sent := time.Now()
	err := p.temporal.RecordActivityHeartbeat(ctx, activity.GetInfo(p.activityCtx).TaskToken, p.snapshot())
	if IsNotFound(err) || temporal.IsCanceledError(err) || errors.Is(err, activity.ErrActivityPaused) || errors.Is(err, activity.ErrActivityReset) {
		// The SDK must hear it too, to end the activity's context for that reason.
		activity.RecordHeartbeat(p.activityCtx, p.snapshot())
		return errNotLive
	}
	if err != nil {
		return fmt.Errorf("asking Temporal whether this attempt may go on: %w", err)
	}
	p.noteLive(sent)
	return nil
}
