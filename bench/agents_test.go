//go:build bench

package bench

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab"
)

// BenchmarkSilentAgents times another user's calls to a Proxmox node while starter
// waits for the guest agents of 50 VMs on it, through two providers.
func BenchmarkSilentAgents(b *testing.B) {
	const booting, node = 50, "proxmox"
	s := newSite(b, lab.Options{Delays: lab.Delays{Boot: time.Hour}})
	// The lab's configuration polls ten times as often as the default, so restore the
	// default.
	s.write("cloud.conf.d/polling.conf", "muster: {poll_interval: 2s}\n")
	s.write("cloud.providers.d/second.conf", fmt.Sprintf("second: {driver: proxmox, url: %s, port: %d, user: %q, token: %q, verify_ssl: False}\n",
		lab.MasterHost, s.ProxmoxPort, lab.ProxmoxUser, lab.ProxmoxToken))
	s.write("cloud.profiles.d/second.conf", "second-windows: {extends: proxmox-windows, provider: second}\n")
	var names []string
	for i := range booting {
		names = append(names, nameOf(i))
	}
	fleet := s.write("fleet.map", fmt.Sprintf("proxmox-windows: [%s]\nsecond-windows: [%s]\n",
		strings.Join(names[:booting/2], ", "), strings.Join(names[booting/2:], ", ")))

	up := s.command("up", "-m", fleet, "-y", "--parallel", fmt.Sprint(booting))
	must(b, up.Start())
	defer func() {
		_ = up.Process.Kill()
		_ = up.Wait() // it was killed
	}()
	for deadline := time.Now().Add(15 * time.Minute); s.running() < booting; time.Sleep(time.Second) {
		if time.Now().After(deadline) || peakMemory(up) == 0 {
			b.Fatalf("only %d of %d VMs were started", s.running(), booting)
		}
	}

	before := s.Cluster.AgentLoad(node)
	var times []time.Duration
	for end := time.Now().Add(measuredPeriod); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		times = append(times, s.timeStatusCall(node))
	}
	after := s.Cluster.AgentLoad(node)
	if after.Calls == before.Calls {
		b.Fatal("starter called no agent meanwhile")
	}
	slices.Sort(times)
	report(b, "Another client's slowest call with 50 silent agents, in seconds", times[len(times)-1].Seconds(), target{most: 1},
		"%d calls, median %v; %d agent calls, at most %d at once",
		len(times), times[len(times)/2].Round(100*time.Microsecond), after.Calls-before.Calls, after.Peak)
}

func (s *site) running() int {
	return len(slices.DeleteFunc(s.State().VMs, func(vm lab.VMState) bool { return !vm.Running }))
}

// timeStatusCall reads a template's status, on a new connection.
func (s *site) timeStatusCall(node string) time.Duration {
	url := fmt.Sprintf("https://%s:%d/api2/json/nodes/%s/qemu/%d/status/current", lab.MasterHost, s.ProxmoxPort, node, lab.DHCPTemplate)
	request, err := http.NewRequestWithContext(s.b.Context(), http.MethodGet, url, nil)
	must(s.b, err)
	request.Header.Set("Authorization", "PVEAPIToken="+lab.ProxmoxUser+"!"+lab.ProxmoxToken)
	// The lab's certificate is self-signed.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	began := time.Now()
	response, err := client.Do(request)
	must(s.b, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	must(s.b, err)
	if response.StatusCode != http.StatusOK {
		s.b.Fatalf("the other client got %s", response.Status)
	}
	return time.Since(began)
}
