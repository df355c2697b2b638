package saltmaster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.com/muster/machine"
)

// maxProblems is how many failed states or render errors a Problem names.
const maxProblems = 5

// Listing is a job as the runner jobs.list_job shows it.
type Listing struct {
	Function string
	// Error is set if the master does not know the job.
	Error  string
	Result map[string]Return
}

// ParseListing reads what the runner returned, which is a text if it failed.
func ParseListing(master fmt.Stringer, returned json.RawMessage) (Listing, error) {
	var listing Listing
	if json.Unmarshal(returned, &listing) != nil || listing.Result == nil {
		var said string
		_ = json.Unmarshal(returned, &said) // anything else gives no reason
		return listing, machine.Fail(machine.MasterRefused, "jobs.list_job failed on %s: %s", master, Cause(said)).
			WithRemedy("Read the master's log, and check its job cache.").Retry()
	}
	return listing, nil
}

// Return is one minion's answer to a job.
type Return struct {
	Value   json.RawMessage `json:"return"`
	Retcode int             `json:"retcode"`
	Success *bool           `json:"success"`
}

// stateResult leaves out a state's changes, which may hold secrets.
type stateResult struct {
	ID      string `json:"__id__"`
	Order   int    `json:"__run_num__"`
	Result  *bool  `json:"result"`
	Comment any    `json:"comment"`

	// key is module_|-id_|-name_|-function.
	key string
}

// Problem says what went wrong in a run of function, or is empty.
func (r Return) Problem(function string) string {
	if states := r.failedStates(); len(states) > 0 {
		return joinFirstLines(states)
	}
	// A state function returns a list only for errors, and not every release sets
	// the retcode for each of them.
	var messages []string
	isList := json.Unmarshal(r.Value, &messages) == nil && len(messages) > 0
	if r.Retcode == 0 && (r.Success == nil || *r.Success) && (!isList || !appliesStates(function)) {
		return ""
	}
	var message string
	switch {
	case isList:
		// Below its first line, a render error shows the rendered file.
		for i := range messages {
			messages[i] = Cause(messages[i])
		}
		return joinFirstLines(messages)
	case json.Unmarshal(r.Value, &message) == nil && message != "":
		return Cause(message)
	}
	return fmt.Sprintf("%s failed with the return code %d", function, r.Retcode)
}

// appliesStates reports whether function, given no argument, runs the highstate.
func appliesStates(function string) bool {
	return function == "state.apply" || function == "state.highstate"
}

// failedStates has a line for each, in the order of the run, so causes come first.
func (r Return) failedStates() []string {
	var entries map[string]json.RawMessage
	if json.Unmarshal(r.Value, &entries) != nil {
		return nil
	}
	var failed []stateResult
	for key, entry := range entries {
		state := stateResult{key: key}
		_ = json.Unmarshal(entry, &state) // a field of another type, such as a numeric id, spares the others
		if strings.Contains(key, "_|-") && state.Result != nil && !*state.Result {
			failed = append(failed, state)
		}
	}
	slices.SortFunc(failed, func(a, b stateResult) int { return cmp.Or(cmp.Compare(a.Order, b.Order), cmp.Compare(a.key, b.key)) })
	var lines []string
	for _, state := range failed {
		lines = append(lines, state.String())
	}
	return lines
}

func (s stateResult) String() string {
	parts := strings.Split(s.key, "_|-")
	comment := ""
	switch given := s.Comment.(type) {
	case string:
		comment = given
	case []any:
		for _, line := range given {
			comment += fmt.Sprintln(line)
		}
	}
	return fmt.Sprintf("%s (%s): %s", Quote(cmp.Or(s.ID, parts[1])), Quote(parts[0]+"."+parts[len(parts)-1]), Cause(comment))
}

func joinFirstLines(lines []string) string {
	if len(lines) > maxProblems {
		lines = append(lines[:maxProblems:maxProblems], fmt.Sprintf("and %d more", len(lines)-maxProblems))
	}
	return strings.Join(lines, "\n")
}
