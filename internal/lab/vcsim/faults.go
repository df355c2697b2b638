package vcsim

import (
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/types"
)

// faults holds the injected faults. The maps are keyed by API method, except revoked,
// which is keyed by privilege.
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

func (v *VCenter) changeFaults(change func(*faults)) {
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
func (v *VCenter) DropReply(method string) { v.changeFaults(func(f *faults) { f.drops[method]++ }) }

// DropEachReplyOnce is like calling DropReply for every method that changes something.
func (v *VCenter) DropEachReplyOnce() {
	v.changeFaults(func(f *faults) { f.droppedOnce = map[string]bool{} })
}

// Dropped lists the methods whose replies have been dropped, in order.
func (v *VCenter) Dropped() []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.faults.dropped)
}

// FailCalls answers the next n calls of method with SystemError. They have no effect.
func (v *VCenter) FailCalls(method string, n int) {
	v.changeFaults(func(f *faults) { f.failedCalls[method] = n })
}

// FailLookups answers the next n searches or reads of VMs with SystemError.
func (v *VCenter) FailLookups(n int) { v.changeFaults(func(f *faults) { f.failedLookups = n }) }

// FailTask makes the next task of method end in SystemError without doing its work.
func (v *VCenter) FailTask(method, message string) {
	v.FailTaskWith(method, &types.SystemError{Reason: message}, message)
}

// FailTaskWith is FailTask with a fault of the caller's choice.
func (v *VCenter) FailTaskWith(method string, detail types.BaseMethodFault, message string) {
	v.changeFaults(func(f *faults) { f.failedTasks[method] = append(f.failedTasks[method], &fault{detail, message}) })
}

// FailCustomization fails the next customization of a VM that has no Guest.
func (v *VCenter) FailCustomization(reason string) {
	v.changeFaults(func(f *faults) { f.failedCustomizations = append(f.failedCustomizations, reason) })
}

// Hold keeps one clone or customization from finishing.
type Hold struct {
	reached, released chan struct{}
	once              sync.Once
	// resume, if set, continues the work after Release.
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

func (h *Hold) isActive() bool {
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
	v.changeFaults(func(f *faults) { f.cloneHolds = append(f.cloneHolds, h) })
	return h
}

// HoldCustomization keeps the next customization of a VM that has no Guest
// running until Release.
func (v *VCenter) HoldCustomization() *Hold {
	h := newHold()
	v.changeFaults(func(f *faults) { f.customizationHolds = append(f.customizationHolds, h) })
	return h
}

// takeHold marks the first of holds as reached, and returns it or nil.
func takeHold(holds *[]*Hold) *Hold {
	h := dequeue(holds)
	if h != nil {
		close(h.reached)
	}
	return h
}

// dequeue removes and returns the first item of a queue, or the zero value if it is
// empty.
func dequeue[T any](queue *[]T) (first T) {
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
	return newFault(&types.SystemError{Reason: reason}, "A general system error occurred: %s", reason)
}

func (f *faults) failTask(method string) *fault {
	queue := f.failedTasks[method]
	failure := dequeue(&queue)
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
