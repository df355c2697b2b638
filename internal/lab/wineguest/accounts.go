package wineguest

import (
	"slices"
	"strings"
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
	domain, user = splitAccount(user)
	if g.isLocal(domain) {
		disabled := g.config.JoinDisablesLogin && g.settings.domain != ""
		return g.settings.password, strings.EqualFold(user, g.config.Username) && !disabled
	}
	d := g.findDomain(domain)
	if d == nil || d.Name != g.settings.domain {
		return "", false
	}
	return d.password(user)
}

// splitAccount takes DOMAIN\user, user@domain or user.
func splitAccount(name string) (domain, user string) {
	if domain, user, ok := strings.Cut(name, `\`); ok {
		return domain, user
	}
	user, domain, _ = strings.Cut(name, "@")
	return domain, user
}

func (g *Guest) isLocal(domain string) bool {
	return domain == "" || domain == "." || strings.EqualFold(domain, netBIOS(g.settings.hostname))
}

func (g *Guest) findDomain(name string) *Domain {
	for i, d := range g.config.Domains {
		if short, _, _ := strings.Cut(d.Name, "."); strings.EqualFold(name, d.Name) || strings.EqualFold(name, short) {
			return &g.config.Domains[i]
		}
	}
	return nil
}

func (d *Domain) password(user string) (string, bool) {
	for name, password := range d.Accounts {
		if strings.EqualFold(name, user) {
			return password, true
		}
	}
	return "", false
}

func containsFold(list []string, want string) bool {
	return slices.ContainsFunc(list, func(member string) bool { return strings.EqualFold(member, want) })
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
	target := g.findDomain(request.Domain)
	if target == nil {
		return outcome{errorNoSuchDomain}
	}
	domain, user := splitAccount(request.Username)
	home := target
	if domain != "" {
		home = g.findDomain(domain)
	}
	if home == nil {
		return outcome{errorLogonFailure}
	}
	if password, ok := home.password(user); !ok || password != request.Password {
		return outcome{errorLogonFailure}
	}
	if g.settings.domain != "" || g.settings.pendingDomain != "" {
		return outcome{errorAlreadyJoined}
	}
	if request.OU != "" && !containsFold(target.OUs, request.OU) {
		return outcome{errorFileNotFound}
	}
	g.settings.pendingDomain = target.Name
	return outcome{}
}

// checkAccount lets a member use the accounts of every domain, as they trust each other.
func (b *boot) checkAccount(request credentials) outcome {
	g := b.guest
	domain, user := splitAccount(request.Username)
	var password string
	var ok bool
	if g.isLocal(domain) {
		password = g.settings.password
		ok = strings.EqualFold(user, g.config.Username)
	} else if d := g.findDomain(domain); d != nil && g.settings.domain != "" {
		password, ok = d.password(user)
		ok = ok || containsFold(d.GMSAs, user)
	}
	switch {
	case !ok:
		return outcome{errorNoSuchAccount}
	case password != request.Password:
		return outcome{errorLogonFailure}
	}
	return outcome{}
}
