package embedded

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/muster/internal/embedded/join"
)

var errFolderGone = errors.New("it was deleted or moved while in use; run the command again to finish any half-built machines")

// own waits for the folder's lock, then runs the server until ctx ends.
func (t *Temporal) own(ctx context.Context) {
	unlock, err := t.folder.lockOwner(ctx)
	if err != nil {
		if ctx.Err() == nil {
			t.fail(err)
		}
		return
	}
	defer unlock()
	if err := t.serve(ctx); err != nil {
		t.fail(err)
	}
}

func (t *Temporal) serve(ctx context.Context) error {
	if t.folder.gone() {
		return errFolderGone
	}
	t.folder.withdrawEndpoint() // of an owner that was killed
	database := t.folder.database()
	if err := checkDatabase(database); err != nil {
		return err
	}
	e, err := join.NewEndpoint(t.folder.stamp.ID)
	if err != nil {
		return err
	}
	srv, err := startServer(database, e, t.log, freePorts)
	if err != nil {
		return fmt.Errorf("start Temporal: %w; see %s", err, t.LogPath())
	}
	defer func() {
		t.folder.withdrawEndpoint()
		t.dialer.own.Store(nil)
		if err := errors.Join(srv.stop(), checkpoint(database)); err != nil {
			t.log.Warn("the server did not stop tidily", "error", err)
		}
	}()
	e.Address = srv.frontend()
	t.dialer.own.Store(e)
	if err := t.folder.publishEndpoint(e); err != nil {
		return fmt.Errorf("publish the server's address: %w", err)
	}
	t.log.Info("this process owns the state folder", "address", e.Address)
	return t.watch(ctx, srv)
}

// watch returns nil when ctx ends, or the reason why the server cannot go on.
func (t *Temporal) watch(ctx context.Context, srv *server) error {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-srv.fatal:
			if errors.Is(err, errCorrupt) {
				return damaged(t.folder.database(), err)
			}
			if isDiskError(err) {
				return err
			}
			return fmt.Errorf("its Temporal server died: %w; see %s", err, t.LogPath())
		case <-tick.C:
			// A deleted database works for as long as it stays open, which is
			// often long enough to finish the job.
			if t.folder.gone() && !t.answers(ctx) {
				return errFolderGone
			}
		}
	}
}

func (t *Temporal) answers(ctx context.Context) bool {
	limited, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	return t.ping(limited) == nil || ctx.Err() != nil
}
