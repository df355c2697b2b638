//go:build upgrade

package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"example.com/muster/internal/lab/needs"
)

// releasedCommit is the release that the upgrade tests begin with.
const releasedCommit = "e262402"

// releaseDir is the folder of that release's programs.
var releaseDir = sync.OnceValues(buildRelease)

// requireRelease skips the test where the release's sources cannot be had.
func requireRelease(t *testing.T) {
	t.Helper()
	git := needs.Program(t, "git")
	if exec.Command(git, "cat-file", "-e", releasedCommit+"^{commit}").Run() != nil {
		// This is not needs.Skip, because no program can be installed to supply the missing
		// history.
		t.Skip("this checkout lacks the commit " + releasedCommit + "; fetch its whole history")
	}
}

func releasedBinary(t *testing.T, name string) string {
	t.Helper()
	dir, err := releaseDir()
	must(t, err)
	return filepath.Join(dir, name)
}

// buildRelease keeps the programs in the user's cache. It builds with the flags of the
// other tests, so that the Temporal server is not compiled again.
func buildRelease() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "muster-releases")
	dir := filepath.Join(cache, releasedCommit)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	sources, err := os.MkdirTemp(cache, "build-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(sources)
	archive := filepath.Join(sources, "sources.tar")
	for _, args := range [][]string{
		{"git", "-C", "..", "archive", "--output", archive, releasedCommit},
		{"tar", "-C", sources, "-xf", archive},
		{"go", "-C", sources, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/", "./cmd/..."},
	} {
		if output, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%v: %w\n%s", args, err, bytes.TrimSpace(output))
		}
	}
	// Another run of the tests may have been first.
	_ = os.Rename(filepath.Join(sources, "bin"), dir)
	_, err = os.Stat(dir)
	return dir, err
}

// released runs a program of the release on the site.
func (s *site) released(program string, args ...string) *process {
	s.t.Helper()
	p := launch(s.t, releasedBinary(s.t, program), s.env, append([]string{"-c", s.configDir}, args...)...)
	*s.processes = append(*s.processes, p)
	return p
}

// oldStarter is start with the release's starter.
func (s *site) oldStarter(args ...string) *process {
	s.t.Helper()
	return s.released("starter", append([]string{"--state-dir", s.stateDir, "--out", "json"}, args...)...)
}
