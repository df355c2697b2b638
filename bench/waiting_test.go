//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/saltmaster"
)

const measuredPeriod = 30 * time.Second

// wait is a way to keep a whole fleet waiting.
type wait struct {
	name, profile string
	// words is part of each waiting machine's waiting_for text.
	words    string
	delays   lab.Delays
	prepare  func(s *site, n int)
	requests func(s *site) int
}

func BenchmarkWaiting(b *testing.B) {
	for _, w := range []wait{
		{
			name: "vCenter", profile: "vcenter-linux-bare", words: "customiz", delays: lab.Delays{Customize: time.Hour},
			requests: func(s *site) int { return s.VCenter.Requests() },
		},
		{
			name: "Proxmox", profile: "proxmox-windows", words: "agent", delays: lab.Delays{Boot: time.Hour},
			requests: func(s *site) int { return s.Cluster.Requests() },
		},
		{
			name: "salt-api", profile: "proxmox-windows", words: "test.ping", prepare: (*site).adoptSilentMinions,
			requests: func(s *site) int { return s.Master.Requests() },
		},
	} {
		b.Run(w.name, func(b *testing.B) {
			few := w.perMinute(b, 10)
			many := w.perMinute(b, 500)
			report(b, w.name+" requests with 500 waiting over those with 10", many/few, target{most: 5}, "%.0f against %.0f a minute", many, few)
		})
	}
}

func (w wait) perMinute(b *testing.B, n int) float64 {
	s := newSite(b, lab.Options{Delays: w.delays})
	// The lab's configuration polls ten times as often as the default, so restore the
	// default.
	s.write("cloud.conf.d/polling.conf", "muster: {poll_interval: 2s, ping_patience: 1h, phases: {verify-ping: {timeout: 2h}}}\n")
	if w.prepare != nil {
		w.prepare(s, n)
	}
	up := s.command("up", "-m", s.mapOf(w.profile, n), "-y", "--parallel", fmt.Sprint(n))
	must(b, up.Start())
	defer func() {
		_ = up.Process.Kill()
		_ = up.Wait() // it was killed
	}()
	for deadline, waiting := time.Now().Add(15*time.Minute), 0; waiting < n; waiting = s.waitingFor(w.words) {
		time.Sleep(10 * time.Second)
		if time.Now().After(deadline) || peakMemory(up) == 0 {
			b.Fatalf("only %d of %d machines came to wait", waiting, n)
		}
	}
	before := w.requests(s)
	time.Sleep(measuredPeriod)
	return float64(w.requests(s)-before) / measuredPeriod.Minutes()
}

func (s *site) waitingFor(words string) (n int) {
	output, err := s.command("status").Output()
	must(s.b, err)
	var status struct {
		Machines []struct {
			WaitingFor string `json:"waiting_for"`
		}
	}
	must(s.b, json.Unmarshal(output, &status))
	for _, m := range status.Machines {
		if strings.Contains(m.WaitingFor, words) {
			n++
		}
	}
	return n
}

// adoptSilentMinions is the cheapest way to many machines that wait for a ping.
func (s *site) adoptSilentMinions(n int) {
	public := saltsim.NewPublicKey()
	for i := range n {
		must(s.b, s.Cluster.AddVM(pvesim.VM{ID: 2000 + i, Node: "proxmox", Name: nameOf(i), Running: true, Unprotected: true}))
		s.Master.PutKey(saltmaster.Accepted, nameOf(i), public)
	}
	s.Cluster.RefreshStats()
	measure(s.b, s.command("adopt", "-m", s.mapOf("proxmox-windows", n), "-y", "--parallel", "50"), nil)
}
