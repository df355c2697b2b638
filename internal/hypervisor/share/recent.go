package share

import (
	"sync"
	"time"
)

// Recent is a map for concurrent use whose entries expire.
type Recent[K comparable, V any] struct {
	// Life is how long an entry lasts after it was set.
	Life time.Duration

	mu      sync.Mutex
	entries map[K]entry[V]
	swept   time.Time
}

type entry[V any] struct {
	value V
	set   time.Time
}

// Get returns key's value, if it has one.
func (r *Recent[K, V]) Get(key K) (value V, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.get(key)
}

func (r *Recent[K, V]) get(key K) (value V, ok bool) {
	if e, ok := r.entries[key]; ok && time.Since(e.set) < r.Life {
		return e.value, true
	}
	return value, false
}

// Set gives key a value.
func (r *Recent[K, V]) Set(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.set(key, value)
}

// Keep gives key that value unless it has one, and returns the one that it has.
func (r *Recent[K, V]) Keep(key K, value V) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	if earlier, ok := r.get(key); ok {
		return earlier
	}
	r.set(key, value)
	return value
}

func (r *Recent[K, V]) set(key K, value V) {
	now := time.Now()
	if now.Sub(r.swept) >= r.Life {
		live := map[K]entry[V]{}
		for key, e := range r.entries {
			if now.Sub(e.set) < r.Life {
				live[key] = e
			}
		}
		r.entries = live
		r.swept = now
	}
	r.entries[key] = entry[V]{value, now}
}

// Forget takes key's value away.
func (r *Recent[K, V]) Forget(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, key)
}
