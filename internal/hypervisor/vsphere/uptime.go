package vsphere

import (
	"context"
	"slices"
	"time"

	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// realTimeInterval selects a host's own samples, which it takes every 20 seconds.
const realTimeInterval = 20

// guestBootTime returns a moment at or before the start of the guest's present boot,
// or zero if vCenter has no sample. It comes from the counter sys.osUptime, since
// runtime.bootTime changes only when the VM is powered on.
func (c *Client) guestBootTime(ctx context.Context, r *record) (booted time.Time, err error) {
	counter, err := c.uptimeCounter(ctx)
	if err != nil || counter == 0 {
		return booted, err
	}
	query := types.PerfQuerySpec{Entity: r.ref, MaxSample: 1, IntervalId: realTimeInterval, MetricId: []types.PerfMetricId{{CounterId: counter}}}
	err = c.call(ctx, "read the uptime of "+r.Name, func(vim *vim25.Client) error {
		reply, err := methods.QueryPerf(ctx, vim, &types.QueryPerf{This: *vim.ServiceContent.PerfManager, QuerySpec: []types.PerfQuerySpec{query}})
		if err == nil && len(reply.Returnval) > 0 {
			booted = bootTimeIn(reply.Returnval[0])
		}
		return err
	})
	return booted, err
}

func bootTimeIn(metrics types.BasePerfEntityMetricBase) time.Time {
	samples, ok := metrics.(*types.PerfEntityMetric)
	if !ok || len(samples.SampleInfo) == 0 || len(samples.Value) == 0 {
		return time.Time{}
	}
	series, ok := samples.Value[0].(*types.PerfMetricIntSeries)
	// A value of 0 or -1 means that the guest reported none.
	if !ok || len(series.Value) == 0 || series.Value[0] <= 0 {
		return time.Time{}
	}
	// The uptime is rounded down to whole seconds.
	return samples.SampleInfo[0].Timestamp.Add(-time.Duration(series.Value[0]+1) * time.Second)
}

// uptimeCounter returns this vCenter's id for sys.osUptime, or 0 if it has none.
func (c *Client) uptimeCounter(ctx context.Context) (int32, error) {
	if id := c.uptimeCounterID.Load(); id != 0 {
		return id, nil
	}
	var manager mo.PerformanceManager
	err := c.call(ctx, "list its performance counters", func(vim *vim25.Client) error {
		if vim.ServiceContent.PerfManager == nil {
			return nil
		}
		return property.DefaultCollector(vim).RetrieveOne(ctx, *vim.ServiceContent.PerfManager, []string{"perfCounter"}, &manager)
	})
	i := slices.IndexFunc(manager.PerfCounter, func(counter types.PerfCounterInfo) bool {
		return counter.GroupInfo.GetElementDescription().Key == "sys" && counter.NameInfo.GetElementDescription().Key == "osUptime"
	})
	if i < 0 {
		return 0, err
	}
	c.uptimeCounterID.Store(manager.PerfCounter[i].Key)
	return manager.PerfCounter[i].Key, nil
}
