package saltmaster

import (
	"context"
	"sync"
	"time"

	"example.com/muster/internal/saltmaster/batch"
)

// answerTTL is how long a successful answer is cached.
const answerTTL = 30 * time.Second

// answerCache lets concurrent callers share a request, and caches its answer briefly. It
// caches no failure, so that a repair takes effect at once.
type answerCache struct {
	mu        sync.Mutex
	questions map[string]*batch.Group[struct{}, string]
}

// get returns the answer to question. It always uses the ask function that was first given
// for that question.
func (m *answerCache) get(ctx context.Context, question string, ask func(context.Context) (string, error)) (string, error) {
	m.mu.Lock()
	group := m.questions[question]
	if group == nil {
		// Rounds never overlap, so these need no lock.
		var (
			answer string
			until  time.Time
		)
		group = &batch.Group[struct{}, string]{Work: func(ctx context.Context, _ *batch.Round[struct{}, string]) (_ map[struct{}]string, err error) {
			if time.Now().After(until) {
				if answer, err = ask(ctx); err != nil {
					return nil, err
				}
				until = time.Now().Add(answerTTL)
			}
			return map[struct{}]string{{}: answer}, nil
		}}
		if m.questions == nil {
			m.questions = map[string]*batch.Group[struct{}, string]{}
		}
		m.questions[question] = group
	}
	m.mu.Unlock()
	return group.Do(ctx, struct{}{})
}
