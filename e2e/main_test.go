package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// binaries is the folder of starter and worker, outside the checkout. They are
// built once, by the first test that needs them.
var binaries func() (string, error)

// chatopsBinary returns the path of the gateway. It is built separately, because only a
// few tests need it.
var chatopsBinary func() (string, error)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "muster-e2e-")
	if err != nil {
		panic(err)
	}
	binaries = sync.OnceValues(func() (string, error) { return dir, build(dir, "../cmd/starter", "../cmd/worker") })
	chatopsBinary = sync.OnceValues(func() (string, error) { return filepath.Join(dir, "chatops"), build(dir, "../cmd/chatops") })
	status := m.Run()
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func build(dir string, programs ...string) error {
	// Reading the sources makes `go test` rerun the tests when they change.
	for _, root := range []string{"../cmd", "../internal", "../workers", "../workflows", "../activities", "../machine"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if err == nil {
				_, err = os.Stat(path)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	args := append([]string{"build", "-ldflags=-s -w", "-o", dir}, programs...)
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}
