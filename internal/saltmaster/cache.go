package saltmaster

import (
	"context"
	"sync"
	"time"

	"example.com/muster/internal/saltmaster/batch"
)

// answerTTL is how long a success is taken to hold.
const answerTTL = 30 * time.Second

// answerCache shares questions among callers, and briefly remembers their answers. It
// remembers no failure, so that a repair counts at once.
type answerCache struct {
	mu        sync.Mutex
	questions map[string]*batch.Group[struct{}, string]
}

// get calls the ask that was first given for that question.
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
