package proxmox

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/muster/machine"
)

// maxListed bounds how many names a message lists.
const maxListed = 20

// template reads what a clone would copy: the source or its snapshot.
func (c *Client) template(ctx context.Context, p *machine.Proxmox, all *listing) (*record, error) {
	listed := all.rows
	if row, ok := listed[p.TemplateID]; ok && row.Type == "qemu" {
		return c.readSource(ctx, p, row.Node)
	} else if !ok && p.TemplateID >= minID && p.TemplateID <= maxID {
		if taken, err := c.taken(ctx, p.TemplateID); err != nil {
			return nil, err
		} else if taken {
			return nil, c.denied(fmt.Sprintf("VM.Audit on the template, /vms/%d", p.TemplateID))
		}
	}
	var templates []string
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		if row := listed[id]; row.Type == "qemu" && row.Template.truthy() {
			templates = append(templates, fmt.Sprintf("%d (%s on %s)", id, row.Name, row.Node))
		}
	}
	return nil, machine.Fail(machine.TemplateMissing, "there is no VM %d to clone; the account sees these templates: %s", p.TemplateID, list(templates)).
		WithRemedy("Set `clone_from` in the profile to a template's id.")
}

func (c *Client) readSource(ctx context.Context, p *machine.Proxmox, node string) (*record, error) {
	// A clone does not get pending changes, which are otherwise shown as if applied.
	source, err := c.queryConfig(ctx, node, p.TemplateID, params{"current": "1"})
	switch {
	case err != nil:
		return nil, err
	case source.lock() == "suspended":
		return nil, hibernated(source)
	case p.Snapshot == "":
		return source, nil
	}
	snapshot, err := c.queryConfig(ctx, node, p.TemplateID, params{"snapshot": p.Snapshot})
	if text := textOf(err); strings.Contains(text, "snapshot") && !contended(text) {
		return nil, machine.Fail(machine.TemplateMissing, "VM %d has no snapshot %q", p.TemplateID, p.Snapshot).
			WithRemedy("Correct `clone_snapshot` in the profile, or leave it out.")
	}
	if err != nil {
		return nil, err
	}
	// A snapshot's description is that of the snapshot, not the VM's notes.
	snapshot.config["description"] = source.config["description"]
	source.config = snapshot.config
	return source, nil
}

func list(names []string) string {
	if len(names) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), len(names)-maxListed)
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// route is how a clone gets to its node and storage.
type route struct {
	// target and storage go in the clone request.
	target, storage string
	// migrates is set where the clone is made beside the template and then moved.
	migrates bool
}

func isLinked(p *machine.Proxmox, template *record) bool {
	if p.Full == nil {
		return template.Template
	}
	return !*p.Full
}

func (c *Client) routeFor(ctx context.Context, p *machine.Proxmox, template *record) (route, error) {
	linked := isLinked(p, template)
	misplaced := func(format string, args ...any) error {
		return machine.Fail(machine.PlacementInvalid, format, args...).WithRemedy("Set `clone_full: 1` in the profile, or leave out what the message names.")
	}
	switch {
	case linked && !template.Template:
		return route{}, misplaced("VM %d is not a template, so `clone_full: 0` cannot make a linked clone of it", template.id)
	case linked && p.Storage != "":
		return route{}, misplaced("a linked clone stays on its template's storage, so `storage` cannot be set")
	case linked && p.Format != "":
		return route{}, misplaced("a linked clone keeps its template's format, so `clone_format` cannot be set")
	case p.Node == "" || p.Node == template.node:
		return route{storage: p.Storage}, nil
	}
	available, err := c.storages(ctx, template.node)
	if err != nil {
		return route{}, err
	}
	for _, key := range slices.Sorted(maps.Keys(template.config)) {
		drive := parseDrive(template.config[key])
		isISO := isDrive(key) && drive["media"] == "cdrom" && !drive.isCloudInitDrive() && drive.storage() != ""
		// A storage that the account cannot list may well be shared.
		if storage, visible := available[drive.storage()]; isISO && visible && !storage.Shared.truthy() {
			return route{}, machine.Fail(machine.PlacementInvalid, "a clone cannot leave node %s for `host` %s, as %s has %s, on storage that is not shared",
				template.node, p.Node, key, drive[""]).WithRemedy("Eject that image from the template, or leave out `host`.")
		}
	}
	involved := template.storages()
	if p.Storage != "" {
		involved = append(involved, p.Storage)
	}
	local := slices.IndexFunc(involved, func(id string) bool { return !available[id].Shared.truthy() })
	switch _, besideTemplate := available[p.Storage]; {
	case local < 0:
		return route{target: p.Node, storage: p.Storage}, nil
	case linked:
		return route{}, misplaced("a linked clone cannot leave node %s for `host` %s, as storage %s is not shared", template.node, p.Node, involved[local])
	case besideTemplate:
		return route{storage: p.Storage, migrates: true}, nil
	}
	return route{migrates: true}, nil
}

// moveToPoolAndNode returns nil once a finished clone is in its pool and on its node.
func (c *Client) moveToPoolAndNode(ctx context.Context, s *lookup, r *record, progress *machine.CloneProgress) error {
	p := s.spec.Proxmox
	if s.notSeenInPool(r) {
		if err := c.joinPool(ctx, r, p.Pool); err != nil {
			return err
		}
	}
	if !s.onOtherNode(r) {
		return nil
	}
	request := params{"target": p.Node}
	if p.Storage != "" && !slices.Equal(r.storages(), []string{p.Storage}) {
		request["targetstorage"] = p.Storage
	}
	var started string
	if err := c.call(ctx, http.MethodPost, r.path()+"/migrate", request, &started); err != nil {
		return c.unlessGone(ctx, r, err)
	}
	progress.Task = started
	progress.VMID = r.ID
	return moveUnderWay(r.id)
}

// joinPool adds a clone to its pool, in case its task was killed just before that last
// step.
func (c *Client) joinPool(ctx context.Context, r *record, pool string) error {
	held, err := c.privileges(ctx, "/pool/"+pool)
	if err != nil || !held.has("Pool.Audit") {
		return err // without it the list shows no pools, so nothing is known to be amiss
	}
	// The clone may have ended since the lookup.
	listed, err := c.resources(ctx)
	if err != nil || listed.rows[r.id].Pool != "" {
		return err
	}
	if _, ok := listed.rows[r.id]; !ok {
		return changedMeanwhile(r.id)
	}
	// A nested pool's name cannot be part of a path, and version 7 has only the path.
	if strings.Contains(pool, "/") {
		return c.call(ctx, http.MethodPut, "/pools", params{"poolid": pool, "vms": r.ID}, nil)
	}
	return c.call(ctx, http.MethodPut, "/pools/"+url.PathEscape(pool), params{"vms": r.ID}, nil)
}

func moveUnderWay(id int) *machine.Wait {
	return machine.Fail(machine.CloneFailed, "VM %d has not reached its node", id).
		WithRemedy("Look at the migration in Proxmox. Run the command again to go on waiting, or raise the clone phase's timeout in the `muster:` block.").
		Waiting(fmt.Sprintf("VM %d to move to its node", id))
}
