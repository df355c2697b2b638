package activities

import (
	"context"

	"example.com/muster/machine"
)

// StartJob has the first master publish function to the minion, and returns the
// job's id for history to keep. Only a lost reply has it published twice.
func (a *Activities) StartJob(ctx context.Context, job Job, function string) (string, error) {
	return poll(ctx, a, machine.StartAction, job.Spec.Policy, func(ctx context.Context, s *step) (string, error) {
		master, err := a.Adapters.Master(job.Spec.Masters[0])
		if err != nil {
			return "", err
		}
		// A job is lost on a minion that is restarting, as after the job before.
		id := job.VM.Marker.MinionID
		if answers, err := master.Ping(ctx, id); err != nil {
			return "", err
		} else if answers {
			return master.StartJob(ctx, id, function)
		}
		failure := machine.Fail(machine.NotAnswering, "%s has stopped answering, so %s was not run", id, function).
			WithRemedy("Run `starter doctor %s`, and then the same command again.", job.Spec.Name)
		if s.settled(s.policy.Phases[machine.VerifyPing].Timeout) {
			return "", failure
		}
		return "", failure.Waiting("an answer to test.ping")
	})
}

// AwaitJob waits for the job's result. It only reads.
func (a *Activities) AwaitJob(ctx context.Context, job Job, function, jid string) error {
	id := job.VM.Marker.MinionID
	_, err := poll(ctx, a, machine.StartAction, job.Spec.Policy, func(ctx context.Context, s *step) (none struct{}, err error) {
		s.restful = true
		master, err := a.Adapters.Master(job.Spec.Masters[0])
		if err != nil {
			return none, err
		}
		result, err := master.Job(ctx, id, jid)
		switch {
		case err != nil, result.Done && result.Problem == "":
			return none, err
		case result.Problem != "":
			_ = s.checkSecrets(ctx, job.Spec) // a state's comment may repeat a grain
			return none, machine.Fail(machine.StartActionFailed, "%s failed on %s (job %s):\n%s", function, id, jid, s.scrubOutput(result.Problem)).
				WithRemedy("The minion works and keeps its key. See `salt-run jobs.lookup_jid %s`, put that right, and run the same command again.", jid)
		}
		return none, machine.Fail(machine.StartActionFailed, "%s has not returned from %s (job %s)", id, function, jid).
			WithRemedy("The minion keeps its key. See `salt %s saltutil.running`. To allow longer, raise muster.phases.start-action.timeout.", id).
			Waiting("the result of " + function)
	})
	return err
}

// MarkJobsDone records in the marker that no job is owed any more.
func (a *Activities) MarkJobsDone(ctx context.Context, job Job) (Report, error) {
	return poll(ctx, a, machine.StartAction, job.Spec.Policy, func(ctx context.Context, s *step) (Report, error) {
		t, err := s.observe(ctx, job)
		if err != nil {
			return Report{}, err
		}
		err = t.mark(ctx, func(m *machine.Marker) { m.JobsOwed = false })
		return Report{VM: t.VM}, err
	})
}

func (s *step) checkJobs(ctx context.Context, spec machine.Spec) error {
	if len(spec.StartJobs) == 0 {
		return nil
	}
	master, err := s.Adapters.Master(spec.Masters[0])
	if err != nil {
		return err
	}
	return master.CheckJobs(ctx, spec.StartJobs)
}

// startJobs are those that the machine is to run. A minion that was there before
// it was enrolled is no new machine, and runs none.
func (j Job) startJobs() []string {
	if j.Existing != nil && j.Existing.KeepInstall {
		return nil
	}
	return j.Spec.StartJobs
}
