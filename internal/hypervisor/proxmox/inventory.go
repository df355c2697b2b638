package proxmox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"example.com/muster/machine"
)

// maxNICs is how many network devices a VM can have.
const maxNICs = 32

var (
	errFree   = errors.New("no VM has that id")
	errHidden = errors.New("the VM with that id is hidden from the account")
)

// taken reports whether an id is in use. The request needs no privilege, so it also covers
// VMs that the account cannot see.
func (c *Client) taken(ctx context.Context, id int) (bool, error) {
	err := c.get(ctx, "/cluster/nextid", params{"vmid": strconv.Itoa(id)}, nil)
	if statusOf(err) == http.StatusBadRequest && saysIDTaken.MatchString(textOf(err)) {
		return true, nil
	}
	return false, err
}

// record is one reading of a VM's configuration.
type record struct {
	machine.VM
	id     int
	node   string
	config map[string]string
	// numeric has the keys whose values came as numbers.
	numeric    map[string]bool
	unreadable *unreadableMarker
	// building is set if the marker, as it was read, is that of an unfinished machine.
	building bool
	// power is zero unless it was read too.
	power powerStatus
}

func (r *record) path() string { return qemuPath(r.node, r.id) }
func (r *record) lock() string { return r.config["lock"] }

func (r *record) isContainer() bool { return r.config == nil }

// missingDrives lists the drives of source that r lacks.
func (r *record) missingDrives(source *record) []string {
	var missing []string
	for _, key := range slices.Sorted(maps.Keys(source.config)) {
		if isDrive(key) && r.config[key] == "" {
			missing = append(missing, key)
		}
	}
	return missing
}

// storages lists where the volumes that a clone would copy are.
func (r *record) storages() []string {
	set := map[string]bool{}
	for key, value := range r.config {
		if drive := parseDrive(value); isDrive(key) && (drive.isDisk() || drive.isCloudInitDrive()) && drive.storage() != "" {
			set[drive.storage()] = true
		}
	}
	return slices.Sorted(maps.Keys(set))
}

func (c *Client) readConfig(ctx context.Context, node string, id int) (*record, error) {
	r, err := c.queryConfig(ctx, node, id, nil)
	if err == nil {
		c.markers.add(r)
	}
	return r, err
}

func (c *Client) queryConfig(ctx context.Context, node string, id int, query params) (*record, error) {
	var raw map[string]json.RawMessage
	if err := c.get(ctx, qemuPath(node, id)+"/config", query, &raw); err != nil {
		return nil, err
	}
	r := &record{id: id, node: node, config: map[string]string{}, numeric: map[string]bool{}}
	for key, text := range raw {
		var value scalar
		_ = value.UnmarshalJSON(text) // it takes anything
		r.config[key] = string(value)
		r.numeric[key] = text[0] == '-' || text[0] >= '0' && text[0] <= '9'
		r.CloudInit = r.CloudInit || isDrive(key) && parseDrive(string(value)).isCloudInitDrive()
	}
	if r.config["digest"] == "" {
		return nil, fmt.Errorf("the configuration of VM %d came without a digest", id)
	}
	r.ID = strconv.Itoa(id)
	r.Name = r.config["name"]
	r.Template = truthy(r.config["template"])
	r.Protected = truthy(r.config["protection"])
	r.Identity.UUID = strings.ToLower(parseProperties(r.config["smbios1"])["uuid"])
	for n := range maxNICs {
		nic, present := r.config["net"+strconv.Itoa(n)]
		if !present {
			continue
		}
		if mac := parseNIC(nic)["macaddr"]; mac != "" {
			r.Identity.MACs = append(r.Identity.MACs, strings.ToLower(mac))
		}
	}
	r.Marker, r.unreadable = findMarker(r.config["description"], r.VM)
	r.building = r.Marker != nil && !r.Marker.Ready() && !r.Marker.Created && !r.Marker.Adopted
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastNode[id] = node
	return r, nil
}

func (c *Client) readOn(ctx context.Context, node string, id int) (*record, error) {
	r, err := c.readConfig(ctx, node, id)
	if err != nil {
		return nil, err
	}
	return r, c.readPower(ctx, r)
}

// movedOrDeleted reports whether a VM has moved or gone since it was listed. An
// account confined to a pool is told 403 of a VM that has gone.
func movedOrDeleted(err error) bool {
	return statusOf(err) == http.StatusForbidden || saysNoConfig.MatchString(textOf(err))
}

// load reads the VM with that id wherever it is, or returns errFree or errHidden.
func (c *Client) load(ctx context.Context, id int) (*record, error) {
	c.mu.Lock()
	node := c.lastNode[id]
	c.mu.Unlock()
	// The cluster's list is large, so the last known node is tried first. An error here is
	// ignored, as locate will report it if it lasts.
	if node != "" {
		if r, err := c.readOn(ctx, node, id); err == nil {
			return r, nil
		}
		c.mu.Lock()
		delete(c.lastNode, id)
		c.mu.Unlock()
		if taken, err := c.taken(ctx, id); err == nil && !taken {
			return nil, errFree
		}
	}
	return c.locate(ctx, id)
}

func (c *Client) locate(ctx context.Context, id int) (*record, error) {
	var outcome error
	for range 3 {
		listed, err := c.resources(ctx)
		if err != nil {
			return nil, err
		}
		row, ok := listed.rows[id]
		switch {
		case !ok:
			taken, err := c.taken(ctx, id)
			if err != nil {
				return nil, err
			}
			if !taken {
				return nil, errFree
			}
			outcome = errHidden
		case row.Type != "qemu":
			return container(row), nil
		default:
			r, err := c.readOn(ctx, row.Node, id)
			if !movedOrDeleted(err) {
				return r, err
			}
			outcome = changedMeanwhile(id)
		}
	}
	return nil, outcome
}

// container returns the record of an LXC container. Containers share ids and names with
// VMs, and are never ours.
func container(row resource) *record {
	return &record{id: row.ID.number(), node: row.Node, VM: machine.VM{ID: string(row.ID), Name: string(row.Name)}}
}

// write changes a VM's configuration unless it has changed since r was read.
func (c *Client) write(ctx context.Context, r *record, changes params) error {
	changes = maps.Clone(changes)
	changes["digest"] = r.config["digest"]
	return c.call(ctx, http.MethodPut, r.path()+"/config", changes, nil)
}

type node struct {
	Name        string `json:"node"`
	Status      string `json:"status"`
	Fingerprint string `json:"ssl_fingerprint"`
}

func (c *Client) nodes(ctx context.Context) ([]node, error) {
	var nodes []node
	err := c.get(ctx, "/nodes", nil, &nodes)
	return nodes, err
}

// offlineNodes leaves out a node whose status is "unknown", as it may still answer.
func (c *Client) offlineNodes(ctx context.Context) (map[string]bool, error) {
	nodes, err := c.nodes(ctx)
	offline := map[string]bool{}
	for _, n := range nodes {
		if n.Status == "offline" {
			offline[n.Name] = true
		}
	}
	return offline, err
}

type storage struct {
	ID      string `json:"storage"`
	Content string `json:"content"`
	Shared  scalar `json:"shared"`
}

// storages lists those on a node that the account may use.
func (c *Client) storages(ctx context.Context, node string) (map[string]storage, error) {
	var rows []storage
	if err := c.get(ctx, nodePath(node)+"/storage", params{"enabled": "1"}, &rows); err != nil {
		return nil, err
	}
	byID := map[string]storage{}
	for _, row := range rows {
		byID[row.ID] = row
	}
	return byID, nil
}
