package proxmox

import (
	"context"
	"net/http"
	"strings"

	"example.com/muster/internal/hostkey"
	"example.com/muster/machine"
)

// HostKeys reads the guest's public SSH host keys through its agent. It returns a
// Wait while the agent is silent or the guest has yet to make them, and none if the
// agent does not read files.
func (c *Client) HostKeys(ctx context.Context, vm machine.VM) ([]string, error) {
	r, err := c.reread(ctx, vm)
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, path := range hostkey.Files() {
		var file struct {
			Content string `json:"content"`
		}
		err := c.callAgent(ctx, r, http.MethodGet, "file-read", params{"file": path}, &file)
		switch text := textOf(err); {
		case strings.Contains(text, "No such file"), strings.Contains(text, "frozen"):
			continue
		case strings.HasPrefix(text, "Agent error"):
			return keys, nil // the command is blocked, as in Red Hat's packages
		case err != nil:
			return nil, err
		}
		if key, ok := hostkey.Parse(file.Content); ok {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, machine.Fail(machine.GuestUnreachable, "the guest agent of VM %d finds no SSH host key in /etc/ssh", r.id).
			WithRemedy("Have the template make its host keys at first boot.").Waiting("the guest to make its SSH host keys")
	}
	return keys, nil
}
