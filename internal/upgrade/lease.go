package upgrade

import (
	"context"

	"example.com/muster/activities"
)

func restartLease(_ context.Context, old OldRun) (Restart, error) {
	var in activities.LeaseInput
	if err := old.Input(&in); err != nil {
		return Restart{}, err
	}
	old.Memo(activities.LeaseKey, &in.Lease)
	return Restart{Input: in, Memo: map[string]any{activities.LeaseKey: in.Lease}, Signals: old.UnseenSignals("extend")}, nil
}
