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
	settings := target.spec.Guest.Access().WinRM
	if settings == nil {
		return target.noSettings()
	}
	return winrm.Probe(ctx, target.route.Address, *settings)
}

func (winRMTransport) open(_ context.Context, target guestTarget, account guest.Account) (connection, error) {
	access := target.spec.Guest.Access()
	if access.WinRM == nil {
		return connection{}, target.noSettings()
	}
	address := target.route.Address
	runner, err := winrm.New(address, *access.WinRM, account.Username, account.Password)
	if err != nil {
		return connection{}, err
	}
	c := connection{runner: runner}
	if access.UploadPort != 0 {
		c.files = smb.New(address, access.UploadPort, account.Username, account.Password)
	}
	return c, nil
}
