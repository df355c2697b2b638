package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"example.com/muster/internal/netpath"
	"example.com/muster/internal/tlsconfig"
	"example.com/muster/machine"
)

// Driver is what doctor needs to know about one kind of hypervisor.
type Driver struct {
	// NewClient returns a client for the provider's server. It makes no connection.
	NewClient func(provider machine.Spec, secrets Resolver) (Hypervisor, error)
	// Peer is the value of the Helm chart that lets workers reach such a server.
	Peer netpath.Peer
	// TrustRemedy says how to make workers trust the server's certificate.
	TrustRemedy string
}

// Resolver gives a client its password or token.
type Resolver interface {
	Resolve(context.Context, machine.SecretRef) (string, error)
}

// Hypervisor is the part of a hypervisor's client that doctor uses.
type Hypervisor interface {
	LogIn(ctx context.Context) (product string, err error)
	// Check verifies the template, the placement and the privileges.
	Check(ctx context.Context, spec machine.Spec) (warnings []string, err error)
	Close()
}

// session is a client of the examination's own, as a worker's may be living on a
// login whose password has since changed.
type session struct {
	Hypervisor
	// unusable is why there is no client.
	unusable error
	turns    turns
}

// endpoint is what doctor checks of a hypervisor's server.
type endpoint struct {
	url      string
	username string
	secret   machine.SecretRef
	tls      machine.TLS
	target   netpath.Target
}

func endpointOf(server machine.Server, driver Driver) endpoint {
	at := endpoint{url: server.URL, username: server.Login.Username, secret: server.Login.Password, tls: server.TLS}
	if !server.Token.IsZero() {
		at.secret = server.Token
	}
	// The login compares a thumbprint, before it sends the password.
	at.tls.Insecure = at.tls.Insecure || server.Thumbprint != ""
	at.target = netpath.Target{What: server.Product, Setting: "`url` and `port` in the provider", Peer: driver.Peer, Trust: driver.TrustRemedy}
	return at
}

// aim returns target as it is for a server at url.
func aim(target netpath.Target, url string, settings machine.TLS) (netpath.Target, error) {
	secure, err := tlsconfig.Client(settings)
	if err != nil {
		return target, err
	}
	if target, err = target.At(url, secure); err != nil {
		return target, machine.Fail(machine.BadInput, "%v", err).WithRemedy("Correct %s.", target.Setting)
	}
	return target, nil
}

func schemeOf(url string) string {
	scheme, _, _ := strings.Cut(url, ":")
	return scheme
}

func (e *exam) session(provider machine.Spec, driver Driver) *session {
	settings, _ := json.Marshal(provider.DriverSettings().Server()) // a Server is plain data
	s := e.hypervisors[string(settings)]
	if s != nil {
		return s
	}
	s = &session{turns: newTurns()}
	s.Hypervisor, s.unusable = driver.NewClient(provider, e.secrets)
	if s.unusable == nil {
		e.onClose(s.Close)
	}
	e.hypervisors[string(settings)] = s
	return s
}

func (e *exam) checkProvider(provider machine.Spec, profiles []profile) {
	subject := "provider " + provider.Provider
	driver, known := e.Drivers[provider.Driver]
	if !known {
		e.note(subject, machine.ConfigurationFault.Failed("this worker has no driver "+provider.Driver, "Run the same release of Muster on every worker."))
		return
	}
	at := endpointOf(provider.DriverSettings().Server(), driver)
	s := e.session(provider, driver)
	if e.hasFinding(subject + " path") {
		subject += ":" + provider.Driver // one alias may have both drivers
	}
	target, err := aim(at.target, at.url, at.tls)
	path := e.path(subject, target.Proxied(schemeOf(at.url)), cmp.Or(s.unusable, err))

	silent := machine.SilentFault.Failed(target.String()+" takes connections, but did not answer the login in time", "Check that its services are up.")
	login := e.ask(subject+" login", []*finding{path, e.secrets.finding(at.secret)}, silent, func() machine.Check {
		return e.logIn(at.url, at.username, at.secret, func() machine.Check {
			product, err := s.LogIn(e.ctx)
			if err != nil {
				return failed(err)
			}
			return machine.Passed("%s is logged in to %s", at.username, product)
		})
	})

	var remaining []func() trial
	trials := &tally[trial]{exam: e}
	for _, p := range profiles {
		if p.isOn(provider) && p.problems == nil {
			remaining = append(remaining, trials.add(func() trial { return s.try(e.ctx, p.spec) }))
		}
	}
	privileges := subject + " privileges"
	e.after(privileges, []*finding{login}, func() machine.Check { return trials.judge(judgePrivileges) })
	for _, p := range profiles {
		switch name := "profile " + p.spec.Profile; {
		case !p.isOn(provider):
		case p.cause != "":
			e.note(name, machine.SkippedBecauseOf(p.cause))
		case p.problems != nil:
			e.note(name, warned(machine.Unchecked("it cannot be used as it stands, which is right only if a map or another profile completes it"),
				[]string{p.problems.Error()}))
		default:
			own := remaining[0]
			remaining = remaining[1:]
			e.ask(name, []*finding{login}, outOfTime(), func() machine.Check { return own().verdict(privileges) })
		}
	}
}

// logIn has the password read before the account's turn is taken.
func (e *exam) logIn(server, username string, secret machine.SecretRef, try func() machine.Check) machine.Check {
	password, err := e.secrets.Resolve(e.ctx, secret)
	if err != nil {
		return failed(err)
	}
	return e.accounts.try(server, username, password, try)
}

// trial is what a hypervisor says of one profile.
type trial struct {
	warnings []string
	err      error
}

func (s *session) try(ctx context.Context, spec machine.Spec) trial {
	defer s.turns.take()()
	warnings, err := s.Check(ctx, spec)
	return trial{warnings, err}
}

func (t trial) denied() bool { return machine.CodeOf(t.err) == machine.PermissionDenied }

func (t trial) verdict(privilegesCheck string) machine.Check {
	switch {
	case t.denied():
		return machine.SkippedBecauseOf(privilegesCheck)
	case t.err != nil:
		return failed(t.err)
	}
	return warned(machine.Passed("its template can be cloned to where it says"), t.warnings)
}

// judgePrivileges goes by the profiles, as they decide which privileges are needed.
func judgePrivileges(trials []trial) machine.Check {
	var (
		lacking, remedies []string
		passed            int
	)
	for _, t := range trials {
		switch {
		case t.denied():
			failure := machine.FailureIn(t.err)
			lacking = appendNew(lacking, failure.Message)
			remedies = appendNew(remedies, failure.Remedy)
		case t.err == nil:
			passed++
		}
	}
	switch {
	case len(lacking) > 0:
		return machine.PermissionFault.Failed(strings.Join(lacking, "\n"), strings.Join(remedies, " "))
	case passed == 0:
		return machine.Unchecked("no usable profile says which are needed")
	}
	return machine.Passed("enough to build from %s", count(passed, "profile"))
}
