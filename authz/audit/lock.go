package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// lockPatience bounds the wait for a process that was frozen while it wrote.
const lockPatience = 10 * time.Second

var errLocked = errors.New("another process has kept the log locked for " + lockPatience.String())

// lock takes the lock on f, a part of the log at path. It is taken on f itself,
// since opening a lock file for each record would double the cost of a write.
// The system drops it when its holder dies.
//
// Whoever has to wait says so by sharing a lock on the head file, which stops a
// busy writer from keeping the log's lock between records.
func lock(ctx context.Context, path string, f *os.File, exclusive bool, since time.Time) error {
	var waiting *os.File
	defer func() {
		if waiting != nil {
			_ = unlock(waiting)
			_ = waiting.Close()
		}
	}()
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
		if waiting == nil {
			waiting, _ = os.Open(path + headSuffix) // if it is not there yet, the next round tries again
		}
		if waiting != nil {
			_, _ = tryLock(waiting, false)
		}
		time.Sleep(pause)
	}
}

// lease is how long a File that nobody waits for keeps the lock. Taking it, and
// looking for what others wrote, is half the cost of a record; a burst of
// records pays that once.
const lease = time.Millisecond

// idleCheck is how often an idle File that has yet to sign looks for others who wait.
const idleCheck = 10 * time.Millisecond

// burst is how many records in one lease show that the head's writes are a cost.
const burst = 8

// acquire takes the lock, unless f still has it, and brings f up to date.
// The caller holds f.mu.
func (f *File) acquire(ctx context.Context, now time.Time) error {
	if f.leased && now.Sub(f.locked).Abs() < lease {
		return nil
	}
	if f.leased && !f.mayWait(now) {
		if err := f.renew(); err != nil {
			return err
		}
	}
	if !f.leased {
		f.inLease = 0
		if err := lock(ctx, f.path, f.log, true, now); err != nil {
			return err
		}
	}
	if err := f.refresh(ctx, now); err != nil {
		return err
	}
	if f.leased || f.alone() {
		f.leased, f.locked = true, now
		// One timer serves every lease, or a late one would end the next.
		if f.expiry == nil {
			f.expiry = time.AfterFunc(lease, f.expire)
		}
		f.expiry.Reset(lease)
	}
	return nil
}

// renew keeps the lock through a burst that goes on, unless somebody waits for it.
func (f *File) renew() error {
	if f.inLease <= burst || !f.alone() {
		return f.release()
	}
	if f.headBehind {
		return f.writeHead()
	}
	return nil
}

// alone reports whether nobody waits for the lock.
func (f *File) alone() bool {
	ok, _ := tryLock(f.headFile, true)
	return ok && unlock(f.headFile) == nil
}

func (f *File) expire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.leased && f.mayWait(time.Now()) {
		f.expiry.Reset(min(f.every, idleCheck))
	} else if f.leased {
		_ = f.release() // the next write reports a broken descriptor
	}
}

func (f *File) release() (err error) {
	if f.leased = false; f.headBehind {
		err = f.writeHead()
	}
	return cmp.Or(err, unlock(f.log))
}
