package wineguest

import (
	"context"
	"io"
	"strings"

	"example.com/muster/internal/lab/wineguest/wire"
)

const (
	errorFileNotFound = 2
	// taskHasNotRun is SCHED_S_TASK_HAS_NOT_RUN.
	taskHasNotRun = 0x41303
)

// task is a scheduled task.
type task struct {
	Name        string `json:"name"`
	CommandLine string `json:"command_line"`
	AtBoot      bool   `json:"at_boot"`
	lastResult  int
}

type taskName struct {
	Name string `json:"name"`
}

func (n taskName) key() string { return strings.ToLower(n.Name) }

type taskFacts struct {
	task
	Exists     bool `json:"exists"`
	Running    bool `json:"running"`
	LastResult int  `json:"last_result"`
}

func (b *boot) registerTask(t task) errorCode {
	g := b.guest
	g.checkCommandLine(t.CommandLine)
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.settings.tasks == nil {
		g.settings.tasks = map[string]task{}
	}
	t.lastResult = taskHasNotRun
	g.settings.tasks[strings.ToLower(t.Name)] = t
	return errorCode{}
}

func (b *boot) describeTask(name taskName) taskFacts {
	t, ok := b.guest.settings.tasks[name.key()]
	return taskFacts{task: t, Exists: ok, Running: b.running[name.key()] != nil, LastResult: t.lastResult}
}

func (b *boot) startTask(name taskName) errorCode {
	return b.withTask(name, b.launchTask)
}

func (b *boot) stopTask(name taskName) errorCode {
	return b.withTask(name, func(key string) {
		if stop := b.running[key]; stop != nil {
			stop()
		}
	})
}

func (b *boot) removeTask(name taskName) errorCode {
	return b.withTask(name, func(key string) { delete(b.guest.settings.tasks, key) })
}

func (b *boot) withTask(name taskName, act func(key string)) errorCode {
	if _, ok := b.guest.settings.tasks[name.key()]; !ok {
		return errorCode{errorFileNotFound}
	}
	act(name.key())
	return errorCode{}
}

// launchTask ignores a second start, as Task Scheduler does by default. The caller holds mu.
func (b *boot) launchTask(key string) {
	g := b.guest
	if b.running[key] != nil {
		return
	}
	ctx, stop := context.WithCancel(b.ctx)
	b.running[key] = stop
	command := wire.Command{Line: g.settings.tasks[key].CommandLine, Task: true}
	b.background.Go(func() {
		defer stop()
		result := b.run(ctx, command, nil, io.Discard, io.Discard)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(b.running, key)
		if t, ok := g.settings.tasks[key]; ok {
			t.lastResult = result
			g.settings.tasks[key] = t
		}
	})
}
