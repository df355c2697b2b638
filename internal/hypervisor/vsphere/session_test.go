package vsphere_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"

	"example.com/muster/internal/hypervisor/vsphere"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/machine"
)

func (l *lab) list() error {
	_, err := l.client.List(l.t.Context(), machine.Spec{})
	return err
}

// https://github.com/kubernetes-sigs/cluster-api-provider-vsphere/issues/1818
func TestLoginsDoNotPileUp(t *testing.T) {
	l := newLab(t, vcsim.Config{MaxSessions: 1})
	equal(t, "logins before the first call", 0, l.Counters().Logins)
	for round := range 3 {
		var runs [][]func() error
		for i := range 4 {
			runs = append(runs, l.run(fmt.Sprintf("web%d-%d", round, i)).building())
		}
		l.together(runs...)
		equal(t, "logins", round+1, l.Counters().Logins)
		l.ExpireSessions()
	}
	must(t, l.list())
	l.client.Close()
	equal(t, "open logins", 0, l.Counters().OpenSessions)
	if l.list() == nil || l.Counters().OpenSessions != 0 {
		t.Error("a closed client logged in again")
	}
}

func TestDoRunsOnceMoreAfterAnExpiry(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	calls := 0
	expiring := func(times int) error {
		calls = 0
		return l.client.Do(t.Context(), func(vim *vim25.Client) error {
			calls++
			if calls <= times {
				l.ExpireSessions()
			}
			_, err := methods.GetCurrentTime(t.Context(), vim)
			return err
		})
	}
	must(t, expiring(1))
	equal(t, "calls", 2, calls)
	wantRetry(t, l.client.Classify(expiring(5)), "keeps ending the login")
	equal(t, "calls", 2, calls)
}

func TestRefusedPasswordIsSentOnce(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	l.secrets.Store("api", "lab-secret-wrong")
	for range 5 {
		wantFailure(t, l.list(), machine.HypervisorLoginFailed, "muster@vsphere.local", "`password`")
	}
	equal(t, "failed logins", 1, l.Counters().FailedLogins)

	l.secrets.Store("api", apiPassword)
	must(t, l.list())
	l.secrets.Delete("api")
	l.ExpireSessions()
	wantFailure(t, l.list(), machine.SecretMissing)
}

func TestCertificates(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: l.Certificate().Raw}), 0o600))
	actual := l.endpoint.Thumbprint
	other := strings.Repeat("AB:", 19) + "AB"
	with := func(settings machine.TLS, thumbprint string) error {
		l.endpoint.TLS = settings
		l.endpoint.Thumbprint = thumbprint
		l.client = l.connect()
		return l.list()
	}
	wantFailure(t, with(machine.TLS{}, ""), machine.TLSFailed, actual, "`verify_ssl", "`ca_file`", "`thumbprint`")
	wantFailure(t, with(machine.TLS{}, other), machine.TLSFailed, actual)
	wantFailure(t, with(machine.TLS{CAFile: caFile, Insecure: true}, other), machine.TLSFailed, actual)
	equal(t, "logins sent to an untrusted server", vcsim.Counters{}, l.Counters())

	must(t, with(machine.TLS{CAFile: caFile}, ""))
	must(t, with(machine.TLS{Insecure: true}, ""))
	must(t, with(machine.TLS{}, soap.ThumbprintSHA1(l.Certificate())))
}

func TestNewRefusesBadEndpoints(t *testing.T) {
	for _, endpoint := range []machine.VSphereEndpoint{
		{URL: "vc.example.com"}, {URL: "http://vc.example.com"}, {URL: "https://u:lab-secret@vc.example.com"},
		{URL: "https://vc.example.com/ui"}, {URL: "https://vc.example.com", Thumbprint: "AB:CD"},
	} {
		_, err := vsphere.New(endpoint, nil)
		wantFailure(t, err, machine.BadInput)
	}
}

func TestOutageAndCancellation(t *testing.T) {
	l := newLab(t, vcsim.Config{})
	must(t, l.list())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.client.List(ctx, machine.Spec{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the cancellation", err)
	}
	l.FailLookups(1)
	wantRetry(t, l.list(), "the inventory service is not responding")
	l.DropReply("RetrievePropertiesEx")
	wantRetry(t, l.list(), "no usable answer from "+l.URL())
}
