package control

import (
	"context"
	"sync"
)

// maxStarting bounds the workers that are being started at the same time.
const maxStarting = 8

// workerGroup starts and stops local workers in the background, since each takes a moment.
type workerGroup struct {
	sync.WaitGroup
	ctx      context.Context
	fail     context.CancelCauseFunc
	starting chan struct{}
}

// newWorkerGroup returns a group whose workers run until ctx ends. If one cannot be started,
// the group calls fail, which must cancel ctx.
func newWorkerGroup(ctx context.Context, fail context.CancelCauseFunc) *workerGroup {
	return &workerGroup{ctx: ctx, fail: fail, starting: make(chan struct{}, maxStarting)}
}

// start calls startWorker in the background, and stops that worker when release or stopAll is
// called.
func (g *workerGroup) start(startWorker func() (stop func(), err error)) (release func()) {
	ctx, release := context.WithCancel(g.ctx)
	g.Go(func() {
		g.starting <- struct{}{}
		stop := func() {}
		var err error
		if ctx.Err() == nil {
			stop, err = startWorker()
		}
		<-g.starting
		if err != nil {
			g.fail(err)
			return
		}
		<-ctx.Done()
		stop()
	})
	return release
}

// stopAll stops every worker, and waits for all the group's goroutines.
func (g *workerGroup) stopAll() {
	g.fail(nil)
	g.Wait()
}
