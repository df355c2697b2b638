package workers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/machine"
)

// A run keeps the endpoints that it began with, and reads each credential anew. So a
// credential is given out only while the files still pair it with that endpoint.

// pairing is the digest of an endpoint with a credential that was found to be its own.
type pairing [sha256.Size]byte

// resolveFor returns the secret at ref if check finds that it still belongs to endpoint.
// The secret is read before the check, so that the check sees any edit made in between.
func (f *configFolder) resolveFor(ctx context.Context, ref machine.SecretRef, endpoint any, check func() error) (string, error) {
	secret, err := f.secrets.Resolve(ctx, ref)
	if err != nil {
		return "", err
	}
	text, err := json.Marshal([]any{endpoint, secret})
	if err != nil {
		return "", err
	}
	pair := pairing(sha256.Sum256(text))
	if _, known := f.paired.get(pair); known {
		return secret, nil
	}
	if err := check(); err != nil {
		return "", err
	}
	f.paired.put(pair, struct{}{})
	return secret, nil
}

// serverSecrets is what the client of one hypervisor or master resolves secrets with.
type serverSecrets struct {
	files *configFolder
	// what names the server for a person.
	what     string
	endpoint any
	// credentials are the server's own. Any other secret is on its way to a VM.
	credentials  []machine.SecretRef
	isConfigured func(*cloudconfig.Config) bool
}

func (f *configFolder) hypervisorSecrets(server machine.Server) serverSecrets {
	return serverSecrets{
		files:        f,
		what:         server.Product + " at " + server.URL,
		endpoint:     server,
		credentials:  server.Credentials(),
		isConfigured: func(config *cloudconfig.Config) bool { return config.HasServer(server) },
	}
}

func (f *configFolder) masterSecrets(master machine.Master) serverSecrets {
	return serverSecrets{
		files: f, what: "salt-api at " + master.URL, endpoint: master,
		credentials:  []machine.SecretRef{master.Login.Password},
		isConfigured: func(config *cloudconfig.Config) bool { return config.HasMaster(master) },
	}
}

// Resolve returns the secret at ref.
func (s serverSecrets) Resolve(ctx context.Context, ref machine.SecretRef) (string, error) {
	if !slices.ContainsFunc(s.credentials, func(own machine.SecretRef) bool { return sameRef(own, ref) }) {
		return s.files.secrets.Resolve(ctx, ref)
	}
	return s.files.resolveFor(ctx, ref, s.endpoint, func() error {
		config, err := cloudconfig.LoadEndpoints(ref.Dir)
		if err != nil {
			return machine.Fail(machine.SecretMissing, "%s cannot be checked against %s: %v", ref, s.what, err).WithRemedy("Correct that file.")
		}
		return s.files.withLookups(config, func(config *cloudconfig.Config) error {
			if s.isConfigured(config) {
				return nil
			}
			return machine.Fail(machine.PlanChanged, "this run began with %s, but the files now give %s to another address, account or "+
				"certificate check; it was not sent", s.what, ref).WithRemedy("Run the same command again, to go on with the present settings.")
		})
	})
}

func sameRef(a, b machine.SecretRef) bool { return !a.IsZero() && a.String() == b.String() }

// remoteAccount is an account at a server that a profile names.
type remoteAccount struct {
	// what describes the account for a person, and is also what two accounts are compared
	// by.
	what     string
	password machine.SecretRef
}

// remoteAccountsOf lists spec's accounts at gateways and domains. The guest's own login
// is not among them, as the hypervisor confirms which machine the guest is.
func remoteAccountsOf(spec machine.Spec) []remoteAccount {
	var accounts []remoteAccount
	if ssh := spec.Guest.Access().SSH; ssh != nil && ssh.Gateway != nil {
		gateway := ssh.Gateway
		what := fmt.Sprintf("%s at the SSH gateway %s:%d", gateway.Login.Username, gateway.Host, gateway.Port)
		if gateway.HostKey != "" {
			what += ", with the host key " + gateway.HostKey
		}
		if file := ssh.KnownHostsFile; file != "" {
			what += ", checked against " + file
		}
		accounts = append(accounts, remoteAccount{what, gateway.Login.Password})
	}
	if join := spec.Guest.Join; join != nil {
		accounts = append(accounts, remoteAccount{join.Account.Username + " in the domain " + join.Domain, join.Account.Password})
		if after := join.LoginAfter; after != nil {
			accounts = append(accounts, remoteAccount{after.Username + " in the domain " + join.Domain, after.Password})
		}
	}
	return accounts
}

// GuestSecret returns the secret at ref, which is one of spec's.
func (f *configFolder) GuestSecret(ctx context.Context, spec machine.Spec, ref machine.SecretRef) (string, error) {
	accounts := remoteAccountsOf(spec)
	i := slices.IndexFunc(accounts, func(p remoteAccount) bool { return sameRef(p.password, ref) })
	if i < 0 {
		return f.secrets.Resolve(ctx, ref)
	}
	began := accounts[i].what
	return f.resolveFor(ctx, ref, began, func() error {
		now, err := f.reread(ctx, spec.Source)
		if slices.ContainsFunc(remoteAccountsOf(now), func(p remoteAccount) bool { return p.what == began && sameRef(p.password, ref) }) {
			return nil
		}
		if err != nil {
			return err
		}
		return settingsChanged(spec, "this run began with %s, but the files no longer give %s to that; it was not sent", began, ref)
	})
}
