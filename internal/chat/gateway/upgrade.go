package gateway

import (
	"cmp"
	"context"
	"time"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/upgrade"
	"example.com/muster/machine"
)

// newMigration moves the requests of an older format. The machines' runs are moved
// by those who work on them.
func newMigration(c *connection) *upgrade.Migration {
	return &upgrade.Migration{Temporal: c.Temporal, Namespace: c.namespace, Scope: upgrade.Scope{
		Name:     "chat",
		Kinds:    map[string]upgrade.Kind{WorkflowName: {Restart: restartRequest}},
		HasQueue: func(queue string) bool { return queue == TaskQueue },
	}}
}

func (g *Gateway) logUpgrade(report upgrade.Report, err error) {
	if len(report.Restarted) > 0 {
		g.Log.Info("restarted the requests that an older Muster began", "requests", len(report.Restarted))
	}
	for _, warning := range report.Warnings {
		g.Log.Warn("a request of an older Muster is lost", "reason", warning)
	}
	if err != nil {
		g.Log.Warn("looking for the requests of another release failed", "error", err)
	}
}

// restartRequest brings the input up to date, as continuing as new would have, so
// that the request keeps its message and carries out its command only once.
func restartRequest(_ context.Context, old upgrade.OldRun) (upgrade.Restart, error) {
	var request Request
	if err := old.Input(&request); err != nil {
		return upgrade.Restart{}, err
	}
	var record Record
	if old.Memo(recordKey, &record) {
		request.Record = record
	}
	request.Since = cmp.Or(request.Since, old.Info.GetStartTime().AsTime())
	seen := old.LastSeenEvent()
	for _, step := range old.Steps() {
		request.replay(step, step.EndEvent > seen)
	}
	if request.Stage == chat.Done {
		request.Ended = cmp.Or(request.Ended, time.Now())
	}
	// Its last edit may not have gone out. A bot is shown the record itself.
	request.Outbox = outbox{Stale: request.From.Origin != machine.APIOrigin}
	return upgrade.Restart{
		Input:   request,
		Memo:    map[string]any{recordKey: request.Record},
		Signals: old.UnseenSignals(answerSignal),
	}, nil
}

// replay applies the effects of one activity of the old run that its record lacks.
// unseen is set if the step ended while no gateway ran.
func (r *Request) replay(step upgrade.Step, unseen bool) {
	var sent sendResult
	switch step.Name {
	case "Act":
		upgrade.Decode(step.Args[1], &r.Since)
		var report chat.Report
		r.Acted = upgrade.Decode(step.Result, &report)
		r.Interrupted = !r.Acted
		if r.Acted && unseen {
			r.Report = report
		}
	case "ShowReport":
		if upgrade.Decode(step.Result, &sent) && sent.OK {
			r.Posted = sent.Posted
		}
	case "ShowNotice":
		var told notice
		if upgrade.Decode(step.Result, &sent) && sent.OK && upgrade.Decode(step.Args[1], &told) && !told.Slow {
			if r.Told == nil {
				r.Told = map[string]string{}
			}
			r.Told[told.Lease.Name] = leaseEvent(&told.Lease, told.Lease.WarnAt)
		}
	}
}
