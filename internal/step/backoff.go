package step

import (
	"sync"
	"time"

	"example.com/muster/machine"
)

// backOff ends the attempt, so that Temporal holds the pause before the next poll.
// A wait of hours then occupies no worker and adds nothing to the history. It
// returns nil for a pause too short to be worth that.
func (s *Step) backOff(wait *machine.Wait) error {
	pause := min(max(s.Tracker.Worked()/backoffDivisor, s.Policy.PollInterval), s.Limits().MaxRetryInterval)
	if !s.LongWait || pause < time.Second {
		return nil
	}
	pause = max(pause, s.Attempt.Backoffs.reserve(time.Now(), s.Limits().MaxRetryInterval))
	s.Tracker.Spend(pause)
	s.Progress.Backoff = pause
	s.Tracker.Update(s.Progress, s.Scrub(wait.Error()))
	s.Attempt.Heartbeat.HandOver()
	return &Retry{Message: s.Scrub(wait.Error()), Delay: pause}
}

// backoffSpacing is the share of Temporal's time that one resumed poll may have. Each
// is a new attempt, and hundreds of them every poll interval would swamp SQLite.
const backoffSpacing = 50 * time.Millisecond

// BackoffQueue spreads out the ends of the back-offs that this process begins.
type BackoffQueue struct {
	mu  sync.Mutex
	end time.Time
}

// reserve takes a place in the queue, and returns how long the back-offs ahead will
// take, which is at most longest.
func (q *BackoffQueue) reserve(now time.Time, longest time.Duration) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	ahead := min(max(q.end.Sub(now), 0), longest)
	q.end = now.Add(ahead + backoffSpacing)
	return ahead
}
