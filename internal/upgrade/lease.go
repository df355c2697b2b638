package upgrade

import (
	"context"

	commonpb "go.temporal.io/api/common/v1"

	"example.com/muster/activities"
)

// restartLease restarts a Lease workflow. It resends no signals, because the new input
// already includes the extensions that were pending.
func restartLease(ctx context.Context, old OldRun) (Restart, error) {
	if _, found := activities.LeaseOf(old.Info); !found {
		return Restart{Skip: true}, nil
	}
	options, in, err := activities.CarryLease(ctx, old.Temporal, old.Info)
	return Restart{Input: in, Memo: options.Memo}, err
}

// isFirstFormatLease recognizes a lease of format 1 by its "destroy" field, which no
// later format has.
func isFirstFormatLease(input *commonpb.Payload) bool {
	var in struct {
		Destroy *struct{} `json:"destroy"`
	}
	return Decode(input, &in) && in.Destroy != nil
}
