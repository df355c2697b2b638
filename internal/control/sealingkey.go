package control

import (
	"context"

	"example.com/muster/machine"
	"example.com/muster/workflows"
)

// SealingKey asks a worker for the key to encrypt a map's private settings to.
func (c *Controller) SealingKey(ctx context.Context) (key machine.SealingKey, err error) {
	err = c.ask(ctx, workflows.SealingKeyName, &key)
	return key, err
}
