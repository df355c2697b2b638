package pvesim

import (
	"errors"
	"fmt"
	"time"
)

// quorumError returns the error of the calls that check the quorum first, or nil while
// the cluster has one.
func (c *Cluster) quorumError() error {
	if time.Now().Before(c.noQuorumUntil) {
		return errors.New("cluster not ready - no quorum?")
	}
	return nil
}

// readOnlyError returns the error of the calls that do not check the quorum, and so find
// /etc/pve read-only. It is nil while the cluster has a quorum.
func (c *Cluster) readOnlyError(v *vm) error {
	if c.quorumError() == nil {
		return nil
	}
	return fmt.Errorf("unable to open file '/etc/pve/nodes/%s/qemu-server/%d.conf.tmp.1207' - Permission denied", v.node, v.id)
}
