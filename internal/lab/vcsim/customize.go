package vcsim

import (
	"time"

	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/lab/sim"
)

// customization is the state of a VM's latest customization. It is staged by the client,
// delivered at power-on, and run by the guest until it succeeds or fails.
type customization struct {
	count int
	spec  *types.CustomizationSpec
	customizationEffect
	delivered      bool
	stage          sim.Customization
	reason         string
	started, ended *time.Time
	// bootedByClient and interruptedByClient are set when the client, and not a test acting
	// as an operator, changed the power. Only the client commits violations.
	bootedByClient, interruptedByClient bool
}

func (c *customization) pending() bool { return c.spec != nil && !c.delivered }

func (c *customization) inProgress() bool { return c.delivered && c.ended == nil }

func (v *VCenter) customizeVM(r *types.CustomizeVM_Task) (any, *fault) {
	return v.runVMTask(r.This, "CustomizeVM_Task", []string{"VirtualMachine.Provisioning.Customize"}, func(m *vm) *fault {
		switch {
		case m.template:
			return notSupported()
		case m.running:
			if m.customization.count == 0 && m.customization.bootedByClient {
				v.config.Violations.Addf("%s was powered on before its customization was staged", m.name)
			}
			return m.wrongPowerState()
		case m.customization.pending():
			return newFault(&types.CustomizationPending{}, "The virtual machine has a pending customization.")
		}
		if failure := v.stageCustomization(m, &r.Spec); failure != nil {
			return failure
		}
		m.version++
		v.publish(m)
		return nil
	})
}

func (v *VCenter) stageCustomization(m *vm, spec *types.CustomizationSpec) *fault {
	p, failure := v.effectOf(m, spec)
	if failure != nil {
		return failure
	}
	if name := p.sysprep.ComputerName; m.isWindows() && len(name) > maxComputerName {
		p.sysprep.ComputerName = name[:maxComputerName]
		v.config.Violations.Addf("Sysprep silently cut the computer name %s to %s", name, p.sysprep.ComputerName)
	}
	if m.customization.count > 0 {
		v.config.Violations.Addf("%s was customized a second time", m.name)
	}
	m.customization = customization{count: m.customization.count + 1, spec: spec, customizationEffect: p}
	return nil
}

func (v *VCenter) deliverCustomization(m *vm) *sim.Sysprep {
	m.customization.delivered = true
	if plain, ok := m.guest.(*minimalGuest); ok {
		plain.hold = takeHold(&v.faults.customizationHolds)
		plain.failure = dequeue(&v.faults.failedCustomizations)
	}
	return new(m.customization.sysprep)
}

// updateCustomization turns the guest's progress into events and a status.
func (v *VCenter) updateCustomization(m *vm) {
	c := &m.customization
	stage := m.report.Customization
	if !c.inProgress() || stage == "" || stage == c.stage {
		return
	}
	base := types.CustomizationEvent{LogLocation: "/var/log/vmware-imc/toolsDeployPkg.log"}
	if m.isWindows() {
		base.LogLocation = `C:/Windows/TEMP/vmware-imc/guestcust.log`
	}
	c.stage = stage
	if c.started == nil {
		c.started = new(time.Now())
		v.postEvent(&types.CustomizationStartedEvent{CustomizationEvent: base}, m, 0,
			"Started customization of VM %s. Customization log located at %s in the guest OS.", m.name, base.LogLocation)
	}
	switch stage {
	case sim.Customized:
		c.ended = new(time.Now())
		v.postEvent(&types.CustomizationSucceeded{CustomizationEvent: base}, m, 0, "Customization of VM %s succeeded.", m.name)
	case sim.CustomizationFailed:
		c.ended = new(time.Now())
		c.reason = m.report.CustomizationError
		failed := types.CustomizationFailed{CustomizationEvent: base}
		if !v.config.OldAPI {
			failed.Reason = c.reason
		}
		var event types.BaseEvent = &types.CustomizationLinuxIdentityFailed{CustomizationFailed: failed}
		if m.isWindows() {
			event = &types.CustomizationSysprepFailed{CustomizationFailed: failed}
		}
		v.postEvent(event, m, 0,
			"An error occurred while customizing VM %s: %s For details reference the log file %s in the guest OS.",
			m.name, c.reason, base.LogLocation)
	}
}

func (c *customization) info() *types.GuestInfoCustomizationInfo {
	status := types.GuestInfoCustomizationStatusTOOLSDEPLOYPKG_IDLE
	switch {
	case c.stage == sim.Customized:
		status = types.GuestInfoCustomizationStatusTOOLSDEPLOYPKG_SUCCEEDED
	case c.stage == sim.CustomizationFailed:
		status = types.GuestInfoCustomizationStatusTOOLSDEPLOYPKG_FAILED
	case c.stage == sim.Customizing:
		status = types.GuestInfoCustomizationStatusTOOLSDEPLOYPKG_RUNNING
	case c.spec != nil:
		status = types.GuestInfoCustomizationStatusTOOLSDEPLOYPKG_PENDING
	}
	return &types.GuestInfoCustomizationInfo{
		CustomizationStatus: string(status), StartTime: c.started, EndTime: c.ended, ErrorMsg: c.reason,
	}
}
