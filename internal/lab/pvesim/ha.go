package pvesim

// haState is a VM's entry in the HA manager's list of resources.
type haState struct {
	// wantsRunning is the requested state, which RunHAManager brings about.
	wantsRunning bool
}

// ManageWithHA makes a VM an HA resource, as an operator would. Starting, stopping
// or shutting it down then only files a request, and deleting it needs purge.
func (c *Cluster) ManageWithHA(id int) error {
	return c.withVM(id, func(v *vm) error {
		v.ha = &haState{wantsRunning: v.running}
		return nil
	})
}

// RunHAManager acts on the filed requests, as a real manager does some seconds later.
func (c *Cluster) RunHAManager() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range c.vms {
		switch {
		case v.ha == nil || v.ha.wantsRunning == v.running:
		case v.running:
			v.powerOff()
		default:
			_ = v.powerOn() // the VM stays stopped, and no task of the caller's says why
		}
	}
}

// fileHARequest starts a task that succeeds without touching the VM's power.
func (c *Cluster) fileHARequest(r *request, v *vm, kind string, wantsRunning bool) string {
	return c.startVMTask(r, v, kind, func(*task) error {
		v.ha.wantsRunning = wantsRunning
		return nil
	})
}
