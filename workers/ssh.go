package workers

import (
	"cmp"
	"context"
	"os"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/transport/ssh"
	"example.com/muster/machine"
)

// sshTransport reaches a guest by SSH, through a gateway if the profile names one.
type sshTransport struct{}

func (t sshTransport) probe(ctx context.Context, target guestTarget) error {
	config, err := t.configWithoutLogin(ctx, target)
	if err != nil {
		return err
	}
	return ssh.Probe(ctx, config)
}

func (t sshTransport) open(ctx context.Context, target guestTarget, account guest.Account) (connection, error) {
	config, err := t.configWithoutLogin(ctx, target)
	if err != nil {
		return connection{}, err
	}
	settings := target.spec.Guest.Access().SSH
	config.Username = account.Username
	config.Password = account.Password
	config.KeyFile = settings.KeyFile
	config.Sudo = settings.Sudo
	if config.SudoPassword, err = target.optionalSecret(ctx, settings.SudoPassword); err != nil {
		return connection{}, err
	}
	if target.route.KeysFromTools {
		if err := expectKeysFromTools(ctx, target, &config); err != nil {
			return connection{}, err
		}
	}
	client, err := ssh.New(config)
	if err != nil {
		return connection{}, err
	}
	return connection{runner: client, hostKey: client.HostKey}, nil
}

// expectKeysFromTools has config accept only the host keys that VMware Tools finds in
// the guest. It leaves config as it is if Tools cannot read them.
func expectKeysFromTools(ctx context.Context, target guestTarget, config *ssh.Config) error {
	vCenter, err := toolsTransport{}.vCenter(target)
	if err != nil {
		return err
	}
	password := cmp.Or(config.Password, config.SudoPassword)
	keys, err := target.worker.hostKeys.Read(ctx, vCenter, target.vm, config.Username, password)
	if len(keys) > 0 {
		config.HostKey = ""
		config.ReportedKeys = keys
	}
	return err
}

// configWithoutLogin has all that is needed to reach the guest's sshd, including the
// gateway's login, but no credentials for the guest.
func (sshTransport) configWithoutLogin(ctx context.Context, target guestTarget) (config ssh.Config, err error) {
	settings := target.spec.Guest.Access().SSH
	if settings == nil {
		return config, target.noSettings()
	}
	config = ssh.Config{
		Endpoint:       ssh.Endpoint{Host: target.route.Address, Port: settings.Port},
		HostKey:        target.route.HostKey,
		ReportedKeys:   target.route.ReportedKeys,
		KnownHostsFile: settings.KnownHostsFile,
		GatewayPins:    &target.worker.gateways,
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
		config.Gateway.Password, err = target.optionalSecret(ctx, gateway.Login.Password)
	}
	return config, err
}

// optionalSecret returns "" for a zero ref.
func (t guestTarget) optionalSecret(ctx context.Context, ref machine.SecretRef) (string, error) {
	if ref.IsZero() {
		return "", nil
	}
	return t.worker.files.GuestSecret(ctx, t.spec, ref)
}
