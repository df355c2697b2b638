package saltsim

import (
	"context"
	"time"
)

const (
	noMatch             = "No minions matched the target. No command was sent, no jid was assigned."
	masterNotResponding = "Salt request timed out. The master is not responding. You may need to run your command with `--async` " +
		"in order to bypass the congested event bus. With `--async`, the CLI tool will print the job id (jid) and exit " +
		"immediately without listening for responses. You can then use `salt-run jobs.lookup_jid` to look up the results " +
		"of the job in the job cache later."
)

// rootSession returns the session under which Salt's commands run.
func rootSession() *session {
	return &session{user: User{Name: "root", ACL: FullACL()}, expires: time.Now().Add(tokenLifetime)}
}

// saltCommand is salt, for a list of minions.
func (m *Master) saltCommand(run *invocation) (int, error) {
	if !run.has("-L") || len(run.operands) < 2 {
		return 0, notModelled("anything but -L, a list of minions and a function")
	}
	function := run.operands[1]
	arguments, _ := parseArguments(run.operands[2:])
	c := command{"client": "local", "tgt": run.operands[0], "tgt_type": "list", "fun": function, "arg": arguments}
	if run.has("--async") {
		c["client"] = "local_async"
	}
	if !m.isUp(run.ctx) {
		if run.has("--async") || run.has("--static") {
			run.print("err", "Traceback (most recent call last):\n...\nsalt.exceptions.SaltClientError: "+masterNotResponding)
			return 1, nil
		}
		run.printJSON(masterNotResponding)
		return 0, nil
	}
	m.runHooks(function)
	j, err := m.publish(rootSession(), c)
	if err != nil {
		return 0, err
	}
	m.dropIfAsked(function)
	if j == nil {
		run.print("out", noMatch)
		j = &job{id: "0"}
	}
	switch {
	case run.has("--async"):
		run.print("out", "Executed command with job ID: "+j.id)
		return 0, nil
	case run.has("--static") || len(j.minions) == 0:
		return m.printStatic(run, j), nil
	}
	return m.printEach(run, j), nil
}

// printStatic prints all returns as one object, as salt --static does, and returns the
// exit status. It leaves out the minions that are down, and exits 0 even if a state
// failed.
func (m *Master) printStatic(run *invocation, j *job) int {
	replies := object{}
	for id, result := range j.outcomes {
		replies[id] = result.value
	}
	if len(replies) < len(j.minions) {
		m.waitForDownMinions(run.ctx)
	}
	run.printJSON(replies)
	if len(replies) == 0 {
		run.print("err", "ERROR: No return received")
		return 2
	}
	return 0
}

// printEach prints each minion's return separately, and returns the exit status.
func (m *Master) printEach(run *invocation, j *job) (status int) {
	if run.has("--show-jid") {
		run.print("out", "jid: "+j.id)
	}
	silent := j.unknown
	for _, id := range j.minions {
		if result, up := j.outcomes[id]; up {
			run.printJSON(object{id: result.value})
			status = max(status, min(result.retcode, 1))
		} else {
			silent = append(silent, id)
		}
	}
	if len(silent) > len(j.unknown) {
		m.waitForDownMinions(run.ctx)
	}
	for _, id := range silent {
		run.printJSON(object{id: j.noResponse()})
		status = 1
	}
	if status != 0 {
		run.print("err", "ERROR: Minions returned with non-zero exit code")
	}
	return status
}

func (m *Master) waitForDownMinions(ctx context.Context) {
	select {
	case <-time.After(m.config.DownPingDelay):
	case <-ctx.Done():
	}
}
