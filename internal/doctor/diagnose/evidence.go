package diagnose

import (
	"errors"
	"fmt"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/windows"
	"example.com/muster/internal/installer"
	"example.com/muster/internal/saltkey"
	"example.com/muster/internal/session"
	"example.com/muster/internal/step"
	"example.com/muster/machine"
)

// addEvidence turns a guest's evidence into checks, and names the cause if it shows one.
func (d *diagnosis) addEvidence(evidence guest.Evidence, s *session.Session, ours string) {
	service := evidence.Service
	running := service.State == guest.ServiceRunning
	if service.State == guest.ServiceAbsent {
		d.addf("service", false, "there is no salt-minion service")
	} else {
		d.addf("service", running, "salt-minion %s is %s, as %s", evidence.Version, service.State, service.Account)
	}
	if cause, remedy, ok := s.Explain(evidence); ok && d.keyProblem == nil {
		if own, logged, quotes := strings.Cut(cause, `"`); quotes {
			cause = own + `"` + d.scrubOutput(logged)
		}
		d.setCause(cause, remedy)
	}
	d.addRoots(evidence.Roots, ours)
	d.addPaths(evidence.Paths)
	if d.keyMissing && running && evidence.Version != "" && windows.AuthVersion(evidence.Version) < 3 {
		d.setCause(fmt.Sprintf("Salt %s is probably too old: current masters ignore minions below their minimum_auth_version, and say so only in their own log.", evidence.Version),
			installer.UpgradeRemedy)
	}
	d.addLog("minion log", evidence.MinionLog)
	d.addLog("installer log", evidence.InstallerLog)
}

func (d *diagnosis) addRoots(roots []guest.Root, ours string) {
	for _, root := range roots {
		use := "not in use"
		key := "no key"
		if root.Active {
			use = "in use"
		}
		fingerprint, err := saltkey.Fingerprint(root.PublicKey)
		if err == nil {
			key = "the key " + fingerprint
		}
		wrong := root.Active && fingerprint != "" && fingerprint != ours
		d.addf("root "+root.Path, !wrong, "%s, holds %s", use, key)
		if wrong && ours != "" {
			d.setCause(fmt.Sprintf("The minion reads %s, which holds another key than the seeded one (%s).", root.Path, ours),
				"Find what replaced the key, then repair the machine with `starter enroll --replace-key`.")
		}
	}
}

func (d *diagnosis) addPaths(paths []guest.MasterPath) {
	for _, path := range paths {
		name := fmt.Sprintf("guest to %s:%d", path.Host, path.Port)
		switch {
		case path.Reached:
			d.addf(name, true, "connects")
		case !path.Resolved:
			d.addf(name, false, "the name does not resolve: %s", path.Error)
			d.setCause(fmt.Sprintf("The guest cannot resolve the master's name %s.", path.Host),
				"Give the guest a DNS server that knows it, or put an address in minion.master.")
		default:
			d.addf(name, false, "cannot connect: %s", path.Error)
			d.setCause(fmt.Sprintf("The guest cannot reach the master %s on port %d.", path.Host, path.Port),
				fmt.Sprintf("Allow TCP port %d from the guest to the master, and check minion.master.", path.Port))
		}
	}
}

func (d *diagnosis) setKeyCause() {
	if failure, ok := errors.AsType[*machine.Failure](d.keyProblem); ok {
		remedy := failure.Remedy
		if failure.Code == machine.KeyConflict {
			remedy = "If the other key is stale, repair the machine with `starter enroll -p PROFILE NAME --host ADDRESS --replace-key`."
		}
		d.setCause(failure.Message, remedy)
	}
}

func (d *diagnosis) addLog(name string, lines []string) {
	if d.notAnswering && len(lines) > 0 {
		d.addf(name, true, "%s", step.QuoteLog(lines, d.scrubOutput))
	}
}
