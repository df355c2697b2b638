package wineguest

import (
	"slices"
	"strings"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/wineguest/wire"
)

func (b *boot) install(seen wire.CommandLine) wire.InstallFaults {
	g := b.guest
	g.checkCommandLine(seen.Line)
	g.mu.Lock()
	defer g.mu.Unlock()
	faults := wire.InstallFaults{Hang: g.config.InstallerHangs, Restart: g.config.RebootMidInstall && g.installs == 0}
	if g.installs < len(g.config.InstallerExits) {
		faults.ExitCode = g.config.InstallerExits[g.installs]
		faults.SkipWork = !slices.Contains([]int{0, 2, 1641, 3010}, faults.ExitCode)
	}
	g.installs++
	return faults
}

func (b *boot) restartNow(struct{}) errorCode {
	b.guest.Restart()
	return errorCode{}
}

func (b *boot) minionEnvironment(struct{}) wire.MinionEnvironment {
	s := b.guest.settings
	environment := wire.MinionEnvironment{FQDN: strings.TrimSuffix(s.hostname+"."+s.domain, "."), MasterFinger: b.guest.config.MasterFinger}
	if b.guest.config.Paused1722 {
		environment.GroupLookupError = 1722
	}
	return environment
}

func (g *Guest) master(host string) sim.Master {
	if g.config.Network == nil {
		return nil
	}
	return g.config.Network.Master(host)
}

type masterRequest struct {
	Host string `json:"host"`
}

func (b *boot) findMaster(request masterRequest) map[string]bool {
	return map[string]bool{"known": b.guest.master(request.Host) != nil}
}

func minionOf(p wire.SignIn) sim.Minion {
	return sim.Minion{ID: p.ID, PublicKey: p.PublicKey, AuthVersion: p.AuthVersion, Grains: p.Grains}
}

func (b *boot) authenticate(p wire.SignIn) wire.AuthReply {
	master := b.guest.master(p.Master)
	if master == nil {
		return wire.AuthReply{}
	}
	return wire.AuthReply{Result: string(master.Authenticate(minionOf(p)))}
}

func (b *boot) subscribe(p wire.SignIn) heldResult {
	master := b.guest.master(p.Master)
	if master == nil {
		return heldResult{release: func() {}}
	}
	return heldResult{release: master.Subscribe(minionOf(p))}
}
