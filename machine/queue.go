package machine

// SharedQueue is the task queue of all work that no provider's own queue takes.
// A Spec gives it as "".
const SharedQueue = "muster"

// NoWorker means that nobody took the work on a provider's own task queue.
const NoWorker Code = "no-worker"

// IsReferral reports whether s only says which task queue's workers know the
// machine or provider. It has neither an endpoint nor a minion.
func (s Spec) IsReferral() bool {
	return s.TaskQueue != "" && s.DriverSettings() == nil && s.Minion.ID == ""
}
