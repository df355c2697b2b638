package vcsim

import (
	"slices"
	"time"

	"github.com/vmware/govmomi/simulator/vpx"
	"github.com/vmware/govmomi/vim25/types"
)

const (
	// rebootDelay is how long a guest keeps running and answering after it was asked to
	// reboot.
	rebootDelay = time.Second
	// rebootDowntime is how long it is then down.
	rebootDowntime = 500 * time.Millisecond
)

// rebootGuest returns long before the guest goes down. The VM stays powered on all
// the while, so its runtime.bootTime does not change.
func (v *VCenter) rebootGuest(r *types.RebootGuest) (any, *fault) {
	return v.askGuest(r.This, "RebootGuest", "VirtualMachine.Interact.Reset", &types.VmGuestRebootEvent{}, func(m *vm) {
		v.afterIfStillOn(m, rebootDelay, func() {
			m.tools.endProcesses()
			m.guest.PowerOff()
			v.refreshGuest(m)
			v.afterIfStillOn(m, rebootDowntime, func() {
				m.guestBooted = time.Now()
				m.guest.PowerOn(m.hardware())
			})
		})
	})
}

// afterIfStillOn calls act after a delay, unless the VM has been powered off meanwhile.
func (v *VCenter) afterIfStillOn(m *vm, delay time.Duration, act func()) {
	booted := m.booted
	v.after(delay, func() {
		if v.byID[m.self] == m && m.running && m.booted.Equal(booted) {
			act()
		}
	})
}

// queryPerf knows one counter, sys.osUptime, for which a guest needs VMware Tools. A
// real host's latest sample may be 20 seconds old.
func (v *VCenter) queryPerf(r *types.QueryPerf) (any, *fault) {
	var reply struct {
		Returnval []types.BasePerfEntityMetricBase `xml:"returnval,omitempty,typeattr"` //nolint:staticcheck // typeattr is an option of govmomi's own XML encoder
	}
	for _, query := range r.QuerySpec {
		m, failure := v.findVM(query.Entity)
		if failure != nil {
			return nil, failure
		}
		if len(query.MetricId) != 1 || !isUptimeCounter(query.MetricId[0].CounterId) || !m.toolsRunning() {
			continue
		}
		now := time.Now()
		uptime := &types.PerfMetricIntSeries{Value: []int64{int64(now.Sub(m.guestBooted).Seconds())}}
		uptime.Id = query.MetricId[0]
		reply.Returnval = append(reply.Returnval, &types.PerfEntityMetric{
			PerfEntityMetricBase: types.PerfEntityMetricBase{Entity: m.self},
			SampleInfo:           []types.PerfSampleInfo{{Timestamp: now, Interval: query.IntervalId}},
			Value:                []types.BasePerfMetricSeries{uptime},
		})
	}
	return reply, nil
}

func isUptimeCounter(id int32) bool {
	return slices.ContainsFunc(vpx.PerfCounter, func(counter types.PerfCounterInfo) bool {
		return counter.Key == id && counter.NameInfo.GetElementDescription().Key == "osUptime"
	})
}
