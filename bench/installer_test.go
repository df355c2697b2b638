//go:build bench

package bench

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/fastguest"
)

const (
	installerMB = 50
	// receivers is the number of guests. They would take 400 MB more if starter held a
	// whole installer in memory for each.
	receivers = 8
)

// BenchmarkInstaller compares fleets that differ only in their installer's size. The fast
// guest has no SMB share, so SMB is measured in its own package, against Samba.
func BenchmarkInstaller(b *testing.B) {
	for _, route := range []string{"WinRM", "URL"} {
		b.Run(route, func(b *testing.B) {
			small, smallMB := sendInstaller(b, route, 1000)
			large, largeMB := sendInstaller(b, route, installerMB*1e6)
			// The rate is taken over the whole build, because the difference between the two
			// builds is lost in the noise when the transfer is fast.
			rate := installerMB * receivers / large.wall.Seconds()
			report(b, fmt.Sprintf("%d MB to %d guests by %s, in MB/s at least", installerMB, receivers, route), rate,
				target{}, "%s against %s with 1 KB", large, small)
			report(b, "Memory for each of those guests, in MB", (largeMB-smallMB)/receivers,
				target{most: installerMB / 2}, "%.0f against %.0f MB in all", largeMB, smallMB)
		})
	}
}

func sendInstaller(b *testing.B, route string, size int) (took cost, peakMB float64) {
	s := newSite(b, lab.Options{})
	name, content, err := fastguest.Installer(lab.DefaultInstaller, size)
	must(b, err)
	source := s.write(name, string(content))
	if route == "URL" {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
		}))
		defer server.Close()
		source = server.URL + "/" + name
	}
	s.write("cloud.profiles.d/large.conf",
		fmt.Sprintf("large: {extends: proxmox-windows, win_installer: %q, win_installer_sha256: '%x'}\n", source, sha256.Sum256(content)))
	up := s.command("up", "-m", s.mapOf("large", receivers), "-y", "--parallel", fmt.Sprint(receivers))
	took = measure(b, up, func() { peakMB = watch(up, 20*time.Millisecond, func() {}) })
	s.checkRunning(receivers)
	return took, peakMB
}
