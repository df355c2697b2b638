package vsphere

import (
	"context"
	"strings"
	"time"

	"example.com/muster/machine"
)

// markerIndexAge is how long one reading of all markers serves. A fleet asks once for
// each new machine, and must not read the whole inventory each time.
const markerIndexAge = 10 * time.Minute

// markerIndex has the VMs that carry a marker, by the lower-case name in it.
type markerIndex map[string][]ref

// FindByMarker returns the VMs whose own marker is for that name. Find misses an adopted
// VM that has been renamed, because its instance UUID does not follow from the name.
func (c *Client) FindByMarker(ctx context.Context, name string) ([]machine.VM, error) {
	since := time.Now().Add(-markerIndexAge)
	if adopted, _ := c.adoptions.get(strings.ToLower(name)); adopted.After(since) {
		since = adopted
	}
	index, err := c.markers.Get(ctx, since, c.readMarkerIndex)
	if err != nil {
		return nil, err
	}
	var found []machine.VM
	for _, id := range index[strings.ToLower(name)] {
		r, err := c.load(ctx, id, brief)
		if err != nil {
			return nil, err
		}
		if r != nil && r.Marked(name) {
			found = append(found, r.VM)
		}
	}
	return found, nil
}

func (c *Client) readMarkerIndex(ctx context.Context) (markerIndex, error) {
	marked, err := c.List(ctx, machine.Spec{})
	index := markerIndex{}
	for _, vm := range marked {
		name := strings.ToLower(vm.Marker.Name)
		index[name] = append(index[name], ref{Type: vmType, Value: vm.ID})
	}
	return index, err
}
