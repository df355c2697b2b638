package vcsim

import (
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// faults is what has been armed. The maps are by method.
type faults struct {
	drops, failedCalls map[string]int
	failedTasks        map[string][]*fault
	failedLookups      int
	// droppedOnce is nil until DropEachReplyOnce.
	droppedOnce map[string]bool
	dropped     []string
	revoked     map[string]bool

	cloneHolds, customizationHolds []*Hold
	failedCustomizations           []string
}

func newFaults() faults {
	return faults{drops: map[string]int{}, failedCalls: map[string]int{}, failedTasks: map[string][]*fault{}, revoked: map[string]bool{}}
}

func (v *VCenter) arm(change func(*faults)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.faults)
}

// The names that DropReply takes for the requests that carry a file's bytes.
const (
	Upload   = "Upload"
	Download = "Download"
)

// DropReply lets the next successful call of method take effect, and then cuts
// its connection.
func (v *VCenter) DropReply(method string) { v.arm(func(f *faults) { f.drops[method]++ }) }

// DropEachReplyOnce does as DropReply for every kind of changing method.
func (v *VCenter) DropEachReplyOnce() { v.arm(func(f *faults) { f.droppedOnce = map[string]bool{} }) }

// Dropped lists the methods whose replies have been dropped, in order.
func (v *VCenter) Dropped() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.faults.dropped)
}

// FailCalls answers the next n calls of method with SystemError, to no effect.
func (v *VCenter) FailCalls(method string, n int) {
	v.arm(func(f *faults) { f.failedCalls[method] = n })
}

// FailLookups answers the next n searches or reads of VMs with SystemError.
func (v *VCenter) FailLookups(n int) { v.arm(func(f *faults) { f.failedLookups = n }) }

// FailTask makes the next task of method end in SystemError, to no effect.
func (v *VCenter) FailTask(method, message string) {
	v.FailTaskWith(method, &types.SystemError{Reason: message}, message)
}

// FailTaskWith is FailTask with a fault of the caller's choice.
func (v *VCenter) FailTaskWith(method string, detail types.BaseMethodFault, message string) {
	v.arm(func(f *faults) { f.failedTasks[method] = append(f.failedTasks[method], &fault{detail, message}) })
}

// FailCustomization fails the next customization of a VM that has no Guest.
func (v *VCenter) FailCustomization(reason string) {
	v.arm(func(f *faults) { f.failedCustomizations = append(f.failedCustomizations, reason) })
}

// Hold keeps one piece of work from finishing.
type Hold struct {
	reached, released chan struct{}
	once              sync.Once
	// resume, if set, carries on with the work.
	resume func()
}

func newHold() *Hold { return &Hold{reached: make(chan struct{}), released: make(chan struct{})} }

// Reached is closed once the work has begun.
func (h *Hold) Reached() <-chan struct{} { return h.reached }

// Release lets the work finish. It may be called early, and more than once.
func (h *Hold) Release() {
	h.once.Do(func() {
		close(h.released)
		if h.resume != nil {
			h.resume()
		}
	})
}

func (h *Hold) holds() bool {
	if h == nil {
		return false
	}
	select {
	case <-h.released:
		return false
	default:
		return true
	}
}

// HoldClone keeps the next clone that starts running until Release.
func (v *VCenter) HoldClone() *Hold {
	h := newHold()
	h.resume = func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if !v.closed {
			v.advanceClones()
		}
	}
	v.arm(func(f *faults) { f.cloneHolds = append(f.cloneHolds, h) })
	return h
}

// HoldCustomization keeps the next customization of a VM that has no Guest
// running until Release.
func (v *VCenter) HoldCustomization() *Hold {
	h := newHold()
	v.arm(func(f *faults) { f.customizationHolds = append(f.customizationHolds, h) })
	return h
}

// takeHold marks the first of holds as reached, and returns it or nil.
func takeHold(holds *[]*Hold) *Hold {
	h := shift(holds)
	if h != nil {
		close(h.reached)
	}
	return h
}

// shift takes the first item off a queue, or gives the zero value.
func shift[T any](queue *[]T) (first T) {
	if len(*queue) > 0 {
		first = (*queue)[0]
		*queue = (*queue)[1:]
	}
	return first
}

func (f *faults) dropReply(method string, changes bool) bool {
	switch {
	case f.drops[method] > 0:
		f.drops[method]--
	case changes && f.droppedOnce != nil && !f.droppedOnce[method]:
		f.droppedOnce[method] = true
	default:
		return false
	}
	f.dropped = append(f.dropped, method)
	return true
}

func (f *faults) failCall(m *simulator.Method) *fault {
	switch {
	case f.failedCalls[m.Name] > 0:
		f.failedCalls[m.Name]--
	case f.failedLookups > 0 && isLookup(m):
		f.failedLookups--
	default:
		return nil
	}
	const reason = "the inventory service is not responding"
	return refuse(&types.SystemError{Reason: reason}, "A general system error occurred: %s", reason)
}

func (f *faults) failTask(method string) *fault {
	queue := f.failedTasks[method]
	failure := shift(&queue)
	f.failedTasks[method] = queue
	return failure
}

func filtersOf(m *simulator.Method) []types.PropertyFilterSpec {
	switch body := m.Body.(type) {
	case *types.RetrieveProperties:
		return body.SpecSet
	case *types.RetrievePropertiesEx:
		return body.SpecSet
	}
	return nil
}

func isLookup(m *simulator.Method) bool {
	return strings.HasPrefix(m.Name, "Find") || slices.ContainsFunc(filtersOf(m), func(filter types.PropertyFilterSpec) bool {
		return slices.ContainsFunc(filter.PropSet, func(p types.PropertySpec) bool { return p.Type == "VirtualMachine" })
	})
}
