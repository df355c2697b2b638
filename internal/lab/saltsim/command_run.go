package saltsim

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// runnerCommand is salt-run.
func (m *Master) runnerCommand(run *invocation) (int, error) {
	if len(run.operands) == 0 {
		return 0, notModelled("the list of runners")
	}
	positional, named := parseArguments(run.operands[1:])
	var (
		result any
		err    error
	)
	if function := run.operands[0]; function == "salt.cmd" {
		result, err = m.onMaster(run.ctx, positional, named)
	} else {
		parameters := map[string][]string{"event.send": {"tag", "data"}, "jobs.list_job": {"jid"}}[function]
		for i := range min(len(positional), len(parameters)) {
			named[parameters[i]] = positional[i]
		}
		result, err = m.runInProcess(run.ctx, function, named)
	}
	if err == nil {
		run.printJSON(result)
	}
	return 0, err
}

// runInProcess runs a runner as salt-run does: in the command's own process, without the
// master.
func (m *Master) runInProcess(ctx context.Context, function string, named object) (any, error) {
	if function == "event.send" && !m.isUp(ctx) {
		return false, nil
	}
	m.runHooks(function)
	defer m.dropIfAsked(function)
	return m.runner(rootSession(), command{"fun": function, "kwarg": named})
}

// onMaster is salt.cmd, which runs a minion's function with the master's settings.
func (m *Master) onMaster(ctx context.Context, positional []any, named object) (any, error) {
	if len(positional) != 2 {
		return nil, notModelled("salt.cmd with these arguments")
	}
	switch positional[0] {
	case "saltutil.wheel":
		function, _ := positional[1].(string)
		m.runHooks(function)
		defer m.dropIfAsked(function)
		event, err := m.wheel(rootSession(), command{"fun": function, "kwarg": named})
		reply, _ := event.(object)
		return reply["data"], err
	case "state.high":
		return m.runnerStates(ctx, positional[1])
	}
	return nil, notModelled(fmt.Sprint("salt.cmd ", positional[0]))
}

// runnerStates is state.high, for states of the form
// ID: {salt: [runner, {name: FUNCTION}, {kwarg: ARGUMENTS}]}.
func (m *Master) runnerStates(ctx context.Context, high any) (any, error) {
	var (
		kind     string
		function struct{ Name string }
		given    struct{ Kwarg object }
	)
	states, _ := high.(object)
	results := object{}
	for _, id := range slices.Sorted(maps.Keys(states)) {
		given.Kwarg = nil
		state := struct{ Salt [3]any }{[3]any{&kind, &function, &given}}
		text, err := json.Marshal(states[id])
		if err != nil || json.Unmarshal(text, &state) != nil || kind != "runner" {
			return nil, notModelled("any state but salt.runner")
		}
		returned, err := m.runInProcess(ctx, function.Name, given.Kwarg)
		if err != nil {
			return nil, err
		}
		key := fmt.Sprintf("salt_|-%s_|-%s_|-runner", id, function.Name)
		results[key] = object{"__id__": id, "name": function.Name, "changes": object{"return": returned}}
	}
	return results, nil
}
