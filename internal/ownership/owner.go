package ownership

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"example.com/muster/machine"
)

// Owner is the site's name in markers. It comes from the master, never from the
// state folder, so that losing the folder loses no VM.
func (f *Finder) Owner(ctx context.Context, spec machine.Spec) (string, error) {
	if spec.Site != "" {
		return spec.Site, nil
	}
	if len(spec.Masters) == 0 {
		return "", machine.Fail(machine.BadInput, "there is no way to tell which VMs are this site's").
			WithRemedy("Set masters, or site, in the muster: block.")
	}
	return f.ownerFrom(ctx, spec.Masters[0])
}

// derivedOwner begins a site's name that comes from a master's key.
const derivedOwner = "master-"

func (f *Finder) ownerFrom(ctx context.Context, settings machine.Master) (string, error) {
	master, err := f.Masters.Open(settings)
	if err != nil {
		return "", err
	}
	fingerprint, err := master.MasterKey(ctx)
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(fingerprint))
	return derivedOwner + hex.EncodeToString(sum[:8]), nil
}

// IsAlsoOwner reports whether owner is the name that any of the masters gives the
// site, so that their order in the files makes no difference.
func (f *Finder) IsAlsoOwner(ctx context.Context, spec machine.Spec, owner string) (bool, error) {
	if spec.Site != "" || !strings.HasPrefix(owner, derivedOwner) {
		return false, nil
	}
	for _, master := range spec.Masters {
		name, err := f.ownerFrom(ctx, master)
		if err != nil || name == owner {
			return err == nil, err
		}
	}
	return false, nil
}

// FormerOwnerRemedy tells the user how to get back VMs that were built under an earlier
// name of this site.
func FormerOwnerRemedy(owner string) string {
	return fmt.Sprintf("If that was this site's name, as before the master's key was replaced, set `site: %q` in the muster: block. "+
		"Or use `starter adopt`, which takes over a machine whose key this master accepts.", owner)
}
