package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// lockPatience bounds the wait for a process that was frozen while it wrote.
const lockPatience = 10 * time.Second

var errLocked = errors.New("another process has kept the log locked for " + lockPatience.String())

// lock takes the lock on an open log. It is taken on the log's own descriptor,
// since opening a lock file for each record would double the cost of a write.
// The system drops it when its holder dies.
func lock(ctx context.Context, f *os.File, exclusive bool, since time.Time) error {
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		switch ok, err := tryLock(f, exclusive); {
		case err != nil:
			return fmt.Errorf("taking the lock: %w", err)
		case ok:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case time.Since(since) > lockPatience:
			return errLocked
		}
		time.Sleep(pause)
	}
}
