package doctor

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/hypervisor/proxmox"
	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

// These tests run on synctest's clock, so their deadlines cost no time and load cannot move them.

func TestADenialSurvivesACallThatOutlastsTheDeadline(t *testing.T) {
	denied := machine.Fail(machine.PermissionDenied, "VM.Clone is missing")
	for _, first := range []error{denied, nil} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			e := newExamination(ctx, &Doctor{})
			results := &callSet[profileResult]{examination: e}
			calls := &callSet[error]{examination: e}
			for _, call := range []func() error{
				func() error {
					<-t.Context().Done()
					return nil
				},
				func() error {
					<-ctx.Done()
					return ctx.Err()
				},
				func() error { return first },
			} {
				results.add(func() profileResult { return profileResult{err: call()} })
				calls.add(call)
			}
			e.after("privileges", nil, func() machine.Check { return results.evaluate(privilegesVerdict) })
			e.after("acl", nil, func() machine.Check {
				return calls.evaluate(func(errs []error) machine.Check { return aclVerdict("muster", nil, errs) })
			})
			want := outOfTime()
			if first != nil {
				want = machine.PermissionFault.Failed(denied.Message, "")
			}
			for _, f := range e.started() {
				<-f.done
				if f.check != want {
					t.Errorf("%s: got %+v, want %+v", f.name, f.check, want)
				}
			}
		})
	}
}

// stallingStore is a store that gives no answer to a check, or else to a setting.
type stallingStore struct{ check, setting func(context.Context) error }

func (stallingStore) Resolve(context.Context, machine.SecretRef) (string, error) {
	return "password", nil
}

func (s stallingStore) Check(ctx context.Context, _ machine.SecretRef) error { return s.check(ctx) }

func (s stallingStore) Setting(ctx context.Context, _ machine.SecretRef) (*saltyaml.Node, error) {
	return saltyaml.Text("minions"), s.setting(ctx)
}

func prompt(context.Context) error { return nil }

func untilDeadline(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// examineWith has a profile with a setting in store, which is read before any path is tried.
func examineWith(t *testing.T, store stallingStore) (failures []machine.Check, byName map[string]machine.Check) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"cloud": "store: {driver: env}\nminion: {master: 127.0.0.1}\n" +
			"muster: {masters: [{url: 'http://127.0.0.1:1', username: muster, password: written, eauth: pam}]}\n",
		"cloud.providers": "pve: {driver: proxmox, url: 'https://127.0.0.1:1', user: muster@pve, password: written}\n",
		"cloud.profiles":  "small: {provider: pve, clone: True, clone_from: 100, technology: qemu, pool: 'sdb://store/POOL', deploy: False}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	d := &Doctor{Secrets: store, Load: func() (*cloudconfig.Config, error) { return cloudconfig.Load(dir) }}
	newClient := func(provider machine.Spec, secrets Resolver) (Hypervisor, error) {
		return proxmox.New(provider.Proxmox.Endpoint, secrets)
	}
	d.Drivers = map[string]Driver{machine.ProxmoxDriver: {NewClient: newClient}}
	began := time.Now()
	byName = map[string]machine.Check{}
	for _, check := range d.Examine(t.Context(), time.Minute) {
		byName[check.Name] = check
		if !check.OK {
			failures = append(failures, check)
		}
	}
	if took := time.Since(began); took > time.Minute {
		t.Errorf("it took %s", took)
	}
	return failures, byName
}

func TestALateSecretFailsAndWhatWaitedForItIsSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures, checks := examineWith(t, stallingStore{check: untilDeadline, setting: untilDeadline})
		if len(failures) == 0 || slices.ContainsFunc(failures, func(c machine.Check) bool {
			return c.Fault != machine.SilentFault || !c.StopsWorker || !strings.HasPrefix(c.Name, "secret ")
		}) {
			t.Errorf("want only silent secrets, got %+v", failures)
		}
		for _, name := range []string{"provider pve path", "provider pve login", "master 127.0.0.1:1 path", "profile small"} {
			if !strings.HasPrefix(checks[name].Cause, "secret ") {
				t.Errorf("%s: want a symptom, got %+v", name, checks[name])
			}
		}
	})
}

func TestALateSettingIsOneFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures, checks := examineWith(t, stallingStore{check: prompt, setting: untilDeadline})
		if len(failures) != 1 || failures[0].Fault != machine.SilentFault || checks["provider pve path"].Cause != failures[0].Name {
			t.Errorf("got %+v", checks)
		}
	})
}

func TestAMountThatHangsEndsWithTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hang := func(context.Context) error {
			<-t.Context().Done()
			return nil
		}
		failures, checks := examineWith(t, stallingStore{check: prompt, setting: hang})
		if len(failures) != 1 || failures[0].Fault != machine.SilentFault || !strings.Contains(failures[0].Detail, "profile small") || checks[siteCheck].Cause != filesCheck {
			t.Errorf("got %+v", checks)
		}
	})
}
