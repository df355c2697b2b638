//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// minFaults is how many faults must fire in a full run.
const minFaults = 1000

var (
	seed   = flag.Uint64("seed", 1, "chooses the storms' faults, and the points of a slice")
	share  = flag.Int("share", 100, "the `percent` of the full run to make")
	binDir = flag.String("bin", "", "a `folder` that keeps the binaries from run to run")

	// buildProduct builds starter and worker once, for the first test that needs them.
	buildProduct = sync.OnceValue(func() error { return build(*binDir, "../cmd/...") })
	hits         tally
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	flag.Parse()
	if *share < 1 || *share > 100 {
		fmt.Fprintf(os.Stderr, "-share is a percentage from 1 to 100, not %d\n", *share)
		os.Exit(2)
	}
	os.Exit(runTests(m))
}

func runTests(m *testing.M) int {
	if *binDir == "" {
		dir, err := os.MkdirTemp("", "muster-chaos-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		*binDir = dir
	}
	status := m.Run()
	fmt.Printf("\nFaults that hit, with -seed %d -share %d:\n%s", *seed, *share, hits.table())
	everyTest := flag.Lookup("test.run").Value.String()+flag.Lookup("test.skip").Value.String()+flag.Lookup("test.list").Value.String() == ""
	if everyTest && *share == 100 && hits.total() < minFaults {
		fmt.Printf("FAIL: a full run must have at least %d\n", minFaults)
		return 1
	}
	return status
}

func build(dir string, arguments ...string) error {
	command := exec.Command("go", append([]string{"build", "-ldflags=-s -w", "-buildvcs=false", "-o", dir + "/"}, arguments...)...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

func binary(t *testing.T, name string) string {
	t.Helper()
	must(t, buildProduct())
	return filepath.Join(*binDir, name)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
