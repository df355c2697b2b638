package activities

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/windows"
	"example.com/muster/internal/saltkey"
	"example.com/muster/machine"
)

// quotedLines and quotedLineLength keep a failure readable, and its history small.
const (
	quotedLines      = 12
	quotedLineLength = 400
)

// weigh turns a guest's evidence into checks, and names the cause if it shows one.
func (d *diagnosis) weigh(evidence guest.Evidence, system system, ours string) {
	service := evidence.Service
	running := service.State == guest.ServiceRunning
	if service.State == guest.ServiceAbsent {
		d.addf("service", false, "there is no salt-minion service")
	} else {
		d.addf("service", running, "salt-minion %s is %s, as %s", evidence.Version, service.State, service.Account)
	}
	if cause, remedy, ok := system.explain(evidence); ok && d.keyProblem == nil {
		if own, logged, quotes := strings.Cut(cause, `"`); quotes {
			cause = own + `"` + d.scrubOutput(logged)
		}
		d.blame(cause, remedy)
	}
	d.weighRoots(evidence.Roots, ours)
	d.weighPaths(evidence.Paths)
	if d.unseen && running && evidence.Version != "" && windows.AuthVersion(evidence.Version) < 3 {
		d.blame(fmt.Sprintf("Salt %s is probably too old: current masters ignore minions below their minimum_auth_version, and say so only in their own log.", evidence.Version),
			upgradeRemedy)
	}
	d.quote("minion log", evidence.MinionLog)
	d.quote("installer log", evidence.InstallerLog)
}

func (d *diagnosis) weighRoots(roots []guest.Root, ours string) {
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
			d.blame(fmt.Sprintf("The minion reads %s, which holds another key than the seeded one (%s).", root.Path, ours),
				"Find what replaced the key, then repair the machine with `starter enroll --replace-key`.")
		}
	}
}

func (d *diagnosis) weighPaths(paths []guest.MasterPath) {
	for _, path := range paths {
		name := fmt.Sprintf("guest to %s:%d", path.Host, path.Port)
		switch {
		case path.Reached:
			d.addf(name, true, "connects")
		case !path.Resolved:
			d.addf(name, false, "the name does not resolve: %s", path.Error)
			d.blame(fmt.Sprintf("The guest cannot resolve the master's name %s.", path.Host),
				"Give the guest a DNS server that knows it, or put an address in minion.master.")
		default:
			d.addf(name, false, "cannot connect: %s", path.Error)
			d.blame(fmt.Sprintf("The guest cannot reach the master %s on port %d.", path.Host, path.Port),
				fmt.Sprintf("Allow TCP port %d from the guest to the master, and check minion.master.", path.Port))
		}
	}
}

func (d *diagnosis) blameKeys() {
	if failure, ok := errors.AsType[*machine.Failure](d.keyProblem); ok {
		remedy := failure.Remedy
		if failure.Code == machine.KeyConflict {
			remedy = "If the other key is stale, repair the machine with `starter enroll -p PROFILE NAME --host ADDRESS --replace-key`."
		}
		d.blame(failure.Message, remedy)
	}
}

func (d *diagnosis) quote(name string, lines []string) {
	if d.silent && len(lines) > 0 {
		d.addf(name, true, "%s", quote(lines, d.scrubOutput))
	}
}

// quote returns the end of a log. Of lines that differ only in their digits, as
// a loop's do, it keeps the last.
func quote(lines []string, scrub func(string) string) string {
	var quoted []string
	seen := map[string]bool{}
	for _, line := range slices.Backward(lines) {
		line = scrub(line) // before the cut, which could halve a secret
		shape := strings.Join(strings.FieldsFunc(line, unicode.IsDigit), "")
		if seen[shape] || len(quoted) == quotedLines {
			continue
		}
		seen[shape] = true
		if len(line) > quotedLineLength {
			line = strings.ToValidUTF8(line[:quotedLineLength], "") + "..."
		}
		quoted = append(quoted, line)
	}
	slices.Reverse(quoted)
	return strings.Join(quoted, "\n")
}
