package cloudconfig

import (
	"cmp"
	"maps"
	"slices"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/internal/suggest"
	"example.com/muster/machine"
)

func readTaskQueues(muster section) map[string]string {
	s := muster.child("task_queues")
	queues := map[string]string{}
	s.references = nil // every worker must find the same, whichever secrets it holds
	for _, field := range s.fields() {
		queue := s.line(field.Key)
		if err := machine.CheckName(queue); err != nil && !isReference(field.Value) {
			s.fail(field.Key, "must be the name of a task queue, but %v", err)
		} else if queue != machine.SharedQueue {
			queues[field.Key] = queue
		}
	}
	return queues
}

// warnUnknownQueueProviders warns about each unknown provider in task_queues. If it is a
// misspelling, the real provider's work would go to the shared queue.
func (c *Config) warnUnknownQueueProviders(queues section) {
	for _, field := range queues.fields() {
		if _, known := c.providers[field.Key]; !known {
			c.findings.warn(field.At, "muster.task_queues names the unknown provider %q%s",
				field.Key, suggest.Hint(field.Key, slices.Sorted(maps.Keys(c.providers))))
		}
	}
}

// TaskQueues lists the queues that providers have of their own, sorted.
func (c *Config) TaskQueues() []string {
	return slices.Compact(slices.Sorted(maps.Values(c.muster.queues)))
}

// Referral returns a Spec that only says which provider and task queue a request is for,
// and checks nothing else. It reports false if the request leads to no provider.
func (c *Config) Referral(request machine.Request, purpose Purpose) (machine.Spec, bool) {
	p := c.newResolver(purpose).profile(Entry{Request: request})
	if p == nil {
		return machine.Spec{}, false
	}
	spec := c.baseSpec(p.provider)
	spec.Name = request.Name
	spec.Profile = request.Profile
	return spec, true
}

// SecretRefs lists each secret and reference of the masters, of the providers
// that Muster has a driver for, and of their profiles.
func (c *Config) SecretRefs() []machine.SecretRef {
	return c.SecretRefsOn(func(string) bool { return true })
}

// SecretRefsOn is SecretRefs for the providers whose task queue is served. The
// shared queue is "".
func (c *Config) SecretRefsOn(served func(queue string) bool) []machine.SecretRef {
	refs := map[string]machine.SecretRef{}
	collect := func(settings *saltyaml.Node) {
		for _, secret := range settings.Without().Secrets() {
			refs[secret.Ref.String()] = secret.Ref
		}
	}
	collect(c.musterBlock.Get("muster").Without("chat"))
	bases := c.extendedProviders()
	for _, entry := range c.Catalog() {
		if !isSupported(entry.Driver) || !served(c.muster.queues[entry.Alias]) {
			continue
		}
		r := c.newResolver(Destroy)
		p, found := r.findProvider(entry.Alias+":"+entry.Driver, saltyaml.Position{}, 0)
		if found && (!bases[entry.Alias] || p.settings.Get("url") != nil) {
			collect(p.settings)
		}
		for _, name := range entry.Profiles {
			collect(r.profile(Entry{Request: machine.Request{Profile: name}}).settings)
		}
	}
	return slices.SortedFunc(maps.Values(refs), func(a, b machine.SecretRef) int { return cmp.Compare(a.String(), b.String()) })
}
