package qemuguest

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fakeImage lays out a folder as a build leaves it.
func fakeImage(t *testing.T, stamp string) string {
	t.Helper()
	dir := t.TempDir()
	if err := writeFiles(dir, map[string]string{diskFile: "", kernelFile: "", initrdFile: "", lockFile: "", stampFile: stamp}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want an error with %q", err, part)
	}
}

func TestAnImageThatIsUpToDateIsNotBuiltAgain(t *testing.T) {
	t.Setenv("PATH", "") // so that a build would fail
	built, err := BuildImage(t.Context(), fakeImage(t, recipeHash()), io.Discard)
	if built || err != nil {
		t.Errorf("got %t, %v", built, err)
	}
}

func TestAnOldOrPartialImageIsRefused(t *testing.T) {
	wantError(t, CheckImage(fakeImage(t, "another recipe\n")), "from another version of Muster: build it with `starter lab image")

	dir := fakeImage(t, recipeHash())
	if err := os.Remove(filepath.Join(dir, diskFile)); err != nil {
		t.Fatal(err)
	}
	wantError(t, CheckImage(dir), "has no whole VM image")
}

func TestABuildLeavesOtherFilesAndOtherBuildsAlone(t *testing.T) {
	t.Setenv("PATH", "")
	boot := t.TempDir()
	if err := writeFiles(boot, map[string]string{kernelFile: "somebody's kernel"}); err != nil {
		t.Fatal(err)
	}
	_, err := BuildImage(t.Context(), boot, io.Discard)
	wantError(t, err, "choose an empty folder")

	busy := t.TempDir()
	lock, err := lockImageFolder(busy)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	_, err = BuildImage(t.Context(), busy, io.Discard)
	wantError(t, err, "another build is running")
}

func TestOnlyDebiansOwnArchivesAreUsed(t *testing.T) {
	got, err := debianSources("Vendor\thttp://vendor.example/\nDebian\thttp://mirror.example/debian/\nDebian-Security\thttp://mirror.example/security/\n")
	const want = "deb http://mirror.example/debian/ bookworm main\ndeb http://mirror.example/security/ bookworm-security main\n"
	if got != want || err != nil {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	_, err = debianSources("Vendor\thttp://vendor.example/\n")
	wantError(t, err, "apt-get update")
}
