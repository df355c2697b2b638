package smb

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/cloudsoda/go-smb2"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

var errStalled = errors.New("the transfer stalled")

// classify makes every error of a transfer retryable. None is final, as WinRM can carry
// the file instead.
func (c *Client) classify(ctx context.Context, path string, err error) error {
	if err == nil {
		return nil
	}
	transport.SyncDeadline(ctx)
	if own, ok := errors.AsType[transport.CallerError](err); ok {
		return own
	}
	if response, ok := errors.AsType[*smb2.ResponseError](err); ok && refusesLogon(response.Code) {
		return fmt.Errorf("%w: %w", transport.ErrLogonRefused,
			machine.Fail(machine.GuestLoginFailed, "SMB at %s turned down the user %s (status %#x)", c.address, c.username, response.Code).
				WithRemedy("Check win_username and win_password, and that the account is enabled and not locked out.").Retry())
	}
	seen := err.Error()
	network, isNetwork := errors.AsType[net.Error](err)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errStalled):
		seen = fmt.Sprintf("%v for %v", errStalled, c.stallTimeout)
	case cause != nil:
		return fmt.Errorf("SMB at %s: %w", c.address, cause)
	case errors.Is(err, syscall.ECONNREFUSED):
		seen = "the connection was refused"
	case isNetwork && network.Timeout():
		seen = "the connection timed out (dropped: a firewall?)"
	}
	return machine.Fail(machine.GuestUnreachable, "writing %s over SMB at %s: %s", path, c.address, seen).
		WithRemedy("Check smb_port and the guest's firewall, and that win_username may write to the administrative share; or set use_smb: False.").Retry()
}

func refusesLogon(status uint32) bool {
	switch status {
	case 0xC0000064, // no such user
		0xC000006A, // wrong password
		0xC000006D, // logon failure
		0xC000006E, // account restriction
		0xC000006F, // outside logon hours
		0xC0000070, // not from this workstation
		0xC0000071, // password expired
		0xC0000072, // account disabled
		0xC000015B, // logon type not granted
		0xC0000193, // account expired
		0xC0000224, // password must change
		0xC0000234: // locked out
		return true
	}
	return false
}
