package local

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/muster/internal/saltmaster"
	"example.com/muster/internal/saltmaster/batch"
)

// answerTimeout is how long a silent minion is waited for. Left alone, salt would
// add gather_job_timeout, 10 s by default, for which it has no option.
const answerTimeout = 5 * time.Second

// Ask has salt print the job id when it publishes and each answer as it comes, so
// that the wait does not include Python's start.
func (r *route) Ask(ctx context.Context, ids []string, function string, arguments ...string) (map[string]json.RawMessage, error) {
	arguments = append([]string{"--show-jid", "-t", "5", "-L", strings.Join(ids, ","), function}, arguments...)
	said, err := r.run(ctx, command{program: salt, arguments: fixedArguments(arguments...), quiet: r.quiet})
	if err != nil {
		return nil, err
	}
	if !regexp.MustCompile(`(?m)^(jid: \d|No minions matched)`).MatchString(said.stdout) {
		return nil, r.failure(salt, said)
	}
	answers := map[string]json.RawMessage{}
	for _, value := range said.values() {
		// Each object adds a minion. A text is an error, even with exit status 0.
		if json.Unmarshal(value, &answers) != nil {
			return nil, r.failure(salt, said)
		}
	}
	return answers, nil
}

// start is a job for one minion. call is the function and its arguments, a line each.
type start struct{ id, call string }

func (r *route) Start(ctx context.Context, id, function string, arguments ...string) (jid string, err error) {
	jid, err = r.starts.Do(ctx, start{id, strings.Join(append([]string{function}, arguments...), "\n")})
	if jid != "" {
		return jid, nil // any error is that of a later job in the round
	}
	return "", err
}

// startAll makes one job for all who want the same function.
func (r *route) startAll(ctx context.Context, round *batch.Round[start, string]) (map[start]string, error) {
	jids := map[start]string{}
	for _, call := range callsOf(round.Keys()) {
		var ids []string
		said, err := r.run(ctx, command{program: salt, guard: round.StillLive, arguments: func() (_ []string, err error) {
			if ids, err = r.known(ctx, round.LiveKeys(), call); err != nil || len(ids) == 0 {
				return nil, err
			}
			return append([]string{"--async", "-L", strings.Join(ids, ",")}, strings.Split(call, "\n")...), nil
		}})
		found := regexp.MustCompile(`job ID: (\d\S*)`).FindStringSubmatch(said.stdout)
		if err == nil && found == nil && len(ids) > 0 {
			err = r.failure(salt, said)
		}
		if err != nil {
			return jids, err
		}
		for _, id := range ids {
			if found[1] != "0" { // which stands for no minion
				jids[start{id, call}] = found[1]
			}
		}
	}
	return jids, nil
}

// known lists those who want call and have an accepted key. salt would not say
// which of a list it has left out.
func (r *route) known(ctx context.Context, starts []start, call string) ([]string, error) {
	var ids []string
	for _, s := range starts {
		if s.call == call {
			ids = append(ids, s.id)
		}
	}
	held, err := r.Keys(ctx, ids)
	return slices.DeleteFunc(ids, func(id string) bool { return held[id][saltmaster.Accepted] == "" }), err
}

func callsOf(starts []start) []string {
	var calls []string
	for _, s := range starts {
		if !slices.Contains(calls, s.call) {
			calls = append(calls, s.call)
		}
	}
	return calls
}
