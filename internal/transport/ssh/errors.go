package ssh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	gossh "golang.org/x/crypto/ssh"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// Exit codes of a sudo that did not start the command.
const (
	exitRefused  = 1
	exitNotFound = 127
)

var (
	errNoGreeting  = errors.New("the port is open, but no SSH server greets")
	errNoLogonsYet = errors.New("it takes no logons while it starts or stops")
)

func (h hop) String() string {
	if h.gateway {
		return "the SSH gateway " + h.address()
	}
	return "SSH at " + h.address()
}

// isRefusal reports whether err is a refused logon. It matches the text, as the library
// has no type for that.
func isRefusal(err error) bool {
	text := strings.ToLower(err.Error())
	return errors.Is(err, transport.ErrLogonRefused) || strings.Contains(text, "unable to authenticate") ||
		strings.Contains(text, "too many authentication failures")
}

// classify turns every error of this package into a final failure or a retryable outage.
func (h hop) classify(ctx context.Context, err error) error {
	transport.SyncDeadline(ctx)
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", h, context.Cause(ctx))
	}
	if failure, ok := errors.AsType[*machine.Failure](err); ok {
		if errors.Is(err, transport.ErrHostKey) {
			return wrongKey(failure)
		}
		return failure
	}
	channel, _ := errors.AsType[*gossh.OpenChannelError](err)
	switch {
	case transport.Is[transport.CallerError](err):
		return err
	case errors.Is(err, transport.ErrLogonRefused) && h.gateway:
		// Final at once, so that a fleet does not lock the account out.
		return machine.Fail(machine.GuestLoginFailed, "%s refused the logon of %s", h, h.Username).
			WithRemedy("Check ssh_gateway_user, and ssh_gateway_key or ssh_gateway_password.")
	case errors.Is(err, transport.ErrLogonRefused):
		return fmt.Errorf("%w of %s at %s", err, h.Username, h.address())
	case transport.Is[*gossh.AlgorithmNegotiationError](err):
		return machine.Fail(machine.GuestUnreachable, "%s offers no algorithm that Muster accepts: %v", h, err).
			WithRemedy("Give that server a current OpenSSH, with an Ed25519, ECDSA or RSA SHA-2 host key.")
	case channel != nil && channel.Reason == gossh.Prohibited:
		return machine.Fail(machine.GuestUnreachable, "the way to %s is not allowed: %s", h, channel.Message).
			WithRemedy("Check AllowTcpForwarding and PermitOpen on the gateway, and MaxSessions in the guest.")
	}
	seen := err.Error()
	if errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || transport.Is[*gossh.ExitMissingError](err) {
		seen = "the connection was lost or stayed silent"
	}
	failure := machine.Fail(machine.GuestUnreachable, "%s: %s", h, seen)
	if h.gateway {
		return fmt.Errorf("%w: %w", transport.ErrGateway, failure.WithRemedy("Check ssh_gateway and ssh_gateway_port.").Retry())
	}
	return failure.WithRemedy("Check that the guest is up, that its SSH server listens on ssh_port, and that its firewall lets this host in.").Retry()
}

// sudoRefusal explains a command that sudo never started. It returns nil where
// sudo had no part in that, as in a shutdown.
func sudoRefusal(config Config, prompts int, output transport.Output) error {
	said := strings.ReplaceAll(string(output.Stderr), sudoPrompt, " ")
	if config.SudoPassword != "" {
		said = strings.ReplaceAll(said, config.SudoPassword, "[hidden]")
	}
	said = strings.Join(strings.Fields(said), " ")
	remedy := "Let %s run any command as root in the template's sudoers, or log on as root."
	switch {
	case prompts > 1 || strings.Contains(said, "incorrect password"):
		said = "the password is wrong"
		remedy = "Set sudo_password to the password of %s."
	case output.ExitCode == exitNotFound:
		remedy = "Install sudo in the template, or log on as root instead of %s."
	case output.ExitCode != exitRefused:
		return nil
	case strings.Contains(said, "password is required"), strings.Contains(said, "authentication is required"):
		remedy = "Set sudo_password, or give %s NOPASSWD in the template's sudoers."
	case strings.Contains(said, "must have a tty"):
		remedy = "Add `Defaults:%s !requiretty` to the template's sudoers."
	}
	return machine.Fail(machine.GuestLoginFailed, "sudo at %s does not let %s become root: %.300s", config.Host, config.Username, said).
		WithRemedy(remedy, config.Username)
}
