package upgrade

import (
	"context"

	commonpb "go.temporal.io/api/common/v1"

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

// isFirstFormatLease goes by the request for the destroy, which only that format stored.
func isFirstFormatLease(input *commonpb.Payload) bool {
	var in struct {
		Destroy *struct{} `json:"destroy"`
	}
	return Decode(input, &in) && in.Destroy != nil
}
