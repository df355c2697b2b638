package sim

import (
	"fmt"
	"slices"
	"sync"
)

// Violations collects the client's mistakes: requests that would fail, do harm or leak a
// secret on a real system. Tests expect the list to be empty. The zero value is ready for
// use.
type Violations struct {
	mu   sync.Mutex
	seen []string
}

// Addf records one violation. A repeat is recorded once.
func (v *Violations) Addf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.Contains(v.seen, text) {
		v.seen = append(v.seen, text)
	}
}

// List returns the violations in order; it is never nil.
func (v *Violations) List() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return append([]string{}, v.seen...)
}
