package linux_test

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"testing"

	"example.com/muster/internal/guest"
	"example.com/muster/internal/guest/linux"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// The scripts are tested in internal/lab/sshguest.

type runner func(stdin []byte) transport.Output

func (r runner) Run(_ context.Context, _ string, stdin io.Reader) (transport.Output, error) {
	request, err := io.ReadAll(stdin)
	return r(request), err
}

func identity() machine.Identity { return machine.Identity{MACs: []string{"bc:24:11:00:00:01"}} }

func failed(_ any, err error) error { return err }

func TestBadInputNeverReachesTheGuest(t *testing.T) {
	refuse := runner(func([]byte) transport.Output {
		t.Error("a script was run")
		return transport.Output{}
	})
	g := linux.New(refuse, identity())
	ctx := t.Context()
	digest := strings.Repeat("a", 64)
	install := func(i guest.LinuxInstallation) error { return failed(g.Install(ctx, guest.Installation{Linux: i})) }
	script := machine.InstallFile{Path: "/s", SHA256: digest}
	deb := machine.InstallFile{Path: "/a.deb", SHA256: digest}
	rpm := machine.InstallFile{Path: "/a.rpm", SHA256: digest}
	for mention, err := range map[string]error{
		"not a host name":     g.Customize(ctx, guest.Customization{ComputerName: "web01; reboot"}),
		"Linux time zone":     g.Customize(ctx, guest.Customization{TimeZone: "../../../etc/shadow"}),
		"only Windows":        g.Customize(ctx, guest.Customization{Join: &guest.Join{}}),
		"1024 bits":           failed(g.SeedKey(ctx, guest.KeyRequest{Bits: 1024})),
		"both a script":       install(guest.LinuxInstallation{Script: script, Packages: []machine.InstallFile{deb}}),
		"not all .deb":        install(guest.LinuxInstallation{Packages: []machine.InstallFile{deb, rpm}}),
		"no SHA-256":          install(guest.LinuxInstallation{Script: machine.InstallFile{URL: "https://example.com/s"}}),
		"http or https":       install(guest.LinuxInstallation{Script: machine.InstallFile{URL: "file:///s", SHA256: digest}}),
		"name of a variable":  install(guest.LinuxInstallation{Script: script, Env: map[string]string{"A B": "c"}}),
		"NUL":                 install(guest.LinuxInstallation{Script: script, Args: []string{"a\x00"}}),
		"not an absolute":     g.PutFiles(ctx, []machine.FileCopy{{Source: "/s", Destination: "s"}}),
		"not a regular file":  g.PutFiles(ctx, []machine.FileCopy{{Source: t.TempDir(), Destination: "/s"}}),
		"give the id \"db1\"": failed(g.Configure(ctx, guest.Configuration{MinionID: "web01", Config: "id: db1"})),
	} {
		if machine.CodeOf(err) != machine.BadInput || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want bad-input that mentions %q", err, mention)
		}
	}
	if err := linux.New(refuse, machine.Identity{}).StopMinion(ctx); machine.CodeOf(err) != machine.WrongGuest {
		t.Errorf("without an identity: %v", err)
	}
}

func TestNoSecretComesBack(t *testing.T) {
	const secret = "a-token-that-is-long-enough-to-matter"
	i := guest.Installation{Linux: guest.LinuxInstallation{
		Script: machine.InstallFile{Path: "/s", SHA256: strings.Repeat("a", 64)}, Env: map[string]string{"TOKEN": secret},
	}}
	traced := base64.StdEncoding.EncodeToString([]byte(`{"result": {"state": "failed", "exit_code": 1, "log": ["+ login ` + secret + `"]}}`))
	err := failed(linux.New(runner(func([]byte) transport.Output {
		return transport.Output{Stdout: []byte("Welcome\nMUSTER-BEGIN " + traced + " MUSTER-END\n")}
	}), identity()).Install(t.Context(), i))
	if machine.CodeOf(err) != machine.InstallFailed || !strings.HasSuffix(err.Error(), "+ login [hidden]") {
		t.Errorf("a log that shows the secret gave %v", err)
	}

	// A forced command that echoes its input exits 0, but has done nothing.
	i.Linux.Env["TOKEN"] = "shorter"
	err = failed(linux.New(runner(func(request []byte) transport.Output { return transport.Output{Stderr: request} }), identity()).Install(t.Context(), i))
	if _, retried := errors.AsType[*machine.Outage](err); !retried || strings.Contains(err.Error(), base64.StdEncoding.EncodeToString([]byte("TOKEN=shorter"))) {
		t.Errorf("an echo of the request gave %v", err)
	}
}
