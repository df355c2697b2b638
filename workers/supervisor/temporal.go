package supervisor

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

// connection is the worker's Temporal client, and what must be set up once it has connected.
type connection struct {
	factory      *workers.Factory
	queues       []string
	log          *slog.Logger
	interceptors []interceptor.ClientInterceptor

	// client is nil until Temporal has answered once.
	client    client.Client
	namespace string
	// doctorWorkers answer `starter doctor`, whether or not the worker is ready.
	doctorWorkers []worker.Worker
	prepared      bool
}

// check connects and finishes the set-up if need be, and checks that Temporal still answers.
func (c *connection) check(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, temporalTimeout)
	defer cancel()
	if c.client == nil {
		if c.client, c.namespace, err = control.DialRemote(ctx, log.NewStructuredLogger(c.log), c.interceptors...); err != nil {
			return err
		}
		c.factory.Connect(c.client)
	}
	if _, err := c.client.DescribeTaskQueue(ctx, c.queues[0], enumspb.TASK_QUEUE_TYPE_ACTIVITY); err != nil {
		return fmt.Errorf("asking Temporal at %s about the namespace %s (TEMPORAL_NAMESPACE): %w", control.RemoteAddress(), c.namespace, err)
	}
	for _, queue := range c.queues[len(c.doctorWorkers):] {
		doctorWorker := c.factory.DoctorWorker(queue)
		if err := doctorWorker.Start(); err != nil {
			return fmt.Errorf("starting to answer `starter doctor`: %w", err)
		}
		c.doctorWorkers = append(c.doctorWorkers, doctorWorker)
	}
	if !c.prepared {
		err = workers.PrepareNamespace(ctx, c.client, c.namespace)
		c.prepared = err == nil
	}
	return err
}

func (c *connection) close() {
	for _, doctorWorker := range c.doctorWorkers {
		doctorWorker.Stop()
	}
	if c.client != nil {
		c.client.Close()
	}
}
