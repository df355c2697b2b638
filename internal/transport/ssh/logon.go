package ssh

import (
	"context"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"

	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.com/muster/internal/hostkey"
	"example.com/muster/internal/redact"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// hop is one server on the way: the gateway or the guest.
type hop struct {
	Endpoint
	gateway                             bool
	agentSocket, knownHostsFile, pinned string
	reported                            []string
	// pins is set for a gateway that no file vouches for.
	pins *Pins
}

func (c Config) guest() hop {
	return hop{Endpoint: c.Endpoint, agentSocket: c.AgentSocket, knownHostsFile: c.KnownHostsFile, pinned: c.HostKey, reported: c.ReportedKeys}
}

func (c Config) hops() []hop {
	if c.Gateway == nil {
		return []hop{c.guest()}
	}
	gateway := hop{Endpoint: *c.Gateway, gateway: true, agentSocket: c.AgentSocket, knownHostsFile: c.KnownHostsFile, pinned: c.GatewayKey}
	if c.KnownHostsFile == "" && c.GatewayKey == "" {
		gateway.pins = c.GatewayPins
	}
	return []hop{gateway, c.guest()}
}

func (h hop) address() string { return net.JoinHostPort(h.Host, strconv.Itoa(h.Port)) }

func (h hop) check() error {
	user := "ssh_username"
	key := "key_filename"
	password := "password"
	if h.gateway {
		user = "ssh_gateway_user"
		key = "ssh_gateway_key"
		password = "ssh_gateway_password"
	}
	if h.Username == "" || (h.Password == "" && h.KeyFile == "" && h.agentSocket == "") {
		return machine.Fail(machine.BadInput, "there is no login for %s: it needs a user name, and a key file, an agent or a password", h).
			WithRemedy("Set %s, and %s or %s. With ssh_agent, the worker needs SSH_AUTH_SOCK.", user, key, password)
	}
	if _, err := h.fileKeys(); err != nil {
		return err
	}
	_, err := h.hostPolicy()
	return err
}

func (h hop) fileKeys() ([]gossh.Signer, error) {
	if h.KeyFile == "" {
		return nil, nil
	}
	content, err := os.ReadFile(h.KeyFile)
	if err != nil {
		return nil, machine.Fail(machine.BadInput, "the SSH key file cannot be read: %v", redact.PathError(err)).
			WithRemedy("Put the private key at that path on every worker, or correct the path in the profile.")
	}
	signer, err := gossh.ParsePrivateKey(content)
	switch {
	case transport.Is[*gossh.PassphraseMissingError](err) && h.agentSocket != "":
		return nil, nil // the agent is where such a key is unlocked
	case transport.Is[*gossh.PassphraseMissingError](err):
		return nil, machine.Fail(machine.BadInput, "the SSH key %s has a passphrase", h.KeyFile).
			WithRemedy("Add it to an agent with ssh-add and set ssh_agent: True, or use a key without one.")
	case err != nil:
		return nil, machine.Fail(machine.BadInput, "%s is not an SSH private key: %v", h.KeyFile, err).
			WithRemedy("Name the private half of the key, not its .pub file.")
	}
	return []gossh.Signer{signer}, nil
}

// agentKeys returns keys that can sign until ctx ends.
func (h hop) agentKeys(ctx context.Context) ([]gossh.Signer, error) {
	if h.agentSocket == "" {
		return nil, nil
	}
	var signers []gossh.Signer
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", h.agentSocket)
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
		signers, err = agent.NewClient(conn).Signers()
	}
	if err != nil {
		return nil, machine.Fail(machine.GuestLoginFailed, "the SSH agent does not answer: %v", err).
			WithRemedy("Give the worker the SSH_AUTH_SOCK of a running agent, or remove ssh_agent from the profile.")
	}
	return signers, nil
}

// logOn makes one attempt, and returns the server's host key with the client.
func (h hop) logOn(ctx context.Context, conn net.Conn) (*gossh.Client, string, error) {
	policy, policyErr := h.hostPolicy()
	fileKeys, fileErr := h.fileKeys()
	agentKeys, agentErr := h.agentKeys(ctx)
	if err := errors.Join(policyErr, fileErr, agentErr); err != nil {
		return nil, "", err
	}
	var hostKey string
	booting := false
	config := &gossh.ClientConfig{
		User:              h.Username,
		Auth:              h.methods(append(fileKeys, agentKeys...)),
		HostKeyAlgorithms: policy.algorithms(),
		// This runs again at each new key exchange, on another goroutine.
		HostKeyCallback: func(_ string, _ net.Addr, key gossh.PublicKey) error {
			if hostKey == "" {
				hostKey = hostkey.Describe(key)
			}
			return policy.verify(key)
		},
		BannerCallback: func(message string) error {
			booting = booting || strings.Contains(message, "System is booting up") || strings.Contains(message, "System is going down")
			return nil
		},
	}
	connection, channels, requests, err := gossh.NewClientConn(conn, h.address(), config)
	switch {
	case err == nil:
		return gossh.NewClient(connection, channels, requests), hostKey, nil
	case booting:
		return nil, "", errNoLogonsYet
	case isRefusal(err):
		return nil, "", transport.ErrLogonRefused
	}
	return nil, "", err
}

// methods sends the password at most once, as each try counts towards a lockout.
func (h hop) methods(keys []gossh.Signer) []gossh.AuthMethod {
	var methods []gossh.AuthMethod
	if len(keys) > 0 {
		methods = append(methods, gossh.PublicKeys(keys...))
	}
	if h.Password == "" {
		return methods
	}
	sent := false
	password := func() (string, error) {
		if sent {
			return "", transport.ErrLogonRefused
		}
		sent = true
		return h.Password, nil
	}
	prompt := func(_, _ string, questions []string, echoes []bool) ([]string, error) {
		if len(questions) == 0 {
			return nil, nil
		}
		if len(questions) > 1 || echoes[0] {
			return nil, transport.ErrLogonRefused // it wants more than a password
		}
		answer, err := password()
		return []string{answer}, err
	}
	return append(methods, gossh.PasswordCallback(password), gossh.KeyboardInteractive(prompt))
}
