package vcsim

import "slices"

// Busy reports whether any task is still queued or running.
func (v *VCenter) Busy() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.ContainsFunc(v.recent, func(t *task) bool { return !t.finished() })
}
