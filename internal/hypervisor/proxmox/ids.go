package proxmox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/muster/machine"
)

const (
	minID = 100
	maxID = 999999999
	// A range up to crowdedRange gets the longer sequence, as it may be nearly full.
	crowdedRange  = 1024
	longSequence  = 64
	shortSequence = 16
)

// candidates returns the ids that a machine's VM may have, best first. Independent runs
// rely on them to find each other's VM, so the sequence must never change.
func candidates(spec machine.Spec, owner string) ([]int, error) {
	p, err := proxmoxOf(spec)
	if err != nil {
		return nil, err
	}
	first := p.IDRange.First
	last := p.IDRange.Last
	if p.VMID != 0 {
		first = p.VMID
		last = p.VMID
	}
	if first < minID || last > maxID || first > last {
		return nil, machine.Fail(machine.BadInput, "VM ids %d to %d are not a range within %d to %d", first, last, minID, maxID).
			WithRemedy("Correct `vmid` in the profile, or `vmid_range` in the `muster:` block.")
	}
	size := last - first + 1
	length := shortSequence
	if size <= crowdedRange {
		length = min(size, longSequence)
	}
	var ids []int
	for round := 0; len(ids) < length; round++ {
		sum := sha256.Sum256([]byte(owner + "\x00" + strings.ToLower(spec.Name) + "\x00" + strconv.Itoa(round)))
		if id := first + int(binary.BigEndian.Uint64(sum[:])%uint64(size)); !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func proxmoxOf(spec machine.Spec) (*machine.Proxmox, error) {
	if spec.Proxmox == nil {
		return nil, machine.Fail(machine.BadInput, "profile %s is not for Proxmox", spec.Profile).
			WithRemedy("Set `provider` in the profile to one with `driver: proxmox`.")
	}
	return spec.Proxmox, nil
}

// chooseID returns the id to clone to: the first of the machine's that is free and
// has not been used before.
//
// Proxmox stops and deletes by node and id alone, so a late call from a lost
// attempt would hit the next VM with that id. The nodes' task lists tell which ids
// have been used. Runs that know nothing of each other see the same lists and
// choose alike; where they do not, each still finds the other's clone, which is on
// the same sequence.
func (c *Client) chooseID(ctx context.Context, s *lookup, templateNode string, progress *machine.CloneProgress) (int, error) {
	last := scalar(progress.VMID).number()
	if progress.Task != "" && s.hidden[last] {
		// Going on to the next id would fill the cluster with clones that nobody sees.
		return 0, c.hidden(last)
	}
	ids := s.ids
	if index := slices.Index(ids, last); index > 0 {
		// An unanswered request may yet take effect, and a repeat for its id is harmless.
		ids = slices.Concat([]int{last}, ids[:index], ids[index+1:])
	}
	nodes := slices.Compact([]string{templateNode, cmp.Or(s.spec.Proxmox.Node, templateNode)})
	var oldestID int
	var oldestUse listedTask
	for _, id := range ids {
		if _, blocked := c.blockedIDs.Get(id); blocked || !s.isFree(id) {
			continue
		}
		use, err := c.lastUse(ctx, nodes, id)
		if err != nil || use.UPID == "" {
			return id, err
		}
		if oldestID == 0 || use.endedAt().Before(oldestUse.endedAt()) {
			oldestID = id
			oldestUse = use
		}
	}
	if oldestID == 0 {
		return 0, c.noFreeID(s)
	}
	return oldestID, c.awaitLateCalls(s, oldestID, oldestUse)
}

// lastUse returns the newest task for an id on the nodes that a clone will be on.
// A late call to any other node cannot reach it.
func (c *Client) lastUse(ctx context.Context, nodes []string, id int) (newest listedTask, err error) {
	for _, node := range nodes {
		last, err := c.lastTask(ctx, node, id, "")
		if err != nil {
			return listedTask{}, err
		}
		if last.UPID != "" && (newest.UPID == "" || last.endedAt().After(newest.endedAt())) {
			newest = last
		}
	}
	return newest, nil
}

// awaitLateCalls delays the reuse of an id until any calls that were on their way to its
// last VM have arrived or timed out.
func (c *Client) awaitLateCalls(s *lookup, id int, use listedTask) error {
	// The time of first sight bounds the wait if the node's clock is ahead of ours.
	firstSeen := c.firstSeen.GetOrSet(use.UPID, time.Now())
	if max(time.Since(use.endedAt()), time.Since(firstSeen)) >= s.spec.Policy.BootSettle {
		return nil
	}
	return machine.Fail(machine.IDTaken, "id %d was in use until a moment ago", id).WithRemedy("Run the command again.").
		Waiting(fmt.Sprintf("any late calls to the last VM %d to pass", id))
}

func (c *Client) noFreeID(s *lookup) error {
	p := s.spec.Proxmox
	var volumes []string
	for _, id := range s.ids {
		if volume, blocked := c.blockedIDs.Get(id); blocked && s.isFree(id) {
			volumes = append(volumes, volume)
			// The next run must find out for itself whether the volume is still there.
			c.blockedIDs.Delete(id)
		}
	}
	if len(volumes) > 0 {
		return machine.Fail(machine.CloneFailed, "%s has no id to take, because of volumes that earlier VMs left: %s", s.spec.Name, list(volumes)).
			WithRemedy("Find each with `pvesm list STORAGE`, remove it with `pvesm free`, then run the command again.")
	}
	if p.VMID == 0 {
		return machine.Fail(machine.IDTaken, "all %d ids that %s may take between %d and %d are in use", len(s.ids), s.spec.Name, p.IDRange.First, p.IDRange.Last).
			WithRemedy("Widen `vmid_range` in the `muster:` block, or give the machine a `vmid`.")
	}
	holder := "a VM that the account cannot see"
	if r := s.read[p.VMID]; r != nil {
		holder = fmt.Sprintf("%q on node %s", r.Name, r.node)
	}
	return machine.Fail(machine.IDTaken, "id %d belongs to %s", p.VMID, holder).
		WithRemedy("Change `vmid`, or leave it out to have a free id chosen.")
}
