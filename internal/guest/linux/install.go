package linux

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/reply"
	"example.com/muster/machine"
)

const quotedLogLines = 10

var (
	sha256Hex    = regexp.MustCompile(`^[0-9a-f]{64}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

type workState string

const (
	workDone    workState = "done"
	workMissing workState = "missing"
	workRunning workState = "running"
	workFailed  workState = "failed"
	workLost    workState = "lost"
)

// progress is how far detached work has got.
type progress struct {
	State    workState        `json:"state"`
	Salt     *guest.Installed `json:"salt"`
	Missing  []string         `json:"missing"`
	Waiting  bool             `json:"waiting"`
	Index    int              `json:"index"`
	ExitCode int              `json:"exit_code"`
	Log      []string         `json:"log"`
}

// Install takes the next step towards Salt being installed. The guest decides
// which that is, under its lock.
func (g *Guest) Install(ctx context.Context, i guest.Installation) (guest.Installed, error) {
	step, files, err := installCall(i.Linux)
	if err != nil {
		return guest.Installed{}, err
	}
	var p progress
	if err := g.change(ctx, step, &p); err != nil {
		return guest.Installed{}, err
	}
	if p.State == workMissing {
		for _, file := range files {
			if slices.Contains(p.Missing, file.SHA256) {
				if err := g.upload(ctx, file); err != nil {
					return guest.Installed{}, err
				}
			}
		}
		if err := g.change(ctx, step, &p); err != nil {
			return guest.Installed{}, err
		}
	}
	if p.State == workDone && p.Salt != nil {
		return *p.Salt, nil
	}
	return guest.Installed{}, p.installResult(step.secrets)
}

func (p progress) installResult(secrets []string) error {
	switch {
	case p.State == workRunning && p.Waiting:
		return machine.Fail(machine.InstallFailed, "another program in the guest still holds the package lock").
			WithRemedy("Let it finish (it is often unattended-upgrades), then run the command again.").
			Waiting("another program to release the package lock")
	case p.State == workRunning, p.State == workMissing:
		return machine.Fail(machine.InstallFailed, "the install is still running").
			WithRemedy("Run the command again to go on waiting. If it is stuck, read /var/lib/muster/install/log in the guest, and restart the guest.").
			Waiting("the install to finish")
	case p.State == workLost:
		return p.failure("the install was cut off, as by a restart", secrets).
			WithRemedy("Find what restarts the guest, and let it finish in the template.").Waiting("the install to run again, as it was cut off")
	case p.State == workFailed && p.ExitCode == 0:
		return p.failure("the install exited with code 0 but left no salt-minion service", secrets).
			WithRemedy("Check that the profile's script and script_args, or its packages, install a minion. Then run the command again.")
	case p.State == workFailed:
		return p.failure(fmt.Sprintf("the install exited with code %d", p.ExitCode), secrets).
			WithRemedy("Put right what the log names; all of it is in /var/lib/muster/install/log in the guest. Then run the command again.")
	}
	return decoder().Malformed("install", fmt.Sprintf("its state is %q", p.State))
}

func (p progress) failure(what string, secrets []string) *machine.Failure {
	if tail := reply.LogTail(p.Log, quotedLogLines, secrets...); len(tail) > 0 {
		what += "; its log ends:\n  " + strings.Join(tail, "\n  ")
	}
	return machine.Fail(machine.InstallFailed, "%s", what)
}

func installCall(i guest.LinuxInstallation) (c call, files []machine.InstallFile, err error) {
	kind, files, err := installFiles(i)
	if err != nil {
		return c, nil, err
	}
	request := arguments{}.with("kind", kind)
	for _, file := range files {
		request = request.with("file", file.SHA256)
	}
	request = request.list("arg", i.Args...)
	// The source is kept in the guest, so nothing that may be a secret goes into it.
	request = request.with("source", fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", request))))
	for _, name := range slices.Sorted(maps.Keys(i.Env)) {
		if !variableName.MatchString(name) {
			return c, nil, machine.Fail(machine.BadInput, "%q in script_env is not the name of a variable", name).WithRemedy("Use letters, digits and underscores.")
		}
		request = request.list("env", name+"="+i.Env[name])
		if len(i.Env[name]) >= 6 { // a short value would only garble the log
			c.secrets = append(c.secrets, i.Env[name])
		}
	}
	if _, query, _ := strings.Cut(i.Script.URL, "?"); query != "" {
		c.secrets = append(c.secrets, query)
	}
	c.operation = "install"
	c.arguments = request.with("url", i.Script.URL).with("tmp_dir", i.TmpDir).with("run", i.Run)
	return c, files, nil
}

func installFiles(i guest.LinuxInstallation) (kind string, files []machine.InstallFile, err error) {
	refuse := func(why string) (string, []machine.InstallFile, error) {
		return "", nil, machine.Fail(machine.BadInput, "%s", why).
			WithRemedy("Give the profile either a script (a file, or an http or https URL with its SHA-256), or .deb or .rpm files on the worker.")
	}
	switch scripted := i.Script != (machine.InstallFile{}); {
	case scripted && len(i.Packages) > 0:
		return refuse("there are both a script and packages to install Salt with")
	case scripted:
		kind = "script"
		files = []machine.InstallFile{i.Script}
	case len(i.Packages) > 0:
		kind = strings.TrimPrefix(path.Ext(i.Packages[0].Path), ".")
		files = i.Packages
	default:
		return "none", nil, nil
	}
	for _, file := range i.Packages {
		if (kind != "deb" && kind != "rpm") || path.Ext(file.Path) != "."+kind {
			return refuse("the packages are not all .deb or all .rpm files")
		}
	}
	if address := i.Script.URL; address != "" {
		u, err := url.Parse(address)
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.ContainsAny(address, ` "\`) {
			return refuse("the script's URL is not a valid http or https one")
		}
	}
	if slices.ContainsFunc(files, func(file machine.InstallFile) bool { return !sha256Hex.MatchString(file.SHA256) }) {
		return refuse("a script or package has no SHA-256 to be checked against")
	}
	return kind, files, nil
}
