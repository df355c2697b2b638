package control

import (
	"context"
	"sync"
)

// staffedAtOnce bounds the workers that are being started together.
const staffedAtOnce = 8

// crew starts and stops workers in the background, since each takes a moment.
type crew struct {
	sync.WaitGroup
	ctx      context.Context
	fail     context.CancelCauseFunc
	starting chan struct{}
}

// newCrew works until ctx ends. It calls fail, which must end ctx, if a worker
// cannot be started.
func newCrew(ctx context.Context, fail context.CancelCauseFunc) *crew {
	return &crew{ctx: ctx, fail: fail, starting: make(chan struct{}, staffedAtOnce)}
}

// hire keeps what start begins going until release is called, or the crew is dismissed.
func (c *crew) hire(start func() (stop func(), err error)) (release func()) {
	ctx, release := context.WithCancel(c.ctx)
	c.Go(func() {
		c.starting <- struct{}{}
		stop := func() {}
		err := error(nil)
		if ctx.Err() == nil {
			stop, err = start()
		}
		<-c.starting
		if err != nil {
			c.fail(err)
			return
		}
		<-ctx.Done()
		stop()
	})
	return release
}

// dismiss returns once all has stopped.
func (c *crew) dismiss() {
	c.fail(nil)
	c.Wait()
}
