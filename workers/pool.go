package workers

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"
)

// reclaimInterval is how soon a run goes on after a process that shared it dies.
const reclaimInterval = time.Second

// Pool runs a worker for each queue whose run is to advance. In a state folder a
// queue has one machine's run at a time, and a run without a worker is paused.
type Pool struct {
	factory *Factory
	reclaim func(ctx context.Context, workflowID string) error

	mu         sync.Mutex
	dispatcher worker.Worker
	workers    map[string]*sharedWorker
}

// sharedWorker is a worker with a count of the callers that have acquired its queue.
type sharedWorker struct {
	worker.Worker
	start   func() error
	holders int
}

// NewPool returns a pool with no worker yet. reclaim frees the tasks of a run
// that a dead process was holding.
func NewPool(factory *Factory, reclaim func(ctx context.Context, workflowID string) error) *Pool {
	return &Pool{factory: factory, reclaim: reclaim, workers: map[string]*sharedWorker{}}
}

// Advance works on the run that is on queue until stop is called.
func (p *Pool) Advance(workflowID, queue string) (stop func(), err error) {
	release, err := p.Acquire(queue)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var reclaiming sync.WaitGroup
	reclaiming.Go(func() {
		for {
			// If this fails, the heartbeat timeout does the same, only later.
			_ = p.reclaim(ctx, workflowID)
			select {
			case <-ctx.Done():
				return
			case <-time.After(reclaimInterval):
			}
		}
	})
	return func() {
		cancel()
		reclaiming.Wait()
		release()
	}, nil
}

// Acquire keeps a worker on queue, for whichever run comes, until release is called.
func (p *Pool) Acquire(queue string) (release func(), err error) {
	p.mu.Lock()
	held := p.workers[queue]
	if held == nil {
		held = &sharedWorker{}
		held.start = sync.OnceValue(func() error {
			held.Worker = p.factory.Worker(queue)
			return held.Start()
		})
		p.workers[queue] = held
	}
	held.holders++
	p.mu.Unlock()

	release = func() {
		p.mu.Lock()
		held.holders--
		last := held.holders == 0
		if last {
			delete(p.workers, queue)
		}
		p.mu.Unlock()
		if last {
			held.Stop()
		}
	}
	if err := held.start(); err != nil {
		release()
		return nil, fmt.Errorf("starting a worker for the task queue %s: %w", queue, err)
	}
	return release, nil
}

// Dispatch starts, once, the worker for the shared queue.
func (p *Pool) Dispatch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dispatcher != nil {
		return nil
	}
	dispatcher := p.factory.Dispatcher()
	if err := dispatcher.Start(); err != nil {
		return fmt.Errorf("starting the worker for the shared task queue: %w", err)
	}
	p.dispatcher = dispatcher
	return nil
}

// Close stops the dispatcher. Call every stop first.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dispatcher != nil {
		p.dispatcher.Stop()
	}
	p.factory.Close()
}
