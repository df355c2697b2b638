package secrets

import (
	"sync"
	"time"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

const (
	// formerLife outlasts a run with the default deadlines.
	formerLife = 6 * time.Hour
	// mostRemembered bounds the memory of a worker that runs for months.
	mostRemembered = 100_000
)

// past is what each reference has resolved to in this process.
type past struct {
	mu    sync.Mutex
	byRef map[string]record
}

type record struct {
	current, former string
	changed         time.Time
	// lost is when it was first found unreadable, since it last was read.
	lost time.Time
}

func keyOf(ref machine.SecretRef) string { return ref.Dir + "\x00" + ref.String() }

func (p *past) note(ref machine.SecretRef, value *saltyaml.Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byRef == nil || len(p.byRef) > mostRemembered {
		p.byRef = map[string]record{}
	}
	known, seen := p.byRef[keyOf(ref)]
	if seen && known.current != value.Text {
		known.former = known.current
		known.changed = time.Now()
	} else if time.Since(known.changed) > formerLife {
		known.former = ""
	}
	known.current = value.Text
	known.lost = time.Time{}
	p.byRef[keyOf(ref)] = known
}

// lostWithin notes that ref cannot be read, and reports whether it could be until
// less than grace ago.
func (p *past) lostWithin(ref machine.SecretRef, grace time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	known, seen := p.byRef[keyOf(ref)]
	if seen && known.lost.IsZero() {
		known.lost = time.Now()
		p.byRef[keyOf(ref)] = known
	}
	return seen && time.Since(known.lost) < grace
}

// Former returns what ref resolved to before it was last rotated, and when this
// process saw that. It is empty after a few hours. A guest may still have it.
func (r *Resolver) Former(ref machine.SecretRef) (value string, replaced time.Time) {
	r.past.mu.Lock()
	defer r.past.mu.Unlock()
	known := r.past.byRef[keyOf(ref)]
	return known.former, known.changed
}
