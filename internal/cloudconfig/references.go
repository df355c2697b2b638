package cloudconfig

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

// Lookup returns the value that the reference at ref stands for.
type Lookup func(ref machine.SecretRef) (*saltyaml.Node, error)

// references holds what is needed to read an sdb:// or secret-file: value.
type references struct {
	stores *Stores
	// secret holds the places that some password or token is read from.
	secret []storePath
	// lookup is nil where settings that are references stay unread.
	lookup Lookup
}

func (c *Config) findReferences() *references {
	found := &references{stores: c.host.stores()}
	addresses := map[string]bool{}
	note := func(leaf *saltyaml.Node, path []string) {
		if leaf.Address() != "" && slices.ContainsFunc(path, saltyaml.IsSecretKey) && !slices.Contains(path, "private_key") {
			addresses[leaf.Address()] = true
		}
	}
	withoutStores(c.host.cloud).Without("providers").Walk(note)
	c.musterBlock.Without().Walk(note)
	found.stores.settings.Get(vaultKey).Without().Walk(note)
	for _, definitions := range []map[string]saltyaml.Field{c.providers, c.profiles} {
		for definition := range maps.Values(definitions) {
			definition.Value.Walk(note)
		}
	}
	for address := range addresses {
		found.secret = append(found.secret, found.stores.storePaths(address)...)
	}
	return found
}

// leadsToSecret reports whether a password or token is read from where address leads,
// however either is spelled.
func (r *references) leadsToSecret(address string) bool {
	holdsSecret := func(path storePath) bool { return slices.ContainsFunc(r.secret, path.overlaps) }
	return len(r.secret) > 0 && slices.ContainsFunc(r.stores.storePaths(address), holdsSecret)
}

// With returns the configuration as a run sees it: a setting that is no secret,
// and is written as a reference, is read through lookup. Without With it counts
// as set to something valid.
func (c *Config) With(lookup Lookup) *Config {
	bound := *c
	bound.references = &references{stores: c.references.stores, secret: c.references.secret, lookup: lookup}
	if hasSettingReference(c.musterBlock) || hasSettingReference(c.host.cloud.Without("muster", vaultKey)) {
		bound.host.sources = nil // sources are recorded only while the folder is being loaded
		bound.readOwnSettings()
	}
	return &bound
}

func hasSettingReference(root *saltyaml.Node) (found bool) {
	root.Without().Walk(func(leaf *saltyaml.Node, path []string) {
		found = found || isReference(leaf) && !slices.ContainsFunc(path, saltyaml.IsSecretKey)
	})
	return found
}

func isReference(value *saltyaml.Node) bool { return value.Is(saltyaml.Secret) && value.Ref().Indirect }

// check reports what is wrong with a value that may be a reference, without looking it
// up.
func (r *references) check(value *saltyaml.Node) error {
	if r == nil || value.Address() == "" {
		return nil
	}
	_, err := r.stores.Locate(value.Address())
	return err
}

// checkPublic refuses a reference that seems to lead to a secret.
func (r *references) checkPublic(value *saltyaml.Node) error {
	reference, _ := saltyaml.ParseReference(value.Address()) // check reports one that is malformed
	if r.leadsToSecret(value.Address()) || saltyaml.IsSecretKey(reference.Name()) || saltyaml.IsSecretKey(value.Ref().Key[len(value.Ref().Key)-1]) {
		return errors.New("refers to a secret, and its value is stored in workflow history; " +
			"a guest gets secrets through minion, grains or script_env")
	}
	return nil
}

// setting returns value, or what it refers to. That is nil where it is unknown.
func (s section) setting(key string, value *saltyaml.Node) *saltyaml.Node {
	if !isReference(value) {
		return value
	}
	if s.references == nil || s.prefix == "" && (key == "provider" || key == "extends") {
		s.refuse(key, "cannot be a reference, as it says what else is to be read; write the value itself")
		return nil
	}
	if err := s.references.checkPublic(value); err != nil {
		s.refuse(key, err.Error())
		return nil
	}
	found := s.lookUp(key, value)
	if found != nil && saltyaml.ShowsSecret(key, found) {
		return &saltyaml.Node{Kind: saltyaml.Secret, At: value.At}
	}
	return found
}

func (s section) lookUp(key string, value *saltyaml.Node) *saltyaml.Node {
	if err := s.references.check(value); err != nil {
		s.refuse(key, err.Error())
		return nil
	}
	// A reference that is in no file came with a request, which is already refused for that.
	if s.references == nil || s.references.lookup == nil || value.Ref().IsZero() {
		return nil
	}
	found, err := s.references.lookup(value.Ref())
	if err != nil {
		s.refuse(key, "cannot be looked up: "+err.Error())
		return nil
	}
	return found
}

// withSettings returns the mapping with the references under keys looked up.
func (s section) withSettings(keys ...string) *saltyaml.Node {
	mapping := s.node.Without()
	for i, field := range mapping.Fields {
		if !slices.Contains(keys, field.Key) {
			continue
		}
		known := func(value *saltyaml.Node) *saltyaml.Node {
			if found := s.setting(field.Key, value); found != nil && found.Kind != saltyaml.Secret {
				return found
			}
			return value
		}
		value := *known(field.Value)
		value.Items = slices.Clone(value.Items)
		for j, item := range value.Items {
			value.Items[j] = known(item)
		}
		mapping.Fields[i].Value = &value
	}
	return mapping
}

// refuse reports a problem with a reference itself. Unlike fail, it does so even while
// the reference is unread.
func (s section) refuse(key, why string) {
	s.report.fail(s.position(key), "%s%s %s", s.prefix, key, why)
}

// dependsOnUnreadReference reports whether a message about key may be caused only by a reference
// that has not been looked up. The run that looks it up reports the problem if it is
// real.
func (s section) dependsOnUnreadReference(key, remark string) bool {
	if s.references == nil || s.references.lookup != nil {
		return false
	}
	return slices.ContainsFunc(s.fields(), func(field saltyaml.Field) bool {
		unread := isReference(field.Value) || slices.ContainsFunc(field.Value.Items, isReference)
		return unread && !saltyaml.IsSecretKey(field.Key) && (field.Key == key || strings.Contains(remark, field.Key))
	})
}

// secretPath returns the file that the value of key names, for a key such as private_key
// whose value was concealed as a secret. The path is "" for a reference that is not
// looked up.
func (s section) secretPath(key string) (path string, ok bool) {
	value := s.node.Get(key)
	var found *saltyaml.Node
	if isReference(value) {
		found = s.lookUp(key, value)
		if found == nil {
			return "", true
		}
	} else if root, err := ReadSource(value.Ref(), nil); err == nil {
		found = root.Find(value.Ref().Key)
	}
	if !found.Is(saltyaml.Scalar) {
		return "", false
	}
	path = saltyaml.Absolute(s.dir, found.Text)
	return path, checkReadable(path) == nil
}

// Offline returns the configuration in which a setting that is a reference is reported
// as a problem. It is for callers that need a complete Spec or none.
func (c *Config) Offline() *Config {
	return c.With(func(machine.SecretRef) (*saltyaml.Node, error) { return nil, errors.New("only a run does that") })
}
