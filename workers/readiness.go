package workers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/muster/internal/cloudconfig"
	"example.com/muster/internal/secrets"
	"example.com/muster/internal/suggest"
	"example.com/muster/machine"
)

// checkedAtOnce bounds the secrets that are being looked up together.
const checkedAtOnce = 16

// Problem is one thing that keeps a worker from being ready.
type Problem struct {
	// Text says what it is, and what to do.
	Text string
	// Temporary is set for an outage, which running activities wait out by themselves.
	Temporary bool
}

// Check says what the factory's workers lack: injected files, a configuration that
// can be read, and each secret of their queues' providers. It needs no Temporal,
// and logs in to nothing but Vault.
func (f *Factory) Check(ctx context.Context) (problems []Problem) {
	files := f.files
	if dir := files.options.InjectedDir; dir != "" && !secrets.HasFiles(dir) {
		// Every injected secret is missing for this one cause, so they are not listed.
		return []Problem{{Text: fmt.Sprintf("%s has no files. %s", dir, secrets.InjectorHint)}}
	}
	config, err := files.Load()
	if err == nil {
		err = config.Problems()
	}
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			problems = append(problems, Problem{Text: "the configuration is broken: " + strings.TrimSpace(line)})
		}
		return problems
	}
	return append(unusedQueues(config, files.options.queues()), files.missingSecrets(ctx, config)...)
}

func unusedQueues(config *cloudconfig.Config, queues []string) (problems []Problem) {
	known := append(config.TaskQueues(), machine.SharedQueue)
	for _, queue := range queues {
		if !slices.Contains(known, queue) {
			problems = append(problems, Problem{Text: fmt.Sprintf("muster.task_queues gives no provider the task queue %q%s", queue, suggest.Hint(queue, known))})
		}
	}
	return problems
}

func (f *configFolder) missingSecrets(ctx context.Context, config *cloudconfig.Config) (problems []Problem) {
	refs := config.SecretRefsOn(f.serves)
	errs := make([]error, len(refs))
	var group errgroup.Group
	group.SetLimit(checkedAtOnce)
	for i, ref := range refs {
		group.Go(func() error {
			errs[i] = f.secrets.Check(ctx, ref)
			return nil
		})
	}
	_ = group.Wait() // each error is in errs

	// Secrets that fail for the same cause, such as a sealed Vault, are reported together.
	type cause struct {
		Problem
		remedy string
	}
	var causes []cause
	wanted := map[cause][]string{}
	for i, err := range errs {
		if err == nil {
			continue
		}
		found := cause{Problem: Problem{Text: err.Error(), Temporary: true}}
		if failure, final := errors.AsType[*machine.Failure](err); final {
			found = cause{Problem{Text: failure.Message}, failure.Remedy}
		} else if outage, ok := errors.AsType[*machine.Outage](err); ok {
			found.remedy = outage.Expiry.Remedy
		}
		found.Text = strings.TrimPrefix(strings.TrimPrefix(found.Text, refs[i].String()+": "), refs[i].String()+" ")
		wanted[found] = append(wanted[found], refs[i].String())
		if len(wanted[found]) == 1 {
			causes = append(causes, found)
		}
	}
	for _, found := range causes {
		names := wanted[found][0]
		if more := len(wanted[found]) - 1; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		text := fmt.Sprintf("%s cannot be resolved: %s. %s", names, found.Text, found.remedy)
		problems = append(problems, Problem{Text: strings.TrimSpace(text), Temporary: found.Temporary})
	}
	return problems
}
