package pvesim

// Busy reports whether any task is still running.
func (c *Cluster) Busy() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.active) > 0
}
