//go:build bench

package bench

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/saltmaster"
)

const counted = 30 * time.Second

// wait is a way to keep a whole fleet waiting.
type wait struct {
	name, profile string
	// words are in what each machine then says that it waits for.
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
	// The lab's own interval is a tenth of the product's.
	s.write("cloud.conf.d/patience.conf", "muster: {poll_interval: 2s, ping_patience: 1h, phases: {verify-ping: {timeout: 2h}}}\n")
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
		if time.Now().After(deadline) || memoryOf(up) == 0 {
			b.Fatalf("only %d of %d machines came to wait", waiting, n)
		}
	}
	before := w.requests(s)
	time.Sleep(counted)
	return float64(w.requests(s)-before) / counted.Minutes()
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
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(s.b, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	must(s.b, err)
	for i := range n {
		must(s.b, s.Cluster.AddVM(pvesim.VM{ID: 2000 + i, Node: "proxmox", Name: nameOf(i), Running: true, Unprotected: true}))
		s.Master.PutKey(saltmaster.Accepted, nameOf(i), string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})))
	}
	s.Cluster.RefreshStats()
	measure(s.b, s.command("adopt", "-m", s.mapOf("proxmox-windows", n), "-y", "--parallel", "50"), nil)
}
