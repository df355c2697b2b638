package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"example.com/muster/internal/control"
	"example.com/muster/workers"
)

const temporalTimeout = 10 * time.Second

// link is the worker's hold on Temporal.
type link struct {
	factory      *workers.Factory
	queues       []string
	log          *slog.Logger
	interceptors []interceptor.ClientInterceptor

	// client is nil until Temporal has answered once.
	client    client.Client
	namespace string
	// examiners answer `starter doctor`, whether or not the worker is ready.
	examiners []worker.Worker
	prepared  bool
}

// check does what is left to do before work can be taken, and then sees that
// Temporal still answers.
func (l *link) check(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	if l.client == nil {
		if l.client, l.namespace, err = control.DialRemote(ctx, log.NewStructuredLogger(l.log), l.interceptors...); err != nil {
			return err
		}
		l.factory.Connect(l.client)
	}
	if _, err := l.client.DescribeTaskQueue(ctx, l.queues[0], enumspb.TASK_QUEUE_TYPE_ACTIVITY); err != nil {
		return fmt.Errorf("asking Temporal at %s about the namespace %s (TEMPORAL_NAMESPACE): %w", control.RemoteAddress(), l.namespace, err)
	}
	for _, queue := range l.queues[len(l.examiners):] {
		examiner := l.factory.DoctorWorker(queue)
		if err := examiner.Start(); err != nil {
			return fmt.Errorf("starting to answer `starter doctor`: %w", err)
		}
		l.examiners = append(l.examiners, examiner)
	}
	if !l.prepared {
		err = workers.PrepareNamespace(ctx, l.client, l.namespace)
		l.prepared = err == nil
	}
	return err
}

func (l *link) close() {
	for _, examiner := range l.examiners {
		examiner.Stop()
	}
	if l.client != nil {
		l.client.Close()
	}
}
