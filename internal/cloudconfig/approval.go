package cloudconfig

import (
	"cmp"
	"time"

	"example.com/muster/internal/removal"
	"example.com/muster/machine"
)

// ruleKeys are the approval and chat rules of a profile, which no request may override.
const ruleKeys = "require_approval approval_timeout chat_overrides"

const (
	defaultApprovalTimeout = 24 * time.Hour
	// maxReviewed bounds the overrides that an approver is expected to read.
	maxReviewed = 8 << 10
)

// approvalTimeout is 0 for a machine that needs no approval.
func (r *resolver) approvalTimeout(m machineConfig) time.Duration {
	if onlyFinds(r.purpose) {
		return 0
	}
	timeout := readApproval(r.section(m.profile.settings, m.profile.at))
	if m.Request.Provider != "" {
		// Naming another provider must not bypass the rule of the profile's own provider.
		// That one need not exist, so its problems are not reported.
		entry := m.Entry
		entry.Request.Provider = ""
		if usual := r.newResolver(r.purpose).profile(entry); usual != nil {
			timeout = cmp.Or(readApproval(r.section(usual.settings, usual.at)), timeout)
		}
	}
	if timeout > 0 && len(m.Request.Overrides) > maxReviewed {
		r.fail(m.at, "the overrides of %s are larger than the limit of %d KiB for a machine that needs approval; move them into a profile",
			m.Request.Name, maxReviewed>>10)
	}
	return timeout
}

func readApproval(s section) time.Duration {
	timeout := s.duration("approval_timeout", defaultApprovalTimeout, time.Second)
	if !s.boolean("require_approval", false) {
		return 0
	}
	return timeout
}

// checkRequesterAndTTL checks the request's requester and ttl.
func (r *resolver) checkRequesterAndTTL(entry Entry) {
	request := entry.Request
	if failure := request.Requester.Check(); failure != nil {
		r.fail(entry.at, "the requester is not valid: %s", failure.Message)
	}
	if request.TTL == "" {
		return
	}
	if _, err := machine.ParseTTL(request.TTL); err != nil {
		r.fail(entry.at, "the ttl %v", err)
	} else if r.purpose == Enroll {
		r.fail(entry.at, "%s cannot have a ttl: Muster destroys only the VMs that it has cloned", request.Name)
	}
}

// checkLeasable refuses a ttl for a VM whose lease could never end, or never be lifted.
func (r *resolver) checkLeasable(entry Entry, spec machine.Spec) {
	if entry.Request.TTL == "" {
		return
	}
	if protection := removal.Protection(machine.VM{}, spec); protection != "" {
		r.fail(entry.at, "%s cannot have a ttl: it is protected by %s, so no lease could destroy it", spec.Name, protection)
	}
	if spec.VSphere != nil && spec.VSphere.MakeTemplate {
		r.fail(entry.at, "%s cannot have a ttl: it becomes a template, whose marker cannot be changed to extend or lift a lease", spec.Name)
	}
}

// NeedsApproval reports whether a profile requires approval, whatever else is wrong
// with it. One that no longer exists requires none.
func (c *Config) NeedsApproval(name string) (bool, error) {
	if _, found := c.profiles[name]; !found {
		return false, nil
	}
	r := c.newResolver(Destroy)
	profile := r.profile(Entries(machine.Request{Profile: name})[0])
	if profile == nil {
		return false, r.err()
	}
	needed := readApproval(r.section(profile.settings, profile.at)) > 0
	return needed, r.err()
}
