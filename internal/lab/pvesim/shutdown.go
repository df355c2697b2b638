package pvesim

import "errors"

// shutdown asks the guest to turn itself off. Its task fails if the guest does not.
func (c *Cluster) shutdown(r *request) (any, error) {
	v, err := c.lookUpForTask(r, "VM.PowerMgmt")
	if err != nil {
		return nil, err
	}
	if v.paused {
		return nil, errors.New("VM is paused - cannot shutdown")
	}
	return c.forkOn(r, v, "qmshutdown", func(*task) error {
		if !v.running {
			return nil
		}
		if err := v.lockError(); err != nil {
			return err
		}
		if v.guest == nil {
			return errors.New("VM quit/powerdown failed - got timeout")
		}
		if err := c.shutDownGuest(v); err != nil {
			return err
		}
		v.powerOff()
		return nil
	}), nil
}
