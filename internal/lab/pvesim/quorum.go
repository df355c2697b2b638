package pvesim

import (
	"errors"
	"fmt"
	"time"
)

// quorumError is for the calls that look at the quorum first.
func (c *Cluster) quorumError() error {
	if time.Now().Before(c.noQuorumUntil) {
		return errors.New("cluster not ready - no quorum?")
	}
	return nil
}

// writeError is for the calls that do not: they find /etc/pve read-only.
func (c *Cluster) writeError(v *vm) error {
	if c.quorumError() == nil {
		return nil
	}
	return fmt.Errorf("unable to open file '/etc/pve/nodes/%s/qemu-server/%d.conf.tmp.1207' - Permission denied", v.node, v.id)
}
