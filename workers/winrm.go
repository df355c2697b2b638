package workers

import (
	"context"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/transport/smb"
	"example.com/muster/internal/transport/winrm"
)

// winRMTransport reaches a guest by WinRM, and uploads by SMB where the profile permits.
type winRMTransport struct{}

func (winRMTransport) probe(ctx context.Context, target guestTarget) error {
	return winrm.Probe(ctx, target.route.Address, target.spec.Guest.Windows.WinRM)
}

func (winRMTransport) open(_ context.Context, target guestTarget, account guest.Account) (connection, error) {
	settings := target.spec.Guest.Windows
	address := target.route.Address
	runner, err := winrm.New(address, settings.WinRM, account.Username, account.Password)
	if err != nil {
		return connection{}, err
	}
	c := connection{runner: runner}
	if settings.SMBPort != 0 {
		c.files = smb.New(address, settings.SMBPort, account.Username, account.Password)
	}
	return c, nil
}
