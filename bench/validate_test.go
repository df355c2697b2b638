//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// largeMapMachines is the most that a map may list.
const largeMapMachines = 50_000

// largeMapEntry takes a machine's name, rack, replica number and the two halves of
// its address. 50,000 of them make 14.6 MB.
const largeMapEntry = `  - %s:
      num_cpus: 4
      memory: 8GB
      grains:
        role: database
        rack: r%02d
        replica: %d
      minion:
        saltenv: production
      devices:
        network:
          Network adapter 1:
            ip: 10.0.%d.%d
            subnet_mask: 255.0.0.0
`

// BenchmarkValidate measures the peak memory of validating a 14 MB map of Windows
// machines on vCenter. Validating uses no network, so it needs no lab.
func BenchmarkValidate(b *testing.B) {
	dir := exampleFolder(b)
	var text strings.Builder
	text.WriteString("win-sql:\n")
	for i := range largeMapMachines {
		fmt.Fprintf(&text, largeMapEntry, nameOf(i), i%100, i, i/250, i%250+1)
	}
	path := writeFile(b, filepath.Join(dir, "large.map"), text.String())

	for _, format := range []string{"text", "json"} {
		command := exec.Command(*starter, "-c", dir, "--out", format, "validate", "-m", path)
		var peakMB float64
		took := measure(b, command, func() { peakMB = watch(command, 10*time.Millisecond, func() {}) })
		report(b, "Peak memory of validate --out "+format+", in MB", peakMB, target{most: 400},
			"%s for %d machines in %.1f MB", took, largeMapMachines, float64(text.Len())/1e6)
	}
}

// exampleFolder copies the vCenter example, and gives it an installer that exists.
func exampleFolder(b *testing.B) string {
	b.Helper()
	dir := b.TempDir()
	must(b, os.CopyFS(dir, os.DirFS("../examples/vcenter-windows")))
	installer := writeFile(b, filepath.Join(dir, "salt.exe"), "MZ")
	writeFile(b, filepath.Join(dir, "cloud.profiles.d", "zz-installer.conf"), "win-sql: {win_installer: "+installer+"}\n")
	return dir
}
