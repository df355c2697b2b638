package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
)

// pollInterval paces the waits for a lock and for a server. A blocking flock
// could not be cancelled.
const pollInterval = 25 * time.Millisecond

// tryLock takes a lock that the kernel releases when its process dies. how is
// syscall.LOCK_EX or syscall.LOCK_SH.
func tryLock(file *os.File, how int) (bool, error) {
	err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("lock %s: %w; the folder must be on a local file system", file.Name(), err)
	}
	return true, nil
}

func waitForLock(ctx context.Context, file *os.File) error {
	for {
		if locked, err := tryLock(file, syscall.LOCK_EX); locked || err != nil {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// releaseLock unlocks explicitly. Closing the file is not enough, because a child
// process shares the lock between fork and exec.
func releaseLock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // fails only on a closed file
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(pollInterval):
	}
	return context.Cause(ctx)
}
