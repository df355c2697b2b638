package vcsim_test

import (
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/vcsim"
)

func kindOf(pointer any) string { return reflect.TypeOf(pointer).Elem().Name() }

func TestLoginsAreCheckedCountedAndExpire(t *testing.T) {
	l := start(t, vcsim.Config{MaxSessions: 2}, vcsim.VM{})
	other := l.connect()
	l.refused(l.logIn(other, "wrong"), &types.InvalidLogin{})
	l.refused(l.logIn(l.client, password), &types.InvalidLogin{})
	l.must(l.logIn(other, password))
	l.expectViolations("logins piled up")
	if l.logIn(l.connect(), password) == nil {
		t.Error("a login past the limit was let in")
	}
	l.must(session.NewManager(other).Logout(l.ctx))
	if diff := cmp.Diff(vcsim.Counters{Logins: 2, FailedLogins: 2, OpenSessions: 1}, l.Counters()); diff != "" {
		t.Error(diff)
	}

	l.ExpireSessions()
	_, err := l.submit("a", cloneSpec{})
	l.refused(err, &types.NotAuthenticated{})
	_, err = l.template.PowerState(l.ctx)
	l.refused(err, &types.NotAuthenticated{})
	if ok(session.NewManager(l.client).UserSession(l.ctx)) != nil {
		t.Error("an expired login still has a session")
	}
	l.must(l.logIn(l.client, password))
	l.clone("a", cloneSpec{})
}

func TestIdleLoginTimesOut(t *testing.T) {
	l := &lab{t: t, ctx: t.Context(), VCenter: ok(vcsim.New(vcsim.Config{Username: username, Password: password, SessionTimeout: time.Millisecond}))}
	defer l.Close()
	l.must(l.logIn(l.connect(), password))
	l.eventually("the login to expire", func() bool { return l.Counters().OpenSessions == 0 })
}

func TestDroppedRepliesTakeEffect(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	l.DropEachReplyOnce()
	if _, err := l.submit("a", cloneSpec{}); err == nil {
		t.Fatal("the reply arrived")
	}
	l.refused(l.wait(l.submit("a", cloneSpec{})), &types.DuplicateName{})
	l.eventually("the clone", func() bool { return len(l.VMs()) == 2 })
	vm := ok(l.finder.VirtualMachine(l.ctx, "a"))
	if _, err := vm.PowerOn(l.ctx); err == nil || !l.state("a").Running {
		t.Errorf("power-on gave %v", err)
	}
	l.refused(l.wait(vm.PowerOn(l.ctx)), &types.InvalidPowerState{})
	want := []vcsim.Change{{"CloneVM_Task", template}, {"CloneVM_Task", template}, {"PowerOnVM_Task", "a"}, {"PowerOnVM_Task", "a"}}
	if diff := cmp.Diff(want, l.Changes()) + cmp.Diff([]string{"CloneVM_Task", "PowerOnVM_Task"}, l.Dropped()); diff != "" {
		t.Error(diff)
	}
	l.FailLookups(1)
	_, err := object.NewSearchIndex(l.client).FindChild(l.ctx, l.folder, "a")
	l.refused(err, &types.SystemError{})
}

func TestChangingAnOperatorsVMIsAViolation(t *testing.T) {
	l := start(t, vcsim.Config{TaskDelay: time.Millisecond}, vcsim.VM{})
	own := l.clone("a", cloneSpec{PowerOn: true, Config: &configSpec{Annotation: "mine"}})
	ok(l.Copy("a", "b"))
	l.must(l.Rename("b", "c"))
	l.must(l.Move("c", "Archive"))
	l.must(l.HideConfig(template, true))
	l.refused(l.wait(own.Destroy(l.ctx)), &types.InvalidPowerState{})
	l.must(l.PowerOff("a"))
	l.must(l.wait(own.Destroy(l.ctx)))

	var published []mo.VirtualMachine
	all := ok(view.NewManager(l.client).CreateContainerView(l.ctx, l.client.ServiceContent.RootFolder, []string{"VirtualMachine"}, true))
	l.must(all.Retrieve(l.ctx, []string{"VirtualMachine"}, []string{"name", "config.annotation"}, &published))
	if len(published) != 2 || published[0].Config != nil || published[1].Config.Annotation != "mine" {
		t.Errorf("VMs = %+v", published)
	}
	l.expectViolations("Destroy_Task was called on c")
	l.must(l.wait(ok(l.finder.VirtualMachine(l.ctx, "/North/vm/Archive/c")).Destroy(l.ctx)))
}

func TestRevokedPrivilege(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	const settings = "VirtualMachine.Config.Settings"
	l.Revoke(settings)
	granted := ok(object.NewAuthorizationManager(l.client).HasPrivilegeOnEntity(l.ctx, l.folder.Reference(), "", []string{settings, "System.View"}))
	if diff := cmp.Diff([]bool{false, true}, granted); diff != "" {
		t.Error(diff)
	}
	l.refused(l.wait(l.submit("a", cloneSpec{Config: &configSpec{InstanceUuid: instanceUUID}})), &types.NoPermission{})
}

func TestWatcherOfATasksStateWakes(t *testing.T) {
	l := start(t, vcsim.Config{TaskDelay: 300 * time.Millisecond}, vcsim.VM{})
	task := ok(l.clone("a", cloneSpec{}).PowerOn(l.ctx))
	ctx, cancel := context.WithTimeout(l.ctx, 30*time.Second)
	defer cancel()
	l.must(property.Wait(ctx, property.DefaultCollector(l.client), task.Reference(), []string{"info.state"}, func(changes []types.PropertyChange) bool {
		return len(changes) > 0 && changes[len(changes)-1].Val == types.TaskInfoStateSuccess
	}))
}

func TestNamesAreStoredEscaped(t *testing.T) {
	l := start(t, vcsim.Config{}, vcsim.VM{})
	l.must(l.wait(l.submit(`5% a/b\c`, cloneSpec{})))
	l.state("5%25 a%2fb%5cc")
	l.refused(l.wait(l.submit("5%25 a%2Fb%5cc", cloneSpec{})), &types.DuplicateName{})
}
