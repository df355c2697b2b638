//go:build chaos

package chaos

import (
	"fmt"
	"strconv"

	"example.com/muster/internal/lab/pvesim"
	"example.com/muster/internal/lab/saltsim"
	"example.com/muster/internal/lab/vcsim"
	"example.com/muster/internal/saltmaster"
)

// This file has what an operator does at a hypervisor or the master, without Muster.

// byHand runs act as one step. A VM that it makes is not ours.
func (o *operator) byHand(act func() error, format string, args ...any) {
	if o.begin("by hand, "+format, args...) {
		o.serial++
		must(o.t, act())
		o.updateModel(o.changes(), false)
	}
}

// onVM calls the action for v's hypervisor.
func (o *operator) onVM(v *vm, what string, onCluster func(id int) error, onVSphere func(id string) error) {
	o.byHand(func() error {
		if v.provider == onVCenter {
			return onVSphere(v.id)
		}
		id, err := strconv.Atoi(v.id)
		if err != nil {
			return err
		}
		return onCluster(id)
	}, "%s is %s", v, what)
}

// newID and newFolder return an id and a folder that no other VM has.
func (o *operator) newID() int        { return 5000 + o.serial }
func (o *operator) newFolder() string { return fmt.Sprint("Others/", o.serial) }

func (o *operator) deleteVM(v *vm) { o.onVM(v, "deleted", o.Cluster.DeleteVM, o.VCenter.Delete) }

func (o *operator) powerOff(v *vm) { o.onVM(v, "powered off", o.Cluster.PowerOff, o.VCenter.PowerOff) }

// copyVM gives the copy the marker, but another name and another UUID.
func (o *operator) copyVM(v *vm) {
	name := fmt.Sprint("copy-", o.serial)
	o.onVM(v, "cloned as "+name,
		func(id int) error { return o.Cluster.CopyVM(id, o.newID(), name) },
		func(id string) error {
			_, err := o.VCenter.Copy(id, name)
			return err
		})
}

// replicate gives the copy the marker, the name and the UUID.
func (o *operator) replicate(v *vm) {
	o.onVM(v, "replicated",
		func(id int) error { return o.Cluster.RestoreVM(id, pvesim.Restore{ID: o.newID(), Unprotected: true}) },
		func(id string) error {
			_, err := o.VCenter.Replicate(id, vcsim.Replica{Folder: o.newFolder(), Unprotected: true})
			return err
		})
}

// toggleProtection is for a VM on Proxmox.
func (o *operator) toggleProtection(v *vm) {
	value := "1"
	if v.protection {
		value = ""
	}
	o.onVM(v, fmt.Sprintf("given protection: %q", value), func(id int) error { return o.Cluster.SetConfig(id, "protection", value) }, nil)
}

// addNamesake makes a VM as salt-cloud would. It also gets an accepted key if the name is
// a minion's, and no other VM has or may get a key under it.
func (o *operator) addNamesake(name string, on provider) {
	o.byHand(func() error {
		if name == o.names[0] && o.ours(name) == nil && !o.hasForeignKey(name, nil) {
			o.Master.PutKey(saltmaster.Accepted, name, saltsim.NewPublicKey())
		}
		if on == onProxmox {
			return o.Cluster.AddVM(pvesim.VM{ID: o.newID(), Name: name, Running: true, Unprotected: true})
		}
		_, err := o.VCenter.AddVM(vcsim.VM{Name: name, Folder: o.newFolder(), GuestID: vcsim.Linux, Running: true, Unprotected: true})
		return err
	}, "a VM called %s is made on %s", name, on)
}

func (o *operator) deleteKeys(name string) {
	o.byHand(func() error {
		for _, bucket := range saltmaster.Buckets() {
			o.Master.DeleteKey(bucket, name)
		}
		return nil
	}, "the keys of %s are deleted", name)
}
