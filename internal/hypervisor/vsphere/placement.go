package vsphere

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/machine"
)

// placement is where a clone goes.
type placement struct {
	inventory *inventory
	template  *record
	// source is the template's place in the inventory.
	source                   *entity
	datacenter, folder, pool *entity
	// host and storage are nil where the profile names none.
	host, storage *entity
}

// findPlacement resolves where a clone goes, using an inventory no older than since. It
// reads the template in the given detail.
func (c *Client) findPlacement(ctx context.Context, spec machine.Spec, since time.Time, d detail) (*placement, error) {
	wanted := spec.VSphere
	cat, err := c.catalog(ctx, since)
	if err != nil {
		return nil, err
	}
	inv := cat.inventory(cat.candidatesFor(wanted.Template)...)
	p := &placement{inventory: inv}
	if p.datacenter, err = inv.find(query{what: "datacenter", key: "datacenter", typed: wanted.Datacenter, accept: ofKind("Datacenter")}); err != nil {
		return nil, err
	}
	if err := c.findTemplate(ctx, cat, p, wanted, d); err != nil {
		return nil, err
	}
	if err := p.findCompute(wanted); err != nil {
		return nil, err
	}
	p.datacenter = p.pool.datacenter()
	if err := p.findFolder(wanted); err != nil {
		return nil, err
	}
	p.storage, err = inv.findStorage("datastore", wanted.Datastore, p.datacenter)
	if err == nil && p.storage == nil && p.source.datacenter() != p.datacenter {
		err = machine.Fail(machine.PlacementInvalid, "the template's datastore is not in the datacenter of %s", p.pool.path()).WithRemedy("Set `datastore` in the profile.")
	}
	return p, err
}

func (c *Client) findTemplate(ctx context.Context, cat *catalog, p *placement, wanted *machine.VSphere, d detail) error {
	home, err := p.inventory.find(query{what: "datacenter", key: "clonefrom_datacenter", typed: wanted.TemplateDatacenter, accept: ofKind("Datacenter")})
	if err != nil {
		return err
	}
	q := query{what: "template or VM", key: "clonefrom", typed: wanted.Template, accept: ofKind(vmType), datacenter: cmp.Or(home, p.datacenter)}
	if p.source, err = p.inventory.find(q); err != nil {
		// Only the suggestions in a message need every VM.
		if _, fuller := cat.inventory(cat.allVMs()...).find(q); fuller != nil {
			err = fuller
		}
	}
	if err == nil && p.source != nil {
		p.template, err = c.load(ctx, p.source.ref, d)
	} else if failure := failureOf(err); failure != nil {
		failure.Code = machine.TemplateMissing
		failure.Remedy += " For one in another datacenter, set `clonefrom_datacenter`."
	}
	switch {
	case err != nil:
		return err
	case p.template == nil || !p.template.configured():
		return machine.Fail(machine.TemplateMissing, "vCenter cannot read the template %q", wanted.Template).
			WithRemedy("Check `clonefrom` in the profile, and that the template's host and datastore are connected.")
	}
	return nil
}

func (p *placement) findCompute(wanted *machine.VSphere) error {
	inv := p.inventory
	cluster, err := inv.find(query{what: "cluster", key: "cluster", typed: wanted.Cluster, accept: ofKind("ClusterComputeResource"), datacenter: p.datacenter})
	if err != nil {
		return err
	}
	if p.host, err = inv.find(query{what: "host", key: "host", typed: wanted.Host, accept: ofKind("HostSystem"), datacenter: p.datacenter}); err != nil {
		return err
	}
	compute := cmp.Or(cluster, p.host.compute())
	p.pool, err = inv.find(query{
		what: "resource pool", key: "resourcepool", typed: wanted.ResourcePool, accept: ofKind("ResourcePool"), datacenter: p.datacenter,
		nested: true, prefer: func(e *entity) bool { return e.within(compute) },
	})
	if err != nil {
		return err
	}
	if p.pool == nil && compute == nil {
		p.pool = inv.get(p.template.raw.ResourcePool)
		compute = inv.get(p.template.raw.Runtime.Host).compute()
	}
	if roots := inv.where(func(e *entity) bool { return e.is("ResourcePool") && e.parent == compute }); p.pool == nil && compute != nil && len(roots) > 0 {
		p.pool = roots[0]
	}
	switch {
	case p.pool == nil || !p.pool.within(p.datacenter):
		return machine.Fail(machine.PlacementInvalid, "the profile leads to no resource pool that the account can see in that datacenter").
			WithRemedy("Set `cluster`, `resourcepool` or `host` in the profile, and give the provider's `user` access to it.")
	case p.host != nil && p.host.compute() != p.pool.compute():
		return machine.Fail(machine.PlacementInvalid, "the host %s does not serve the resource pool %s", p.host.path(), p.pool.path()).
			WithRemedy("Correct or remove `host` in the profile, or change `cluster` or `resourcepool`.")
	}
	return nil
}

// findFolder defaults as salt-cloud does: to the top of a named datacenter, and
// otherwise to the template's folder.
func (p *placement) findFolder(wanted *machine.VSphere) (err error) {
	inv := p.inventory
	top := inv.vmFolders[p.datacenter]
	p.folder, err = inv.find(query{
		what: "VM folder", key: "folder", typed: wanted.Folder, datacenter: p.datacenter, nested: true,
		accept: func(e *entity) bool {
			top := inv.vmFolders[e.datacenter()]
			return e.is("Folder") && top != nil && e.within(top)
		},
		prefer: func(e *entity) bool {
			return strings.Contains(wanted.Folder, "/") && e.path() == top.path()+"/"+strings.Trim(wanted.Folder, "/")
		},
	})
	if err != nil || p.folder != nil {
		return err
	}
	p.folder = top
	if wanted.Datacenter == "" && p.source.parent != nil && p.source.within(p.datacenter) {
		p.folder = p.source.parent
	}
	if p.folder == nil {
		return machine.Fail(machine.PlacementInvalid, "the account cannot see the top VM folder of the datacenter").WithRemedy("Set `folder` in the profile.")
	}
	return nil
}

// templateDatastore is where a clone goes by default, or nil if that is hidden.
func (p *placement) templateDatastore() *entity {
	var file object.DatastorePath
	file.FromString(p.template.raw.Config.Files.VmPathName)
	datastore, _ := p.inventory.findStorage("datastore", file.Datastore, p.source.datacenter())
	return datastore
}

func (inv *inventory) findStorage(key, typed string, datacenter *entity) (*entity, error) {
	return inv.find(query{what: "datastore or datastore cluster", key: key, typed: typed, accept: ofKind("Datastore", "StoragePod"), datacenter: datacenter})
}

// datastoreForClone asks Storage DRS only for its advice. Applying the
// recommendation would start a task that cannot be found again from the template.
func (c *Client) datastoreForClone(ctx context.Context, spec machine.Spec, p *placement, request types.VirtualMachineCloneSpec) (*entity, error) {
	if !p.storage.is("StoragePod") {
		return p.storage, nil
	}
	var advice *types.StoragePlacementResult
	err := c.call(ctx, "choose a datastore in "+p.storage.name, func(vim *vim25.Client) (err error) {
		advice, err = object.NewStorageResourceManager(vim).RecommendDatastores(ctx, types.StoragePlacementSpec{
			Type: string(types.StoragePlacementSpecPlacementTypeClone), Vm: &p.template.ref, Folder: &p.folder.ref,
			CloneName: escape(spec.Name), CloneSpec: &request, PodSelectionSpec: types.StorageDrsPodSelectionSpec{StoragePod: &p.storage.ref},
		})
		return err
	})
	// Those two are the answers of a datastore cluster with Storage DRS turned off.
	if isFault[*types.InvalidArgument](err) || isFault[*types.NotSupported](err) {
		return c.datastoreWithMostSpace(ctx, p.inventory, p.storage)
	}
	if err != nil {
		return nil, err
	}
	for _, recommendation := range advice.Recommendations {
		for _, action := range recommendation.Action {
			if placing, ok := action.(*types.StoragePlacementAction); ok && p.inventory.get(&placing.Destination) != nil {
				return p.inventory.get(&placing.Destination), nil
			}
		}
	}
	if advice.DrsFault != nil {
		return nil, machine.Fail(machine.PlacementInvalid, "Storage DRS finds no place for %s in %q: %s", spec.Name, p.storage.name, advice.DrsFault.Reason).
			WithRemedy("Make room there, or change `datastore` in the profile.")
	}
	return c.datastoreWithMostSpace(ctx, p.inventory, p.storage)
}

// datastoreWithMostSpace returns the usable member of a datastore cluster with the most free
// space. A plain datastore stands for itself.
func (c *Client) datastoreWithMostSpace(ctx context.Context, inv *inventory, storage *entity) (*entity, error) {
	if !storage.is("StoragePod") {
		return storage, nil
	}
	var best *entity
	var mostFree int64
	for _, member := range inv.where(func(e *entity) bool { return e.parent == storage }) {
		var datastore mo.Datastore
		if err := c.properties(ctx, member.ref, &datastore, "summary"); err != nil {
			return nil, err
		}
		s := datastore.Summary
		if s.Accessible && cmp.Or(s.MaintenanceMode, "normal") == "normal" && s.FreeSpace > mostFree {
			best = member
			mostFree = s.FreeSpace
		}
	}
	if best == nil {
		return nil, machine.Fail(machine.PlacementInvalid, "the datastore cluster %q has no usable datastore", storage.name).WithRemedy("Change `datastore` in the profile.")
	}
	return best, nil
}
