package workers

import "example.com/muster/workflows"

// KnownQueues lists the shared task queue, and those of the configuration's
// providers if it can be read.
func (f *Factory) KnownQueues() []string {
	queues := []string{workflows.TaskQueue}
	if config, err := f.files.Load(); err == nil {
		queues = append(queues, config.TaskQueues()...)
	}
	return queues
}
