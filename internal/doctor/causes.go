package doctor

import (
	"cmp"
	"slices"

	"example.com/muster/internal/netpath"
	"example.com/muster/machine"
)

const dnsCheck = "dns"

// collapseDuplicates keeps the first failure of each cause, and marks those that repeat it as
// skipped because of that one.
func collapseDuplicates(checks []machine.Check) []machine.Check {
	if i := slices.IndexFunc(checks, netpath.IsDNSOutage); i >= 0 {
		checks = slices.Insert(checks, 0, checks[i].Named(dnsCheck))
	}
	first := map[string]string{}
	demoted := map[string]string{}
	for _, check := range checks {
		if check.OK {
			continue
		}
		cause := check.Detail
		if netpath.IsDNSOutage(check) {
			cause = dnsCheck
		}
		if first[cause] == "" {
			first[cause] = check.Name
		} else if first[cause] != check.Name { // results are keyed by name, so a check of the same name must stay
			demoted[check.Name] = first[cause]
		}
	}
	for i, check := range checks {
		if cause := cmp.Or(demoted[check.Name], demoted[check.Cause]); cause != "" {
			checks[i] = machine.SkippedBecauseOf(cause).Named(check.Name)
		}
	}
	return checks
}
