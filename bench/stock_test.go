//go:build bench

package bench

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"testing"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

const (
	stockTemplate = "DC0_C0_RP0_VM0"
	stockCluster  = "DC0_C0"
	stockProfile  = "plain: {provider: stock, clonefrom: " + stockTemplate + ", datacenter: DC0, cluster: " + stockCluster + ", deploy: False}\n"
)

// stockVCenter is govmomi's own simulator. The lab's models only the calls that Muster
// makes, so salt-cloud cannot be compared on it.
type stockVCenter struct {
	model  *simulator.Model
	url    *url.URL
	before int
}

func newStockVCenter(b *testing.B) *stockVCenter {
	model := simulator.VPX()
	must(b, model.Create())
	b.Cleanup(model.Remove)
	model.Service.TLS = new(tls.Config)
	server := model.Service.NewServer()
	b.Cleanup(server.Close)
	v := &stockVCenter{model: model, url: server.URL}
	for _, vm := range model.Map().All("VirtualMachine") {
		v.before++
		v.UpdateObject(nil, &vm.(*simulator.VirtualMachine).VirtualMachine, nil)
	}
	model.Map().AddHandler(v)
	model.Map().Handler = avoidViewDeadlock
	return v
}

// avoidViewDeadlock stops a filter from collecting afresh when its view changes.
// For that the simulator locks the filter and then the view, while a new VM locks
// them in the other order. The filter's collector still reports each new VM.
func avoidViewDeadlock(ctx *simulator.Context, call *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	if call.Name != "WaitForUpdatesEx" || ctx.Session == nil {
		return nil, nil
	}
	if collector, ok := ctx.Session.Get(call.This).(*simulator.PropertyCollector); ok {
		for _, id := range collector.Filter {
			if filter, ok := ctx.Session.Get(id).(*simulator.PropertyFilter); ok {
				ctx.Map.RemoveHandler(filter)
			}
		}
	}
	return nil, nil
}

func (v *stockVCenter) provider() string {
	password, _ := v.url.User.Password()
	return fmt.Sprintf("stock: {driver: vmware, url: %s, port: %s, user: %q, password: %q, verify_ssl: False}\n",
		v.url.Hostname(), v.url.Port(), v.url.User.Username(), password)
}

func (v *stockVCenter) checkCloned(b *testing.B, n int) {
	b.Helper()
	if made := len(v.model.Map().All("VirtualMachine")) - v.before; made != n {
		b.Fatalf("%d of %d VMs were made", made, n)
	}
}

// UpdateObject gives each VM what salt-cloud waits for, and what pyVmomi needs to parse it.
func (*stockVCenter) UpdateObject(_ *simulator.Context, object mo.Reference, _ []types.PropertyChange) {
	vm, ok := object.(*mo.VirtualMachine)
	if !ok {
		return
	}
	const address, running = "192.0.2.10", string(types.VirtualMachineToolsRunningStatusGuestToolsRunning)
	vm.Guest.IpAddress = address
	vm.Guest.ToolsRunningStatus = running
	vm.Summary.Guest.IpAddress = address
	vm.Summary.Guest.ToolsRunningStatus = running
	vm.Runtime.FaultToleranceState = types.VirtualMachineFaultToleranceStateNotConfigured
	vm.Runtime.RecordReplayState = types.VirtualMachineRecordReplayStateInactive
	vm.Summary.Runtime.FaultToleranceState = vm.Runtime.FaultToleranceState
	vm.Summary.Runtime.RecordReplayState = vm.Runtime.RecordReplayState
}

func (*stockVCenter) PutObject(*simulator.Context, mo.Reference) {}

func (*stockVCenter) RemoveObject(*simulator.Context, types.ManagedObjectReference) {}

func (*stockVCenter) Reference() types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "Bench", Value: "tools"}
}
