package hypervisorcontract

import "example.com/muster/machine"

func (l *lab) compare(r *run) (changes []machine.Change) {
	l.t.Helper()
	l.checkUnchanged("Compare", func() {
		l.do(func() (err error) {
			changes, err = r.client.Compare(r.ctx, r.vm, r.spec)
			return err
		})
	})
	return changes
}

func compareAndShutDown(l *lab) {
	r := l.run("web1")
	l.do(r.clone)
	if len(l.compare(r)) == 0 {
		l.t.Error("a new clone is said to have the spec's CPUs and disks")
	}
	l.do(r.configure, r.powerOn, r.customized)
	equal(l, "changes of a VM that has its settings", 0, len(l.compare(r)))

	want := machine.Change{Key: "cores", From: "4", To: "2", Needs: machine.NeedRestart}
	if r.spec.Proxmox != nil {
		r.spec.Proxmox.Settings["cores"] = "2"
	} else {
		want.Key = "num_cpus"
		r.spec.VSphere.Hardware.CPUs = 2
	}
	equal(l, "changes", []machine.Change{want}, l.compare(r))

	var progress machine.ShutdownProgress
	fired := l.injector.failNth(Change, 1)
	l.do(func() error { return r.client.ShutDown(r.ctx, r.vm, r.spec, &progress) }, r.configure)
	equal(l, "the reply was lost", true, fired())
	equal(l, "running", false, l.only("web1").Running)
	equal(l, "CPUs", 2, l.only("web1").CPUs)
	equal(l, "changes afterwards", 0, len(l.compare(r)))
}
