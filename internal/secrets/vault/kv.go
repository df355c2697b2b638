package vault

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/vault/api"

	"example.com/muster/machine"
)

// Absent is a path that has no secret.
type Absent struct{ *machine.Failure }

func (a Absent) Unwrap() error { return a.Failure }

// readKV looks for the mount again if the one that it remembers finds nothing, as
// it may have been moved or upgraded.
func (c *Client) readKV(ctx context.Context, client *api.Client, path string) (map[string]any, error) {
	mount, version, known := c.knownMount(path)
	if known {
		fields, err := c.readFrom(ctx, client, mount, version, path)
		if !isForbidden(err) && machine.CodeOf(err) != machine.SecretMissing {
			return fields, err
		}
	}
	mount, version, err := c.findMount(ctx, client, path)
	if err != nil {
		return nil, err
	}
	return c.readFrom(ctx, client, mount, version, path)
}

func (c *Client) knownMount(path string) (mount string, version int, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for mount, version := range c.mounts {
		if strings.HasPrefix(path, mount) {
			return mount, version, true
		}
	}
	return "", 0, false
}

// findMount asks what any token may ask that can read below the mount.
func (c *Client) findMount(ctx context.Context, client *api.Client, path string) (mount string, version int, err error) {
	about, err := client.Logical().ReadWithContext(ctx, "sys/internal/ui/mounts/"+path)
	if err != nil || about == nil {
		return "", 1, err
	}
	mount, _ = about.Data["path"].(string)
	options, _ := about.Data["options"].(map[string]any)
	version = 1
	if options["version"] == "2" {
		version = 2
	}
	if mount != "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.mounts[mount] = version
	}
	return mount, version, nil
}

func (c *Client) readFrom(ctx context.Context, client *api.Client, mount string, version int, path string) (map[string]any, error) {
	asked := path
	if below := strings.TrimPrefix(path+"/", mount); version == 2 && !strings.HasPrefix(below, "data/") {
		asked = strings.TrimSuffix(mount+"data/"+below, "/")
	}
	secret, err := client.Logical().ReadWithContext(ctx, asked)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", asked, err)
	case secret == nil:
		return nil, Absent{machine.Fail(machine.SecretMissing, "%s has no secret at %s", c, path).
			WithRemedy("Correct the reference, or write the secret with `vault kv put %s KEY=-`.", path)}
	case len(secret.Data) == 0:
		return nil, Absent{machine.Fail(machine.SecretMissing, "%s has no secret at %s: %s", c, path, oneLine(secret.Warnings)).
			WithRemedy("Give the path as `vault kv get` takes it, starting with its mount.")}
	case version == 1:
		return secret.Data, nil
	}
	if fields, ok := secret.Data["data"].(map[string]any); ok {
		return fields, nil
	}
	metadata, _ := secret.Data["metadata"].(map[string]any)
	if metadata["destroyed"] == true {
		return nil, machine.Fail(machine.SecretMissing, "the latest version of %s in %s is destroyed", path, c).
			WithRemedy("Write it again with `vault kv put %s KEY=-`.", path)
	}
	return nil, machine.Fail(machine.SecretMissing, "the latest version of %s in %s was deleted at %v", path, c, metadata["deletion_time"]).
		WithRemedy("Bring it back with `vault kv undelete -versions=%v %s`, or write a new one.", metadata["version"], path)
}
