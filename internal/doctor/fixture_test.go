package doctor_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"example.com/muster/internal/doctor"
	"example.com/muster/internal/lab"
	"example.com/muster/machine"
	"example.com/muster/workers"
)

const (
	proxmoxFile = "cloud.providers.d/proxmox.conf"
	vCenterFile = "cloud.providers.d/vcenter.conf"
)

// site is a lab and one doctor, as a worker has.
type site struct {
	*lab.Lab
	t      *testing.T
	doctor *doctor.Doctor
	// limit is long, as it is no measure of speed.
	limit time.Duration
}

func newSite(t *testing.T) *site {
	t.Helper()
	return newSiteWith(t, lab.Options{})
}

func newSiteWith(t *testing.T, options lab.Options) *site {
	t.Helper()
	t.Parallel()
	options.Dir = t.TempDir()
	l, err := lab.Start(options)
	must(t, err)
	t.Cleanup(func() {
		violations := l.State().Violations
		changes := l.Changes()
		if len(violations) > 0 || changes > 0 {
			t.Errorf("%d changes, and the violations %v", changes, violations)
		}
		must(t, l.Close())
	})
	return &site{Lab: l, t: t, doctor: workers.NewDoctor(l.ConfigDir()), limit: 5 * time.Minute}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) read(name string) string {
	text, err := os.ReadFile(filepath.Join(s.ConfigDir(), name))
	must(s.t, err)
	return string(text)
}

func (s *site) write(name, format string, args ...any) {
	path := filepath.Join(s.ConfigDir(), name)
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(s.t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
}

func (s *site) edit(name string, old, replacement any) {
	s.t.Helper()
	text := s.read(name)
	if !strings.Contains(text, fmt.Sprint(old)) {
		s.t.Fatalf("%s has no %v", name, old)
	}
	s.write(name, "%s", strings.ReplaceAll(text, fmt.Sprint(old), fmt.Sprint(replacement)))
}

// master is the address of the first master, as the names of its checks have it.
func (s *site) master() string {
	_, rest, _ := strings.Cut(s.read("cloud"), "://")
	return strings.Fields(rest)[0]
}

type faults = map[string]machine.Fault

// finds requires exactly those failures, and that no check shows a password.
func (s *site) finds(want faults, queues ...string) report {
	s.t.Helper()
	checks := s.doctor.Examine(s.t.Context(), s.limit, queues...)
	got := faults{}
	for _, check := range checks {
		if !check.OK {
			got[check.Name] = check.Fault
		}
		if strings.Contains(check.Detail, "lab-secret") {
			s.t.Errorf("%s shows a password", check.Name)
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.t.Fatalf("failures (-want +got):\n%s\n%+v", diff, checks)
	}
	return report{s.t, checks}
}

type report struct {
	t      *testing.T
	checks []machine.Check
}

func (r report) index(name string) int {
	return slices.IndexFunc(r.checks, func(check machine.Check) bool { return check.Name == name })
}

func (r report) says(name string, texts ...string) machine.Check {
	r.t.Helper()
	i := r.index(name)
	if i < 0 {
		r.t.Fatalf("there is no check %q in %+v", name, r.checks)
	}
	for _, text := range texts {
		if !strings.Contains(r.checks[i].Detail, text) {
			r.t.Errorf("%s: want %q in %q", name, text, r.checks[i].Detail)
		}
	}
	return r.checks[i]
}

func (r report) passes(names ...string) {
	r.t.Helper()
	for _, name := range names {
		if check := r.says(name); !check.OK || check.NotChecked {
			r.t.Errorf("want a pass, got %+v", check)
		}
	}
}

func (r report) blames(cause string, names ...string) {
	r.t.Helper()
	for _, name := range names {
		if check := r.says(name, "not checked", cause); !check.NotChecked || check.Cause != cause {
			r.t.Errorf("want a symptom of %q, got %+v", cause, check)
		}
	}
}
