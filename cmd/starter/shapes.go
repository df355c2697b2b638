package main

import (
	"cmp"

	"example.com/muster/machine"
)

// vmwareDriver is the one of the two drivers that words its results differently.
const vmwareDriver = "vmware"

// fields is an object in one of salt-cloud's documents.
type fields = map[string]any

// tree is salt-cloud's usual document: two levels of names, mostly a provider's
// alias and its driver, and then what there is of each.
type tree map[string]map[string]fields

func (t tree) branch(outer, inner string) fields {
	if t[outer] == nil {
		t[outer] = map[string]fields{}
	}
	if t[outer][inner] == nil {
		t[outer][inner] = fields{}
	}
	return t[outer][inner]
}

// creationShape is the document of -p and -m, which is keyed by name.
func creationShape(results []machine.Result) any {
	document := fields{}
	for _, result := range results {
		entry := ownFields(result)
		switch result.Status {
		case machine.Destroyed, machine.Absent: // by -H
			document[result.Name] = actionShape([]machine.Result{result})
			continue
		case machine.Unchanged, machine.Unmanaged:
			entry["Message"] = "Already running."
		case machine.Ready, machine.Created:
			entry["id"] = result.ID
			entry["deployed"] = result.Status == machine.Ready
			if result.Driver == vmwareDriver {
				entry["id"] = result.Name
			}
			entry["private_ips"] = []string{}
			entry["public_ips"] = []string{}
			if result.Address != "" {
				entry["private_ips"] = []string{result.Address}
			}
		}
		document[result.Name] = entry
	}
	return document
}

// ownFields are Muster's fields, which go beside salt-cloud's, and its Error.
func ownFields(result machine.Result) fields {
	entry := fields{"name": result.Name, "status": result.Status, "phase": result.Phase}
	for key, value := range map[string]string{"address": result.Address, "profile": result.Profile, "provider": result.Provider, "driver": result.Driver} {
		if value != "" {
			entry[key] = value
		}
	}
	if len(result.Warnings) > 0 {
		entry["warnings"] = result.Warnings
	}
	if len(result.Masters) > 0 {
		entry["masters"] = result.Masters
	}
	if result.Failure != nil {
		entry["Error"] = result.Failure.Error()
		entry["failure"] = result.Failure
	}
	return entry
}

// bootstrapShape is the document of --bootstrap, which is about one machine.
func bootstrapShape(results []machine.Result) any {
	entry := ownFields(results[0])
	if failure := results[0].Failure; failure != nil {
		entry["Error"] = fields{"Not Deployed": failure.Error()}
	} else {
		entry["deployed"] = true
	}
	return entry
}

// actionShape is the document of -d and -a: alias, driver, name.
func actionShape(results []machine.Result) any {
	// A run may fail before its provider is known.
	const unknown = "unknown"
	done := tree{}
	document := fields{}
	var absent, strangers []string
	for _, result := range results {
		switch result.Status {
		case machine.Absent:
			absent = append(absent, result.Name)
		case machine.Unmanaged:
			strangers = append(strangers, result.Name)
		default:
			done.branch(cmp.Or(result.Provider, unknown), cmp.Or(result.Driver, unknown))[result.Name] = driversWords(result)
		}
	}
	for alias, drivers := range done {
		document[alias] = drivers
	}
	if absent != nil {
		document["Not Found"] = absent
	}
	if strangers != nil {
		document["Unmanaged"] = strangers
	}
	return document
}

// driversWords is what salt-cloud's driver returns for that outcome.
func driversWords(result machine.Result) any {
	words, known := map[machine.Outcome]struct {
		proxmoxKey string
		vmware     any
	}{
		machine.Destroyed: {"Destroyed", true},
		machine.Started:   {"Started", "powered on"},
		machine.Stopped:   {"Stopped", "powered off"},
		machine.Rebooted:  {"Rebooted", "rebooted"},
	}[result.Status]
	switch {
	case !known:
		return ownFields(result)
	case result.Driver == vmwareDriver:
		return words.vmware
	}
	return fields{words.proxmoxKey: result.Name + " was " + string(result.Status) + "."}
}

// powerShape is actionShape, with the drivers' words for a VM that already is as
// the action would leave it. That state is Started or Stopped.
func powerShape(state machine.Outcome) func([]machine.Result) any {
	return func(results []machine.Result) any {
		document, _ := actionShape(results).(fields)
		for _, result := range results {
			drivers, placed := document[result.Provider].(map[string]fields)
			if result.Status != machine.Unchanged || !placed {
				continue
			}
			result.Status = state
			words := driversWords(result)
			if text, ok := words.(string); ok {
				words = "already " + text
			}
			drivers[result.Driver][result.Name] = words
		}
		return document
	}
}
