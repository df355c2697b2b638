package windows

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"strings"
	"time"

	"example.com/muster/internal/attempt"
	"example.com/muster/machine"
)

const (
	megabyte = 1 << 20
	// slowestUpload, in bytes a second, gives an upload its time limit.
	slowestUpload = 20 << 10
)

// stage gets the installer into the guest's staging folder.
func (g *Guest) stage(ctx context.Context, installer machine.Installer, staging string) error {
	if installer.Path == "" {
		return g.download(ctx, installer)
	}
	if g.files != nil {
		if done, err := g.uploadAsFile(ctx, installer, staging); done {
			return err
		}
	}
	return g.uploadOnStdin(ctx, installer)
}

func (g *Guest) download(ctx context.Context, installer machine.Installer) error {
	arguments := struct {
		Source string `json:"source"`
		URL    string `json:"url"`
	}{source(installer), installer.URL}
	var result struct {
		Finished bool  `json:"finished"`
		Bytes    int64 `json:"bytes"`
	}
	address, query, _ := strings.Cut(installer.URL, "?")
	err := g.change(ctx, call{operation: "download", arguments: arguments, secrets: []string{query}}, &result)
	if err != nil || result.Finished {
		return err
	}
	return machine.Fail(machine.InstallFailed, "the guest has fetched only %d MB of %s", result.Bytes/megabyte, address).
		WithRemedy("Run the command again to go on waiting, or set win_installer to a nearer URL or a path on the worker.").
		Waiting(fmt.Sprintf("the guest to fetch the installer (%d MB so far)", result.Bytes/megabyte))
}

type uploadArguments struct {
	Source string `json:"source"`
	SHA256 string `json:"sha256"`
	// Part is different for each upload, so that two at once do not meet.
	Part     string `json:"part"`
	Streamed bool   `json:"streamed"`
}

func newUpload(installer machine.Installer, streamed bool) uploadArguments {
	return uploadArguments{
		Source: source(installer), SHA256: strings.ToLower(installer.SHA256),
		Part: "upload-" + strings.ToLower(rand.Text()) + ".part", Streamed: streamed,
	}
}

// uploadAsFile goes by SMB or VMware Tools. It reports done unless the other route is worth trying.
func (g *Guest) uploadAsFile(ctx context.Context, installer machine.Installer, staging string) (done bool, err error) {
	file, err := openInstaller(ctx, installer, "copying")
	if err != nil {
		return true, err
	}
	defer file.Close()
	if err := attempt.Check(ctx); err != nil {
		return true, err
	}
	arguments := newUpload(installer, false)
	putCtx, cancel := context.WithTimeout(ctx, file.timeout())
	defer cancel()
	if err := g.files.PutFile(putCtx, staging+`\`+arguments.Part, file); err != nil {
		attempt.Report(ctx, "the installer could not be copied as a file, so it is streamed: %v", err)
		return file.failure != nil, file.failure
	}
	err = g.change(ctx, call{operation: "upload", arguments: arguments}, nil)
	_, corrupt := errors.AsType[corruptUpload](err)
	return !corrupt, err
}

func (g *Guest) uploadOnStdin(ctx context.Context, installer machine.Installer) error {
	file, err := openInstaller(ctx, installer, "streaming")
	if err != nil {
		return err
	}
	defer file.Close()
	err = g.change(ctx, call{operation: "upload", arguments: newUpload(installer, true), payload: file, timeout: file.timeout()}, nil)
	if err != nil && file.failure != nil {
		return file.failure
	}
	return err
}

// installerFile reports progress as it is read, and ends in an error instead of
// EOF if it is not the file that was expected.
type installerFile struct {
	file       *os.File
	want       string
	sum        hash.Hash
	size, sent int64
	report     func(sent int64)
	// failure is the fault on this side, which no transport can mend.
	failure error
}

func openInstaller(ctx context.Context, installer machine.Installer, verb string) (*installerFile, error) {
	file, err := os.Open(installer.Path)
	if err != nil {
		return nil, unreadable(err)
	}
	info, err := file.Stat()
	if err != nil {
		file.Close()
		return nil, unreadable(err)
	}
	report := func(sent int64) {
		attempt.Report(ctx, "%s the installer to the guest: %.1f of %.1f MB", verb, float64(sent)/megabyte, float64(info.Size())/megabyte)
	}
	report(0)
	return &installerFile{file: file, want: installer.SHA256, sum: sha256.New(), size: info.Size(), report: report}, nil
}

func (f *installerFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	f.sum.Write(p[:n])
	before := f.sent
	f.sent += int64(n)
	if f.sent/megabyte != before/megabyte {
		f.report(f.sent)
	}
	if err == nil {
		return n, nil
	}
	if !errors.Is(err, io.EOF) {
		f.failure = unreadable(err)
	} else if got := hex.EncodeToString(f.sum.Sum(nil)); !strings.EqualFold(got, f.want) {
		f.failure = machine.Fail(machine.InstallerRejected, "%s has the SHA-256 %s, not %s", f.file.Name(), got, f.want).
			WithRemedy("Check that the file in win_installer is the same on every worker and matches any SHA-256 in the profile, then run the command again.")
	}
	if f.failure != nil {
		return n, f.failure
	}
	return n, io.EOF
}

// Len lets a transport that must announce the size do so without spooling the file.
func (f *installerFile) Len() int { return int(f.size - f.sent) }

func (f *installerFile) Close() error { return f.file.Close() }

func (f *installerFile) timeout() time.Duration {
	return callTimeout + time.Duration(f.size/slowestUpload)*time.Second
}

func unreadable(err error) error {
	return machine.Fail(machine.InstallerRejected, "the installer cannot be read: %v", err).
		WithRemedy("Set win_installer to a file that every worker can read.")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
