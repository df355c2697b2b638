package sim

import "sync"

// GuestSet tracks a template and its clones, so that they can be discarded together.
// The zero value is ready for use, and is safe for concurrent use.
type GuestSet struct {
	mu     sync.Mutex
	guests []Guest
}

// Add puts a guest in the set.
func (s *GuestSet) Add(guest Guest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.guests = append(s.guests, guest)
}

// DiscardAll discards every guest concurrently, and empties the set.
func (s *GuestSet) DiscardAll() {
	s.mu.Lock()
	guests := s.guests
	s.guests = nil
	s.mu.Unlock()
	var discards sync.WaitGroup
	for _, guest := range guests {
		discards.Go(guest.Discard)
	}
	discards.Wait()
}
