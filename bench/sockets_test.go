//go:build bench

package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/prometheus/procfs"
)

// sockets counts a process's open sockets at one moment, by their remote end.
type sockets struct {
	// own are listeners, and both ends of the connections to the embedded Temporal.
	own, vCenter, other int
}

// socketsOf counts command's sockets. It finds none once command has ended.
func socketsOf(command *exec.Cmd, vCenterPort int) (found sockets) {
	process, _ := procfs.NewProc(command.Process.Pid)
	targets, _ := process.FileDescriptorTargets()
	open := map[uint64]bool{}
	for _, target := range targets {
		var inode uint64
		if _, err := fmt.Sscanf(target, "socket:[%d]", &inode); err == nil {
			open[inode] = true
		}
	}
	proc, _ := procfs.NewDefaultFS()
	table, _ := proc.NetTCP()            //nolint:staticcheck // its successor, netlink, would be a new dependency for one benchmark
	ownPorts := map[uint64]bool{0: true} // a listener's far port
	for _, line := range table {
		if open[line.Inode] {
			ownPorts[line.LocalPort] = true
		}
	}
	for _, line := range table {
		switch {
		case !open[line.Inode]:
			continue
		case line.RemPort == uint64(vCenterPort):
			found.vCenter++
		case ownPorts[line.RemPort]:
			found.own++
		}
		open[line.Inode] = false // the kernel may list it twice while the table changes
	}
	found.other = len(open) - found.own - found.vCenter
	return found
}

func reportSockets(b *testing.B, samples []sockets) {
	var all, own, vCenter, other []int
	for _, sample := range samples {
		all = append(all, sample.own+sample.vCenter+sample.other)
		own = append(own, sample.own)
		vCenter = append(vCenter, sample.vCenter)
		other = append(other, sample.other)
	}
	reportGrowth(b, "Sockets", all)
	b.Logf("Sockets in each quarter, least/median/most: its own %v, to vCenter %v, others %v", quarters(own), quarters(vCenter), quarters(other))
}

// quarters gives the least, the median and the most of each quarter of a run.
// A leak raises the least; a burst of requests raises only the most.
func quarters(samples []int) (spans []string) {
	for quarter := range slices.Chunk(samples, max(1, (len(samples)+3)/4)) {
		sorted := slices.Sorted(slices.Values(quarter))
		spans = append(spans, fmt.Sprintf("%d/%d/%d", sorted[0], sorted[len(sorted)/2], sorted[len(sorted)-1]))
	}
	return spans
}
