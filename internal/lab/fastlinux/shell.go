package fastlinux

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/muster/internal/lab/sim"
)

// Script returns a stand-in for salt-bootstrap that installs that version. It has
// the options -A and -i, and leaves its arguments in ArgumentsFile.
func Script(version string) []byte {
	return []byte("#!/bin/sh\n# A stand-in for bootstrap-salt.\necho \"$@\" > " + ArgumentsFile + "\ngetopts \"$@\"\n" + string(Package(version)))
}

// ArgumentsFile is where Script leaves its arguments.
const ArgumentsFile = "/var/log/bootstrap-salt.arguments"

// Package returns what stands in for a .deb or an .rpm of that version.
func Package(version string) []byte {
	return []byte("apt-get install -y salt-minion=" + version + "\n")
}

// runShell runs a shell script in the background, and calls end with g.mu held. It
// understands simple commands separated by ";" or "&&", stops at the first that fails,
// and has only the programs in runWords.
func (g *Guest) runShell(w *job, text string, r request, end func(exitCode int)) {
	variable := func(name string) (value string) {
		if name == "@" {
			return strings.Join(r.values["arg"], " ")
		}
		for _, entry := range append([]string{"TMPDIR=" + r.value("tmp_dir")}, r.values["env"]...) {
			if rest, ok := strings.CutPrefix(entry, name+"="); ok {
				value = rest
			}
		}
		return value
	}
	lines := strings.Split(strings.NewReplacer("&&", "\n", "; ", "\n").Replace(text), "\n")
	var resume func()
	resume = func() {
		if len(lines) == 0 {
			end(0)
			return
		}
		words := strings.Fields(lines[0])
		for i, word := range words {
			words[i] = os.Expand(strings.Trim(word, `"'`), variable)
		}
		lines = lines[1:]
		if exitCode, takes := g.runWords(w, words); exitCode != 0 || slices.Equal(words, []string{"exit", "0"}) {
			end(exitCode)
		} else {
			g.after(takes, resume)
		}
	}
	g.after(0, resume)
}

func (g *Guest) runWords(w *job, words []string) (exitCode int, takes time.Duration) {
	if len(words) == 0 || strings.HasPrefix(words[0], "#") {
		return 0, 0
	}
	last := words[len(words)-1]
	switch words[0] {
	case "true", "set":
	case "false":
		exitCode = 1
	case "exit":
		exitCode, _ = strconv.Atoi(last)
	case "sleep":
		takes, _ = time.ParseDuration(last + "s")
	case "echo":
		g.echo(w, words[1:])
	case "test":
		if _, exists := g.files[last]; !exists {
			exitCode = 1
		}
	case "salt-call":
		if !g.minionAuthenticates() {
			w.log += "Minion failed to authenticate with the master, has the minion key been accepted?\n"
			exitCode = 1
		}
	case "getopts":
		g.applyBootstrapOptions(strings.Fields(last))
	case "apt-get":
		// Debian's package starts the minion, with whatever configuration is there.
		_, g.system.salt, _ = strings.Cut(last, "=")
		w.log += "Setting up salt-minion (" + g.system.salt + ") ...\n"
		g.system.enabled = true
		g.startService()
		takes = g.config.Delays.Install + 2*minionStartup
	default:
		w.log += "sh: 1: " + words[0] + ": not found\n"
		exitCode = 127
	}
	return exitCode, takes
}

// minionAuthenticates reports whether the running minion's master accepts its key.
func (g *Guest) minionAuthenticates() bool {
	m := g.boot.minion
	master := g.config.Network.Master(g.setting("master"))
	return m != nil && len(m.masters) > 0 && master != nil && master.Authenticate(m.identity) == sim.Accepted
}

func (g *Guest) applyBootstrapOptions(arguments []string) {
	for i := 1; i < len(arguments); i++ {
		switch arguments[i-1] {
		case "-A":
			g.files[includes+"99-master-address.conf"] = "master: " + arguments[i] + "\n"
		case "-i":
			g.files[root+"/minion_id"] = arguments[i]
		}
	}
}

func (g *Guest) echo(w *job, words []string) {
	text := words
	redirect := ""
	target := ""
	if n := len(words); n >= 2 && (words[n-2] == ">" || words[n-2] == ">>") {
		text = words[:n-2]
		redirect = words[n-2]
		target = words[n-1]
	}
	switch line := strings.Join(text, " ") + "\n"; redirect {
	case ">":
		g.files[target] = line
	case ">>":
		g.files[target] += line
	default:
		w.log += line
	}
}
