//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"text/tabwriter"
)

var (
	starter  = flag.String("starter", "", "the `program` to measure, rather than one built from this checkout")
	machines = flag.Int("machines", 5000, "the size of the large fleet; the small one is a tenth of it")

	figures strings.Builder
)

func TestMain(m *testing.M) {
	flag.Parse()
	os.Exit(run(m))
}

func run(m *testing.M) int {
	if *starter == "" {
		dir, err := os.MkdirTemp("", "muster-bench-")
		if err != nil {
			panic(err)
		}
		defer os.RemoveAll(dir)
		*starter = filepath.Join(dir, "starter")
		if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", *starter, "../cmd/starter").CombinedOutput(); err != nil {
			fmt.Printf("go build: %v\n%s", err, output)
			return 1
		}
	}
	status := m.Run()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\nMEASURE\tFIGURE\tTARGET\tFROM\n", figures.String())
	_ = table.Flush()
	return status
}

// target is the bound that a figure should meet. The zero value means that the figure is
// only reported.
type target struct{ least, most float64 }

// report adds a figure to the final table. A missed target is marked there, and does not
// fail the benchmark.
func report(b *testing.B, measure string, figure float64, want target, from string, args ...any) {
	b.Helper()
	verdict := "reported"
	switch {
	case want.least > 0 && figure >= want.least:
		verdict = fmt.Sprintf("at least %g: met", want.least)
	case want.least > 0:
		verdict = fmt.Sprintf("at least %g: MISSED", want.least)
	case want.most > 0 && figure <= want.most:
		verdict = fmt.Sprintf("at most %g: met", want.most)
	case want.most > 0:
		verdict = fmt.Sprintf("at most %g: MISSED", want.most)
	}
	line := fmt.Sprintf("%s\t%.4g\t%s\t%s", measure, figure, verdict, fmt.Sprintf(from, args...))
	b.Log(line)
	fmt.Fprintln(&figures, line)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
