package saltmaster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/muster/machine"
)

// Accept makes the key with that fingerprint the accepted one for id, provided
// that it is pending and nothing else is accepted. It is safe to repeat.
//
// Until the minion has presented the key, the error is a *machine.Wait. Another
// key in its way is key-conflict, and its own rejection is key-rejected.
func (c *Client) Accept(ctx context.Context, id, fingerprint string) error {
	if fingerprint == "" || fingerprint == Unparsable {
		return machine.Fail(machine.BadInput, "there is no valid key to accept for %s", Quote(id)).
			WithRemedy("Run again with --replace-key, so that the guest makes a new key.")
	}
	keys, err := c.Keys(ctx, id)
	if err != nil {
		return err
	}
	if accepted, err := c.checkAccepted(id, fingerprint, keys); accepted || err != nil {
		return err
	}

	// On 3008 a minion that presents its key just as it is being moved makes it
	// pending again, beside the accepted file. Accepting once more settles that.
	const tries = 3
	for try := 1; ; try++ {
		stillPending, err := c.acceptPending(ctx, id, fingerprint)
		if !stillPending {
			return err
		}
		if try == tries {
			return FunctionFailed(c.route, "accepting", "the key of "+id+" is still pending")
		}
	}
}

// acceptPending reports whether the key is pending although the call went well.
func (c *Client) acceptPending(ctx context.Context, id, fingerprint string) (stillPending bool, err error) {
	// The call may have failed because a concurrent run came first, or only its reply was
	// lost, so the keys are read again.
	callErr := c.route.Accept(ctx, id, fingerprint)
	if !mayHaveRun(callErr) {
		return false, callErr
	}
	keys, err := c.Keys(ctx, id)
	if err != nil {
		return false, err
	}
	// If the function itself failed, any accepted key was accepted by somebody else.
	_, didNothing := errors.AsType[FunctionError](callErr)
	if other, ok := keys[Accepted]; ok && other != fingerprint && !didNothing {
		return false, c.withdraw(ctx, id, other, fingerprint)
	}
	if accepted, err := c.checkAccepted(id, fingerprint, keys); accepted || err != nil {
		return false, err
	}
	return callErr == nil, callErr
}

// mayHaveRun reports whether a changing call that ended in err may have reached
// the master.
func mayHaveRun(err error) bool {
	_, outage := errors.AsType[*machine.Outage](err)
	return err == nil || outage
}

// checkAccepted reports whether our key is accepted. If it returns false and no error, the
// key is pending and may be accepted. It checks in the master's own order: a rejected
// entry blocks every key, and a denied one blocks none.
func (c *Client) checkAccepted(id, ours string, keys Keys) (accepted bool, err error) {
	for _, bucket := range []Bucket{Rejected, Accepted, Pending} {
		held, ok := keys[bucket]
		switch {
		case !ok:
			continue
		case held != ours:
			return false, c.conflict(id, bucket, held, ours)
		case bucket == Rejected:
			return false, machine.Fail(machine.KeyRejected, "%s has rejected the key of %s (%s)", c.route, id, ours).
				WithRemedy("Find out who or what rejected it (see autoreject_file), remove it with `salt-key -d %s`, and run again.", id)
		}
		return keys[Pending] != ours, nil
	}
	seen := fmt.Sprintf("%s has no pending key for %s", c.route, id)
	if denied, ok := keys[Denied]; ok {
		seen += fmt.Sprintf(", only a denied one: %s, where this machine's is %s", denied, ours)
	}
	return false, machine.Fail(machine.KeyNotPresented, "%s", seen).
		WithRemedy("Check `minion: master:`, that the guest reaches the master on ports 4505 and 4506, and that the " +
			"installer is new enough for the master's minimum_auth_version.").
		Waiting("the minion to present its key to " + c.route.String())
}

// withdraw undoes the acceptance of a key that took the place of ours after the
// check. Salt accepts by id alone, so that window cannot be closed.
func (c *Client) withdraw(ctx context.Context, id, other, ours string) error {
	seen := fmt.Sprintf("on %s, another key for %s (%s) took the place of this machine's (%s) just as it was accepted",
		c.route, id, other, ours)
	if _, err := c.Remove(ctx, id, other); err != nil {
		return machine.Fail(machine.KeyConflict, "%s, and may still be accepted: %v", seen, err).
			WithRemedy("Look at it now with `salt-key -f %[1]s` and remove it with `salt-key -d %[1]s`. Then find the other machine that uses this id.", id)
	}
	return machine.Fail(machine.KeyConflict, "%s; it has been withdrawn", seen).
		WithRemedy("Find the other machine that uses this id and stop its minion, or choose another name.")
}

// Remove deletes the entries under id that hold the key with that fingerprint,
// which may be Unparsable, and returns the buckets that they were in.
// It is safe to repeat.
func (c *Client) Remove(ctx context.Context, id, fingerprint string) (removed []Bucket, err error) {
	keys, err := c.Keys(ctx, id)
	if err != nil {
		return nil, err
	}
	// Only buckets seen to hold the key are named, since 3008 takes accepted,
	// pending and rejected for one another.
	holders := keys.Holding(fingerprint)
	if len(holders) == 0 {
		return nil, nil // even an idle delete makes the whole fleet authenticate again
	}

	callErr := c.route.Delete(ctx, id, fingerprint, holders)
	if !mayHaveRun(callErr) {
		return nil, callErr
	}
	if keys, err = c.Keys(ctx, id); err != nil {
		return nil, err
	}
	// Every bucket counts, as the key may have been accepted in the meantime.
	for _, bucket := range Buckets() {
		switch {
		case keys[bucket] != fingerprint:
			if slices.Contains(holders, bucket) {
				removed = append(removed, bucket)
			}
		case callErr != nil:
			err = callErr
		default:
			err = machine.Fail(machine.MasterRefused, "%s still has the %s key of %s after deleting it", c.route, bucket.Word(), id).
				WithRemedy("Stop the minion, which may be presenting its key again, and check that the master's user can write to pki_dir.").Retry()
		}
	}
	return removed, err
}

func (c *Client) conflict(id string, bucket Bucket, theirs, ours string) error {
	return machine.Fail(machine.KeyConflict, "%s has another %s key for %s: %s, where this machine's is %s", c.route, bucket.Word(), id, theirs, ours).
		WithRemedy("If the machine with that key is gone, run again with --replace-key. Otherwise choose another name.")
}
