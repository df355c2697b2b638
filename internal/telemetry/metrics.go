package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/machine"
)

const (
	phaseDuration = "muster.phase.duration"
	runDuration   = "muster.run.duration"
	callDuration  = "muster.call.duration"
	runs          = "muster.runs"
	failures      = "muster.failures"
	retries       = "muster.retries"
	activeSteps   = "muster.steps.active"
	workerInfo    = "muster.worker.info"
)

// Metrics records what runs do. Label values are Muster's own constants or come from the
// configuration, never from a request, so the number of series stays small.
type Metrics struct {
	instruments map[string]func(value float64, labels metric.MeasurementOption)
	// relay, if set, leads to a daemon that counts for this process.
	relay *relay
}

// Run has the labels of the metrics of a machine's run.
type Run struct {
	Workflow string
	// Provider is empty until the request has been resolved.
	Provider string
}

type measurement struct {
	Metric string  `json:"metric"`
	Value  float64 `json:"value"`
	Labels labels  `json:"labels,omitempty"`
}

type labels map[string]string

func newMetrics(meter metric.Meter) (*Metrics, error) {
	m := &Metrics{instruments: map[string]func(float64, metric.MeasurementOption){}}
	ctx := context.Background()
	seconds := func(name, description string, bounds ...float64) error {
		histogram, err := meter.Float64Histogram(name,
			metric.WithDescription(description), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(bounds...))
		m.instruments[name] = func(value float64, with metric.MeasurementOption) { histogram.Record(ctx, value, with) }
		return err
	}
	count := func(name, description string) error {
		counter, err := meter.Int64Counter(name, metric.WithDescription(description))
		m.instruments[name] = func(value float64, with metric.MeasurementOption) { counter.Add(ctx, int64(value), with) }
		return err
	}
	level := func(name, description string) error {
		counter, err := meter.Int64UpDownCounter(name, metric.WithDescription(description))
		m.instruments[name] = func(value float64, with metric.MeasurementOption) { counter.Add(ctx, int64(value), with) }
		return err
	}
	upToHours := []float64{1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400}
	return m, errors.Join(
		seconds(phaseDuration, "Time from a phase's start to its end.", upToHours...),
		seconds(runDuration, "Time from the start of a machine's run to its end.", upToHours...),
		seconds(callDuration, "Time that a call to an outside system took.", 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300),
		count(runs, "Machines' runs that have ended."),
		count(failures, "Machines' runs that have failed."),
		count(retries, "Attempts at a step that met a passing error, and are made again."),
		level(activeSteps, "Steps at work in this process."),
		level(workerInfo, "1 in a worker and in starter serve."),
	)
}

// record records a measurement in this process. It ignores an unknown metric, which a
// command of another release may relay.
func (m *Metrics) record(measured measurement) {
	var attributes []attribute.KeyValue
	for key, value := range measured.Labels {
		attributes = append(attributes, attribute.String(key, value))
	}
	if instrument := m.instruments[measured.Metric]; instrument != nil {
		instrument(measured.Value, metric.WithAttributes(attributes...))
	}
}

// event records a measurement exactly once: in the daemon if the relay reaches it, and
// otherwise here.
func (m *Metrics) event(name string, value float64, with labels) {
	measured := measurement{name, value, with}
	if m.relay == nil || !m.relay.send(relayMessage{Measurement: &measured}) {
		m.record(measured)
	}
}

func (r Run) with(more labels) labels {
	more["workflow"] = r.Workflow
	more["provider"] = r.Provider
	return more
}

func outcomeOf(failed bool) string {
	if failed {
		return string(machine.Failed)
	}
	return "ok"
}

// WorkerBegan records that this process is a long-running worker, so that it shows even
// while it is idle.
func (m *Metrics) WorkerBegan() { m.record(measurement{Metric: workerInfo, Value: 1}) }

// StepBegan counts a step as active until ended is called. That is never relayed,
// or a killed command's steps would stay active for ever.
func (m *Metrics) StepBegan(phase machine.Phase) (ended func()) {
	with := labels{"phase": string(phase)}
	m.record(measurement{activeSteps, 1, with})
	return func() { m.record(measurement{activeSteps, -1, with}) }
}

// PhaseEnded records a phase's duration.
func (m *Metrics) PhaseEnded(run Run, phase machine.Phase, took time.Duration, failed bool) {
	m.event(phaseDuration, took.Seconds(), run.with(labels{"phase": string(phase), "outcome": outcomeOf(failed)}))
}

// RunEnded records a run's outcome and duration, and its failure if it has one.
func (m *Metrics) RunEnded(run Run, result machine.Result, took time.Duration) {
	with := run.with(labels{"outcome": string(result.Status)})
	m.event(runs, 1, with)
	m.event(runDuration, took.Seconds(), with)
	if result.Failure != nil {
		m.event(failures, 1, run.with(labels{"phase": string(result.Phase), "code": string(result.Failure.Code)}))
	}
}

// Retried records an attempt that is to be made again.
func (m *Metrics) Retried(run Run, phase machine.Phase, code machine.Code) {
	m.event(retries, 1, run.with(labels{"phase": string(phase), "code": string(code)}))
}

// CallEnded records a call to an outside system.
func (m *Metrics) CallEnded(system outcall.System, took time.Duration, failed bool) {
	m.event(callDuration, took.Seconds(), labels{"system": string(system), "outcome": outcomeOf(failed)})
}
