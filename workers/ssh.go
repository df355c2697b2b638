package workers

import (
	"context"
	"os"

	"example.com/muster/activities"
	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/linux"
	"example.com/muster/internal/transport/ssh"
	"example.com/muster/machine"
)

type linuxConnection struct {
	guest.Operations
	*ssh.Client
}

func (a *adapters) probeSSH(ctx context.Context, spec machine.Spec, route activities.Route) error {
	config, err := a.wayTo(ctx, spec, route)
	if err != nil {
		return err
	}
	return ssh.Probe(ctx, config)
}

func (a *adapters) openSSH(ctx context.Context, spec machine.Spec, vm machine.VM, route activities.Route, account guest.Account) (activities.GuestConnection, error) {
	settings := spec.Guest.Linux.SSH
	config, err := a.wayTo(ctx, spec, route)
	if err != nil {
		return nil, err
	}
	config.Username = account.Username
	config.Password = account.Password
	config.KeyFile = settings.KeyFile
	config.Sudo = settings.Sudo
	if config.SudoPassword, err = a.optionalSecret(ctx, spec, settings.SudoPassword); err != nil {
		return nil, err
	}
	client, err := ssh.New(config)
	if err != nil {
		return nil, err
	}
	return linuxConnection{linux.New(client, vm.Identity), client}, nil
}

// wayTo has all that leads up to the guest's sshd, and no login for that.
func (a *adapters) wayTo(ctx context.Context, spec machine.Spec, route activities.Route) (config ssh.Config, err error) {
	settings := spec.Guest.Linux.SSH
	config = ssh.Config{
		Endpoint: ssh.Endpoint{Host: route.Address, Port: settings.Port},
		HostKey:  route.HostKey, ReportedKeys: route.ReportedKeys,
		KnownHostsFile: settings.KnownHostsFile, GatewayPins: &a.gateways,
	}
	if settings.Agent {
		config.AgentSocket = os.Getenv("SSH_AUTH_SOCK")
		if config.AgentSocket == "" && settings.KeyFile == "" && settings.Password.IsZero() {
			return config, machine.Fail(machine.GuestLoginFailed, "ssh_agent is the only login, and this worker has no SSH_AUTH_SOCK").
				WithRemedy("Start an agent and add the key to it, and with sudo keep the variable: `sudo --preserve-env=SSH_AUTH_SOCK`. Or set key_filename.")
		}
	}
	if gateway := settings.Gateway; gateway != nil {
		config.Gateway = &ssh.Endpoint{Host: gateway.Host, Port: gateway.Port, Username: gateway.Login.Username, KeyFile: gateway.KeyFile}
		config.GatewayKey = gateway.HostKey
		config.Gateway.Password, err = a.optionalSecret(ctx, spec, gateway.Login.Password)
	}
	return config, err
}

func (a *adapters) optionalSecret(ctx context.Context, spec machine.Spec, ref machine.SecretRef) (string, error) {
	if ref.IsZero() {
		return "", nil
	}
	return a.files.GuestSecret(ctx, spec, ref)
}
