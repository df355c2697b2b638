package upgrade

import (
	"context"

	"example.com/muster/activities"
)

// restartLease sends no signal again, as those that were stored are in the carried lease.
func restartLease(ctx context.Context, old OldRun) (Restart, error) {
	if _, found := activities.LeaseOf(old.Info); !found {
		return Restart{Skip: true}, nil
	}
	options, in, err := activities.CarryLease(ctx, old.Temporal, old.Info)
	return Restart{Input: in, Memo: options.Memo}, err
}
