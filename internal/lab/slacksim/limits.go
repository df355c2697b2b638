package slacksim

import (
	"cmp"
	"slices"
	"time"
)

// rate allows a number of calls in any period of length per.
type rate struct {
	calls int
	per   time.Duration
}

func rateOf(method string) rate {
	switch method {
	case "chat.postMessage":
		// One a second in a channel, and Slack lets a short burst through.
		return rate{5, 5 * time.Second}
	case "chat.update":
		return rate{50, time.Minute}
	}
	return rate{100, time.Minute}
}

// maxEarlyRetries is how many retries of one call before its Retry-After make a
// violation. A single one is allowed: an app that has just been restarted, or a second
// replica, never saw the Retry-After.
const maxEarlyRetries = 2

type limits struct {
	// calls has the times of each method's recent calls.
	calls map[string][]time.Time
	// blocked is when the current Throttle ends.
	blocked time.Time
	// retryAfters holds the calls that were given a Retry-After.
	retryAfters map[string]retryAfter
	refusals    int
}

type retryAfter struct {
	until   time.Time
	ignored int
}

func newLimits() limits {
	return limits{calls: map[string][]time.Time{}, retryAfters: map[string]retryAfter{}}
}

// Throttle answers every Web API call with a 429 for that long, as when others
// have used up the app's allowance.
func (w *Workspace) Throttle(length time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limits.blocked = w.now().Add(length)
}

// admit counts a call, or returns how long it must wait.
func (w *Workspace) admit(method string, d draft) time.Duration {
	l := &w.limits
	now := w.now()
	allowed := rateOf(method)
	recent := slices.DeleteFunc(l.calls[method], func(at time.Time) bool { return now.Sub(at) >= allowed.per })
	wait := l.blocked.Sub(now)
	if len(recent) >= allowed.calls {
		wait = max(wait, recent[0].Add(allowed.per).Sub(now))
	}
	if wait <= 0 {
		l.calls[method] = append(recent, now)
		return 0
	}
	l.calls[method] = recent
	l.refusals++
	call := method + " " + cmp.Or(d.TS, d.User+d.Text+string(d.Blocks))
	retry := l.retryAfters[call]
	retry.ignored++
	if !now.Before(retry.until) {
		retry = retryAfter{until: now.Add(wait)}
	}
	l.retryAfters[call] = retry
	if retry.ignored >= maxEarlyRetries {
		w.addViolation("%s was called again and again before its Retry-After had passed", method)
	}
	return wait
}
