package vcsim_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vmware/govmomi/guest"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/vcsim"
)

// echoGuest copies its input to its output, or with the command "hang" never ends.
type echoGuest struct{ toolsDown atomic.Bool }

func (g *echoGuest) Clone() sim.Guest     { return g }
func (g *echoGuest) PowerOn(sim.Hardware) {}
func (g *echoGuest) PowerOff()            {}
func (g *echoGuest) Discard()             {}
func (g *echoGuest) Report() sim.Report   { return sim.Report{AgentUp: !g.toolsDown.Load()} }

func (g *echoGuest) Password(_, user string) (string, bool) { return password, user == "Administrator" }

func (g *echoGuest) Execute(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) int {
	if command == "hang" {
		<-ctx.Done()
	}
	_, _ = io.Copy(stdout, stdin)
	fmt.Fprint(stderr, command)
	return 3
}

type toolsLab struct {
	*lab
	guest     *echoGuest
	auth      *types.NamePasswordAuthentication
	files     *guest.FileManager
	processes *guest.ProcessManager
	folder    string
}

func startTools(t *testing.T) toolsLab {
	l := toolsLab{guest: &echoGuest{}, auth: &types.NamePasswordAuthentication{Username: `.\Administrator`, Password: password}}
	l.lab = start(t, vcsim.Config{}, vcsim.VM{Guest: l.guest})
	operations := guest.NewOperationsManager(l.client, l.clone("a", cloneSpec{PowerOn: true}).Reference())
	l.files = ok(operations.FileManager(l.ctx))
	l.processes = ok(operations.ProcessManager(l.ctx))
	l.folder = ok(l.files.CreateTemporaryDirectory(l.ctx, l.auth, "job", "", ""))
	return l
}

func (l toolsLab) upload(name, content string, announced int) error {
	address := ok(l.files.InitiateFileTransferToGuest(l.ctx, l.auth, l.folder+name, &types.GuestFileAttributes{}, int64(announced), true))
	request := soap.DefaultUpload
	request.ContentLength = int64(len(content))
	return l.client.Upload(l.ctx, strings.NewReader(content), ok(l.files.TransferURL(l.ctx, address)), &request)
}

func (l toolsLab) download(name string) string {
	address := ok(l.files.TransferURL(l.ctx, ok(l.files.InitiateFileTransferFromGuest(l.ctx, l.auth, l.folder+name)).Url))
	body, _, err := l.client.Download(l.ctx, address, &soap.DefaultDownload)
	l.must(err)
	defer func() { _ = body.Close() }()
	if _, _, err := l.client.Download(l.ctx, address, &soap.DefaultDownload); err == nil {
		l.t.Error("a URL worked twice")
	}
	return string(ok(io.ReadAll(body)))
}

func (l toolsLab) run(command string) int64 {
	arguments := fmt.Sprintf(`/d /s /c "%s < "%s\in" > "%[2]s\out" 2> "%[2]s\err""`, command, l.folder)
	return ok(l.processes.StartProgram(l.ctx, l.auth, &types.GuestProgramSpec{ProgramPath: `C:\Windows\System32\cmd.exe`, Arguments: arguments}))
}

func (l toolsLab) list(pid int64) []types.GuestProcessInfo {
	return ok(l.processes.ListProcesses(l.ctx, l.auth, []int64{pid}))
}

func TestProgramRunsWithRedirections(t *testing.T) {
	l := startTools(t)
	l.must(l.upload(`\in`, "hello", 5))
	pid := l.run("echo -n")
	l.eventually("the exit", func() bool { return l.list(pid)[0].EndTime != nil })
	code := l.list(pid)[0].ExitCode
	out := l.download(`\out`)
	errs := l.download(`\err`)
	if code != 3 || out != "hello" || errs != "echo -n" {
		t.Errorf("exit %d, stdout %q, stderr %q", code, out, errs)
	}
	l.ExpireProcesses()
	if left := l.state("a").TemporaryFiles; len(l.list(pid)) != 0 || len(left) != 4 {
		t.Errorf("processes %v, files %q", l.list(pid), left)
	}
	l.refused(l.files.DeleteDirectory(l.ctx, l.auth, l.folder, false), &types.DirectoryNotEmpty{})

	pid = l.run("hang")
	l.refused(l.files.DeleteFile(l.ctx, l.auth, l.folder+`\in`), &types.CannotAccessFile{})
	l.must(l.processes.TerminateProcess(l.ctx, l.auth, pid))
	l.must(l.files.DeleteDirectory(l.ctx, l.auth, l.folder, true))
	if left := l.state("a").TemporaryFiles; len(left) != 0 {
		t.Errorf("files %q are left", left)
	}
}

func TestGuestOperationsRefuse(t *testing.T) {
	l := startTools(t)
	l.expectViolations("announced as 4 bytes", "locked out")
	if l.upload(`\in`, "hello", 4) == nil {
		t.Error("an upload of the wrong size was taken")
	}
	l.must(l.upload(`\in`, "hello", 5))
	pid := l.run("hang")
	l.guest.toolsDown.Store(true)
	l.refused(l.files.DeleteFile(l.ctx, l.auth, l.folder+`\in`), &types.GuestOperationsUnavailable{})
	l.guest.toolsDown.Store(false)
	if left := l.list(pid); len(left) != 0 {
		t.Errorf("%v outlived Tools", left)
	}
	for range 10 {
		l.refused(l.files.DeleteFile(l.ctx, &types.NamePasswordAuthentication{Username: "Administrator"}, l.folder+`\in`), &types.InvalidGuestLogin{})
	}
	l.refused(l.files.DeleteFile(l.ctx, l.auth, l.folder+`\in`), &types.InvalidGuestLogin{})
}
