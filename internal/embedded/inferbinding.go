package embedded

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"example.com/muster/internal/embedded/join"
	"example.com/muster/machine"
)

const (
	// A run has read its configuration well within this many events.
	eventsSearched = 50
	// endedRunsSearched is how many ended runs are searched when an open run shows no
	// configuration folder.
	endedRunsSearched = 300
)

// secretRefDir matches the start of a machine.SecretRef in a payload. Every spec has
// one, for its provider's login.
var secretRefDir = regexp.MustCompile(`\{"dir":("(?:[^"\\]|\\.)+"),"file":"(?:[^"\\]|\\.)+",(?:"map":true,)?"key":\[`)

// checkUnrecorded returns nil if the open runs of a state folder that records no
// configuration folder began with b.ConfigDir, as far as the histories tell.
func (t *Temporal) checkUnrecorded(ctx context.Context, b Binding, open []string) error {
	var shown folderSet
	var unknown []string
	for _, id := range open {
		dir, err := t.folderShownBy(ctx, id, "")
		if err != nil {
			return err
		}
		if dir == "" {
			unknown = append(unknown, id)
		}
		shown.add(dir)
	}
	switch {
	case len(shown) > 1:
		return machine.Fail(machine.BadInput, "the state folder %s has open runs of several configuration folders: %s", t.folder.path, strings.Join(shown, " and ")).
			WithRemedy("Nothing was changed. Terminate the runs of all but one in `starter ui`, and give the others a --state-dir of their own. " +
				"Repeat the commands that began them there.")
	case len(shown) == 1 && !shown.isOnly(b.ConfigDir):
		return t.otherFolderFailure(b, shown[0], "has open runs")
	case len(unknown) == 0 || t.isDefaultFor(b.ConfigDir):
		return nil
	}
	if err := t.addFoldersOfEndedRuns(ctx, &shown); err != nil || shown.isOnly(b.ConfigDir) {
		return err
	}
	history := "no run shows one"
	if len(shown) > 0 {
		history = "it has been used with " + strings.Join(shown, " and ")
	}
	return machine.Fail(machine.BadInput, "the state folder %s does not say which configuration folder its open run %s began with, and %s", t.folder.path, unknown[0], history).
		WithRemedy("Nothing was changed. Look at the open runs in `starter ui`. If all belong to %s, write that path into the file %s. "+
			"Otherwise give this command a --state-dir of its own.", b.ConfigDir, t.folder.join(join.BindingFile))
}

func (t *Temporal) isDefaultFor(configDir string) bool {
	usual, err := join.DefaultStateDir(configDir)
	return err == nil && join.SameFolder(usual, t.folder.path)
}

// addFoldersOfEndedRuns leaves out the folders that no longer exist.
func (t *Temporal) addFoldersOfEndedRuns(ctx context.Context, shown *folderSet) error {
	list, err := t.client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
		Query:    `ExecutionStatus != "Running" AND WorkflowId STARTS_WITH "machine/"`,
		PageSize: endedRunsSearched,
	})
	if err != nil {
		return t.folder.wrap(fmt.Errorf("list its runs: %w", err))
	}
	for _, info := range list.GetExecutions() {
		dir, err := t.folderShownBy(ctx, info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId())
		if err != nil {
			return err
		}
		if _, err := os.Stat(dir); err == nil {
			shown.add(dir)
		}
	}
	return nil
}

// folderShownBy returns the configuration folder that a run's history refers to, or "".
func (t *Temporal) folderShownBy(ctx context.Context, workflowID, runID string) (string, error) {
	history := t.client.GetWorkflowHistory(ctx, workflowID, runID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for read := 0; read < eventsSearched && history.HasNext(); read++ {
		event, err := history.Next()
		if err != nil {
			return "", t.folder.wrap(fmt.Errorf("read the history of %s: %w", workflowID, err))
		}
		encoded, err := event.Marshal()
		if err != nil {
			return "", err
		}
		var dir string
		if match := secretRefDir.FindSubmatch(encoded); match != nil && json.Unmarshal(match[1], &dir) == nil {
			return dir, nil
		}
	}
	return "", nil
}

// folderSet has one path for each folder.
type folderSet []string

func (s *folderSet) add(dir string) {
	if dir != "" && !slices.ContainsFunc(*s, func(known string) bool { return join.SameFolder(known, dir) }) {
		*s = append(*s, dir)
	}
}

func (s *folderSet) isOnly(dir string) bool { return len(*s) == 1 && join.SameFolder((*s)[0], dir) }
