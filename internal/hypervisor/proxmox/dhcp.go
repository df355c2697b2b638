package proxmox

import (
	"context"
	"net/http"
	"slices"

	"example.com/muster/machine"
)

// defaultToDHCP gives a new Linux VM `ipconfig0: ip=dhcp` if nothing else would bring
// up its network. Proxmox leaves a NIC without an ipconfig off the cloud-init drive,
// and a cloud image then leaves that NIC down.
func (c *Client) defaultToDHCP(ctx context.Context, vm machine.VM, spec machine.Spec) error {
	settings := spec.Proxmox.Settings
	_, set := settings["ipconfig0"]
	deleted := slices.Contains(words(settings["delete"]), "ipconfig0")
	// A profile that says where its clones answer relies on the template's own network settings.
	if spec.Guest.Linux == nil || spec.Guest.Address != "" || set || deleted {
		return nil
	}
	_, err := c.edit(ctx, vm, func(r *record) (params, error) {
		// After the first boot, a changed drive would make cloud-init take the guest for a new one.
		booted := r.Running || r.Marker.Phase.Reached(machine.Customize)
		if booted || !r.CloudInit || hasCloudInitNetwork(r.config) {
			return nil, nil
		}
		return params{"ipconfig0": "ip=dhcp"}, nil
	})
	if statusOf(err) == http.StatusForbidden {
		return nil // the profile did not ask for this, and the template may not need it
	}
	return err
}

func hasCloudInitNetwork(config map[string]string) bool {
	for key := range config {
		if keyPrefix(key) == "ipconfig" {
			return true
		}
	}
	return parseProperties(config["cicustom"])["network"] != ""
}
