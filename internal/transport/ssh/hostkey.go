package ssh

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"example.com/muster/internal/hostkey"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// Pins holds the first host key that each address showed. Its zero value is ready.
type Pins struct{ keys sync.Map }

// pin returns the key that the address is held to, which is seen if it had none.
func (p *Pins) pin(address, seen string) string {
	if p == nil {
		return seen
	}
	first, _ := p.keys.LoadOrStore(address, seen)
	return first.(string)
}

// hostPolicy judges one server's host key by the pin and by known_hosts_file.
type hostPolicy struct {
	hop
	// known is nil without a file.
	known gossh.HostKeyCallback
	// authorities is set if the file names any that sign host keys.
	authorities bool
}

func (h hop) hostPolicy() (hostPolicy, error) {
	policy := hostPolicy{hop: h}
	if h.knownHostsFile == "" {
		return policy, nil
	}
	content, err := os.ReadFile(h.knownHostsFile)
	if err == nil {
		policy.authorities = bytes.Contains(content, []byte("@cert-authority"))
		policy.known, err = knownhosts.New(h.knownHostsFile)
	}
	if err != nil {
		return policy, machine.Fail(machine.BadInput, "known_hosts_file cannot be used: %v", err).
			WithRemedy("Put a valid file at that path on every worker, or remove known_hosts_file.")
	}
	return policy, nil
}

func (p hostPolicy) lookUp(key gossh.PublicKey) error {
	if p.known == nil {
		return nil
	}
	// The name is what counts. Behind a gateway there is no peer address.
	return p.known(p.address(), &net.TCPAddr{}, key)
}

func (p hostPolicy) verify(key gossh.PublicKey) error {
	seen := hostkey.Describe(key)
	if first := p.pins.pin(p.address(), seen); seen != first {
		return machine.Fail(machine.GuestLoginFailed, "%s has the host key %s, but had %s before; it was sent no credentials", p.hop, seen, first).
			WithRemedy("Find out why its key has changed. If that is in order, restart the worker, or list its keys in known_hosts_file.")
	}
	if p.gateway && p.pinned != "" && seen != p.pinned {
		return machine.Fail(machine.GuestLoginFailed, "%s has the host key %s, but ssh_gateway_host_key is %s; it was sent no credentials", p.hop, seen, p.pinned).
			WithRemedy("Find out why its key differs. If that is in order, correct ssh_gateway_host_key.")
	}
	if p.pinned != "" && seen != p.pinned {
		return wrongKey(machine.Fail(machine.WrongGuest, "%s has the host key %s, but this VM had %s; it was sent no credentials", p.hop, seen, p.pinned).
			WithRemedy("Check that no other machine has this address. If the guest's host keys were replaced on purpose, list the new ones in known_hosts_file."))
	}
	if len(p.reported) > 0 && !slices.Contains(p.reported, seen) {
		return wrongKey(machine.Fail(machine.WrongGuest, "%s has the host key %s, which is none of those that the hypervisor finds in the VM; it was sent no credentials", p.hop, seen).
			WithRemedy("Check that no other machine has this address. If the guest's sshd keeps its keys outside /etc/ssh, list them in known_hosts_file."))
	}
	err := p.lookUp(key)
	if err != nil {
		err = p.lookUp(hostkey.Plain(key))
	}
	if err == nil {
		return nil
	}
	if unlisted, ok := errors.AsType[*knownhosts.KeyError](err); ok && len(unlisted.Want) == 0 {
		return machine.Fail(machine.GuestLoginFailed, "%s, with the host key %s, is not listed in %s; it was sent no credentials", p.hop, seen, p.knownHostsFile).
			WithRemedy("Add %s to that file. For clones, use a host pattern with a @cert-authority line, or with the template's key if they keep it. "+
				"Or remove known_hosts_file, to take keys on first use.", knownhosts.Normalize(p.address()))
	}
	return machine.Fail(machine.GuestLoginFailed, "%s has the host key %s, which %s does not allow for it; it was sent no credentials", p.hop, seen, p.knownHostsFile).
		WithRemedy("If that entry is for an earlier machine at this address, remove it with `ssh-keygen -f %s -R '%s'`.", p.knownHostsFile, knownhosts.Normalize(p.address()))
}

// algorithms returns the host key algorithms, with those of the server's known keys first.
// Otherwise it might show a key of another kind, and fail the check.
func (p hostPolicy) algorithms() []string {
	var kinds []string
	if kind, _, pinned := strings.Cut(p.pinned, " "); pinned {
		kinds = append(kinds, kind)
	} else if len(p.reported) > 0 {
		for _, key := range p.reported {
			kind, _, _ := strings.Cut(key, " ")
			kinds = append(kinds, kind)
		}
	} else {
		nobody, _ := gossh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize)) // the size is right
		if listed, ok := errors.AsType[*knownhosts.KeyError](p.lookUp(nobody)); ok {
			for _, known := range listed.Want {
				kinds = append(kinds, known.Key.Type())
			}
		}
	}
	var certificates, wanted, others []string
	for _, algorithm := range gossh.SupportedAlgorithms().HostKeys {
		switch {
		case strings.Contains(algorithm, "-cert-"):
			if p.authorities {
				certificates = append(certificates, algorithm)
			}
		case slices.Contains(kinds, algorithm), strings.HasPrefix(algorithm, "rsa-") && slices.Contains(kinds, gossh.KeyAlgoRSA):
			wanted = append(wanted, algorithm)
		default:
			others = append(others, algorithm)
		}
	}
	return slices.Concat(certificates, wanted, others)
}

func wrongKey(failure *machine.Failure) error {
	return fmt.Errorf("%w: %w", transport.ErrHostKey, failure)
}
