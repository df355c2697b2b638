package saltmaster

import (
	"maps"
	"sync"
	"time"
)

const (
	// idleAfter equal answers in a row show that a machine is waiting. One that is
	// making progress gets fewer, and is never held back.
	idleAfter = 4
	// Each waiting machine adds this much to the time for which polls are batched.
	delayPerIdleMinion = 20 * time.Millisecond
	maxBatchDelay      = time.Second
	// pollTTL is how long after its last poll a machine still counts as waiting.
	pollTTL = 30 * time.Second
)

// pollTracker detects the machines that keep getting the same answer, so that their polls
// can be batched into few calls.
type pollTracker struct {
	mu        sync.Mutex
	seen      map[string]streak
	idleCount int
	swept     time.Time
}

type streak struct {
	answer string
	length int
	at     time.Time
}

func (s streak) idle() bool { return s.length >= idleAfter }

// batchDelay is how long the next poll of id may wait to be batched with others.
func (p *pollTracker) batchDelay(id string) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.seen[id].idle() {
		return 0
	}
	return min(time.Duration(p.idleCount-1)*delayPerIdleMinion, maxBatchDelay)
}

func (p *pollTracker) record(id, answer string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.seen == nil {
		p.seen = map[string]streak{}
	}
	old := p.seen[id]
	next := streak{answer: answer, length: 1, at: now}
	if old.answer == answer {
		next.length += old.length
	}
	p.seen[id] = next
	if old.idle() {
		p.idleCount--
	}
	if next.idle() {
		p.idleCount++
	}
	if now.Sub(p.swept) > pollTTL {
		p.swept = now
		maps.DeleteFunc(p.seen, func(_ string, s streak) bool {
			gone := now.Sub(s.at) > pollTTL
			if gone && s.idle() {
				p.idleCount--
			}
			return gone
		})
	}
}
