package wineguest

import (
	"strings"

	"example.com/muster/internal/lab/sim"
)

const (
	errorLogonFailure  = 1326
	errorNoSuchAccount = 1332
	errorNoSuchDomain  = 1355
	errorAlreadyJoined = 2691
)

// Password knows the local administrator and, once the guest has joined one,
// the accounts of that domain.
func (g *Guest) Password(domain, user string) (string, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if domain != "" {
		user = domain + `\` + user
	}
	domain, user = sim.SplitAccount(user)
	if g.isLocal(domain) {
		disabled := g.config.JoinDisablesLogin && g.settings.domain != ""
		return g.settings.password, strings.EqualFold(user, g.config.Username) && !disabled
	}
	d := g.config.Domains.Find(domain)
	if d == nil || d.Name != g.settings.domain {
		return "", false
	}
	return d.Password(user)
}

func (g *Guest) isLocal(domain string) bool {
	return domain == "" || domain == "." || strings.EqualFold(domain, netBIOS(g.settings.hostname))
}

type credentials struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

type joinRequest struct {
	credentials
	Domain string `json:"domain"`
	OU     string `json:"ou"`
}

func (b *boot) joinDomain(request joinRequest) outcome {
	g := b.guest
	target := g.config.Domains.Find(request.Domain)
	if target == nil {
		return outcome{errorNoSuchDomain}
	}
	domain, user := sim.SplitAccount(request.Username)
	home := target
	if domain != "" {
		home = g.config.Domains.Find(domain)
	}
	if home == nil {
		return outcome{errorLogonFailure}
	}
	if password, ok := home.Password(user); !ok || password != request.Password {
		return outcome{errorLogonFailure}
	}
	if g.settings.domain != "" || g.settings.pendingDomain != "" {
		return outcome{errorAlreadyJoined}
	}
	if request.OU != "" && !target.HasOU(request.OU) {
		return outcome{errorFileNotFound}
	}
	g.settings.pendingDomain = target.Name
	return outcome{}
}

// checkAccount lets a member use the accounts of every domain, as they trust each other.
func (b *boot) checkAccount(request credentials) outcome {
	g := b.guest
	domain, user := sim.SplitAccount(request.Username)
	var password string
	var ok bool
	if g.isLocal(domain) {
		password = g.settings.password
		ok = strings.EqualFold(user, g.config.Username)
	} else if d := g.config.Domains.Find(domain); d != nil && g.settings.domain != "" {
		password, ok = d.Password(user)
		ok = ok || d.HasGMSA(user)
	}
	switch {
	case !ok:
		return outcome{errorNoSuchAccount}
	case password != request.Password:
		return outcome{errorLogonFailure}
	}
	return outcome{}
}
