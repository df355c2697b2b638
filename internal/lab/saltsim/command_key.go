package saltsim

import (
	"fmt"
	"strings"

	"example.com/muster/internal/saltmaster"
)

// keyCommand is salt-key. It works on the files, so it needs no running master.
func (m *Master) keyCommand(run *invocation) (int, error) {
	switch {
	case run.has("-a") && run.has("-y"):
		return 0, m.changeKeys(run, "accept", run.options["-a"], []saltmaster.Bucket{saltmaster.Pending})
	case run.has("-d") && run.has("-y"):
		return 0, m.changeKeys(run, "delete", run.options["-d"], saltmaster.Buckets())
	}
	m.mu.Lock()
	var (
		shown any
		err   error
	)
	switch {
	case run.has("-p"):
		shown, err = m.print(command{"match": run.options["-p"]})
	case run.has("-f"):
		shown, err = m.finger(command{"match": run.options["-f"]})
	case run.has("-L"):
		all := selection{}
		for _, bucket := range saltmaster.Buckets() {
			all[bucket] = m.ids(bucket)
		}
		shown = all
	default:
		err = notModelled("these options")
	}
	m.mu.Unlock()
	if err == nil {
		run.printJSON(shown)
	}
	return 0, err
}

// changeKeys is salt-key -a or -d. Like the real command, it succeeds even if no key
// matches.
func (m *Master) changeKeys(run *invocation, verb, match string, from []saltmaster.Bucket) error {
	function := "key." + verb + "_dict"
	done := map[string]string{"accept": "accepted", "delete": "deleted"}[verb]
	m.runHooks(function)
	m.mu.Lock()
	m.keyChanges++
	matches := m.matching(match)
	chosen := selection{}
	for _, bucket := range from {
		if ids := matches[bucket]; ids != nil {
			chosen[bucket] = ids
		}
	}
	if strings.ContainsAny(match, "*?[") {
		m.checkSingleMinion("salt-key", match, chosen, from)
	}
	var err error
	if verb == "accept" {
		err = m.move(chosen, from, saltmaster.Accepted)
	} else if len(chosen) > 0 {
		m.deleteAll(chosen)
	}
	m.mu.Unlock()
	m.dropIfAsked(function)

	if len(chosen) == 0 {
		run.print("out", fmt.Sprintf("The key glob '%s' does not match any unaccepted keys.", match))
		return nil
	}
	run.print("out", fmt.Sprintf("The following keys are going to be %s:", done))
	run.printJSON(chosen)
	for _, bucket := range from {
		for _, id := range chosen[bucket] {
			run.print("out", fmt.Sprintf("Key for minion %s %s.", id, done))
		}
	}
	return err
}
