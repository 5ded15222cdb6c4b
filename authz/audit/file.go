package audit

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// FileOptions configure a [File]. Nil is an unsigned log that is not synced
// and does not rotate.
type FileOptions struct {
	// Key signs each record and the head. A log keeps one key, or none, for life.
	Key ed25519.PrivateKey
	// SignEvery, unless it is 0, signs only the head, which vouches for all before
	// it: that long after a record, when another process wants the log, and at
	// Close. Nothing vouches for the records that a crash leaves unsigned.
	SignEvery time.Duration
	// Sync makes Write wait for the disk. Without it, a record outlives a crash
	// of the process but perhaps not one of the machine.
	Sync bool
	// MaxBytes, unless it is 0, starts a new file for a record that would make the
	// current one larger. Daily starts one for the first record of a day, in UTC.
	// The second file has ".part-000002" added to the log's name, and so on. A
	// writer with neither option follows the rotations of others.
	MaxBytes int64
	Daily    bool
}

// A File is a [Sink] that appends to a chained JSON Lines log. Beside the log,
// with ".head" added to its name, it keeps the head file, which says where the
// log ends. Any number of goroutines and processes may write to one log.
//
// A File never builds on a log whose end is not where the head says: that would
// make a cut log look whole. It fails with a [*BrokenError] instead.
type File struct {
	path string
	key  ed25519.PrivateKey
	sync bool

	every    time.Duration
	maxBytes int64
	daily    bool

	encoders sync.Pool

	mu          sync.Mutex
	log         *os.File  // the current part
	begun       time.Time // the time of its first record, once that is needed
	headFile    *os.File
	head        head
	headText    []byte    // the head file as this File last saw it
	seen        time.Time // when the files were last found under their names
	leased      bool      // the lock is kept between records
	locked      time.Time // when the lease began, or was last renewed
	inLease     int       // records since the lock was taken
	headBehind  bool      // the head file lacks the last records that this File wrote
	behindSince time.Time
	expiry      *time.Timer
	line        []byte
	buf         [maxHead]byte
}

const (
	// recheck is how long a File may write on to files that were removed.
	// Looking them up for every record would add half to its cost.
	recheck = 10 * time.Millisecond
	// maxKept is the largest buffer that is worth keeping for the next record.
	maxKept = 64 << 10
)

// OpenFile opens the log at path, or starts one that only its owner can read.
// If a writer crashed in the middle of a record, the part is removed.
func OpenFile(path string, opts *FileOptions) (*File, error) {
	if opts == nil {
		opts = &FileOptions{}
	}
	f := &File{path: path, key: opts.Key, sync: opts.Sync, every: opts.SignEvery, maxBytes: opts.MaxBytes, daily: opts.Daily}
	if f.maxBytes < 0 {
		return nil, f.explain(errors.New("MaxBytes is negative: give a size, or 0 for no limit"))
	}
	if f.every < 0 || f.every > 0 && f.key == nil {
		return nil, f.explain(errors.New("SignEvery needs a Key, and must not be negative"))
	}
	f.encoders.New = func() any { return new(encoder) }
	if f.key != nil {
		if len(f.key) != ed25519.PrivateKeySize {
			return nil, f.explain(errors.New("the key is not an Ed25519 private key: get one from ReadKey"))
		}
		f.head.key = f.key.Public().(ed25519.PublicKey)
	}
	if err := f.open(); err != nil {
		_ = f.Close()
		return nil, f.explain(err)
	}
	return f, nil
}

func (f *File) open() (err error) {
	if f.log, f.head.part, err = lockCurrent(context.Background(), f.path, os.O_RDWR|os.O_CREATE, time.Now()); err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, f.release()) }()
	info, err := f.log.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file: to send records to a stream, use Slog")
	}
	if _, err := partsUpTo(f.path, f.head.part); err != nil {
		return err
	}
	flags := os.O_RDWR
	if info.Size() == 0 {
		flags |= os.O_CREATE
	}
	if f.headFile, err = os.OpenFile(f.path+headSuffix, flags, info.Mode().Perm()); errors.Is(err, fs.ErrNotExist) {
		return missingHead(f.path)
	} else if err != nil {
		return err
	}
	text, err := readHead(f.headFile, &f.buf)
	if err != nil {
		return err
	}
	if len(text) > 0 || info.Size() > 0 {
		return f.catchUp(text, info.Size())
	}
	if err := f.writeHead(); err != nil || !f.sync {
		return err
	}
	return syncFolder(f.path)
}

// Write appends r to the log. Only the wait for another process heeds ctx.
func (f *File) Write(ctx context.Context, r *Record) error {
	e := f.encoders.Get().(*encoder)
	e.buf, e.err = e.buf[:0], nil
	e.record(r)
	err := e.err
	if err == nil {
		err = f.append(ctx, e.buf, r)
	}
	if cap(e.buf) <= maxKept {
		f.encoders.Put(e)
	}
	return f.explain(err)
}

func (f *File) append(ctx context.Context, members []byte, r *Record) (err error) {
	now := time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.log == nil {
		return fs.ErrClosed
	}
	defer func() {
		if err != nil || !f.leased {
			err = cmp.Or(err, f.release())
		}
	}()
	if err := f.acquire(ctx, now); err != nil {
		return err
	}

	if f.head.every != f.every {
		if err := f.announce(f.head.link, 0); err != nil {
			return err
		}
	}
	line, end := f.seal(f.head.link, members, r.format(), f.every == 0)
	if len(line) > maxLine {
		return fmt.Errorf("a record of %d bytes is over the limit of %d", len(line), maxLine)
	}
	if f.due(len(line)) {
		if err := f.rotate(ctx); err != nil {
			return err
		}
		line, end = f.seal(f.head.link, members, r.format(), f.every == 0)
	}
	// The log goes first. A crash then leaves it ahead of the head, which can
	// be mended; a head that is ahead of its log is the sign of a cut.
	if err := f.writeAt(f.log, line, f.head.size); err != nil {
		return err
	}
	f.head.link, f.head.latest = end, max(f.head.latest, r.Time.Unix())
	// In a burst, an outcome shares the head's next write, at the latest when the
	// lease ends. To cut it after a crash would show nothing that a crash a moment
	// sooner would not. Whatever lets something happen is in the head at once.
	// A log that is signed by interval has given that up.
	if f.inLease++; f.every > 0 || f.leased && !f.sync && r.Kind == Outcome && f.inLease > burst {
		if !f.headBehind {
			f.headBehind, f.behindSince = true, now
		}
		return nil
	}
	return f.writeHead()
}

// seal returns the line that follows after, and the chain's end with it. The
// line is good until the next call.
func (f *File) seal(after link, members []byte, format byte, sign bool) ([]byte, link) {
	b := append(after.start(f.line[:0], format), members...)
	hash := sha256.Sum256(b)
	var sig []byte
	if sign && f.key != nil {
		sig = ed25519.Sign(f.key, signedPart(&hash))
	}
	if b = appendSeal(b, &hash, sig); cap(b) <= maxKept {
		f.line = b
	}
	line := b[sha256.Size:]
	return line, link{seq: after.seq + 1, size: after.size + int64(len(line)), hash: hash}
}

// refresh takes in what has happened to the files since this File last wrote.
func (f *File) refresh(ctx context.Context, now time.Time) error {
	size, err := f.log.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	// Reading no further than the known length saves a call; a head that has
	// grown differs before that.
	text := f.buf[:len(f.headText)]
	n, _ := f.headFile.ReadAt(text, 0)
	unchanged := n > 0 && size == f.head.size && bytes.Equal(text[:n], f.headText)
	if !unchanged {
		if text, err = readHead(f.headFile, &f.buf); err != nil {
			return err
		}
		// This comes before the check of names, since a part that has ended may be pruned.
		// No writer can have ended one whose lock f has kept, as it does while the head is behind.
		if partOf(text) > f.head.part && !f.headBehind {
			return f.follow(ctx, now)
		}
	}
	if now.Sub(f.seen).Abs() > recheck {
		if err := errors.Join(stillNamed(f.log), stillNamed(f.headFile)); err != nil {
			return err
		}
		f.seen = now
	}
	if unchanged {
		return nil
	}
	return f.catchUp(text, size)
}

func stillNamed(f *os.File) error {
	open, err := f.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(f.Name())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(open, named) {
		return &BrokenError{Reason: f.Name() + " was removed or replaced while it was in use"}
	}
	return err
}

// catchUp moves to the end of a log that others have written, or crashed in.
func (f *File) catchUp(headText []byte, size int64) error {
	found, err := parseHead(headText)
	if err != nil {
		return err
	}
	switch {
	case found.key == nil && f.key != nil:
		return errors.New("it is not signed, and a key would vouch for records that it never saw: start a new log for the key")
	case !found.key.Equal(f.head.key):
		return errors.New("it is signed, and not with the key given: give its key, or start a new log")
	case found.part != f.head.part:
		return errHeadPutBack()
	}
	// The log must hold both what the head says and what this File has seen.
	for _, l := range []link{found.link, f.head.link} {
		if err := f.holds(l, size); err != nil {
			return err
		}
	}
	w := walker{link: found.link, key: found.key, every: found.every, vouched: found.seq}
	if size > found.size {
		unfinished, err := w.walk(io.NewSectionReader(f.log, found.size, size-found.size), func() error { return nil })
		if err != nil {
			return err
		}
		if unfinished > 0 {
			if err := f.log.Truncate(w.size); err != nil {
				return err
			}
		}
	}
	f.head.latest, f.head.wide = max(f.head.latest, found.latest), f.head.wide || found.wide || w.every > 0
	if w.link == found.link {
		f.head.link, f.head.every, f.headText = found.link, found.every, append(f.headText[:0], headText...)
		return nil
	}
	f.head.latest = max(f.head.latest, time.Now().Unix()) // for the records that the head lacked
	if f.sync {
		if err := f.log.Sync(); err != nil {
			return err
		}
	}
	if f.key != nil && w.vouched < w.seq {
		return f.announce(w.link, w.seq-w.vouched)
	}
	f.head.link, f.head.every = w.link, w.every
	return f.writeHead()
}

// holds checks that a line of the log ends where l says, with l's hash.
func (f *File) holds(l link, size int64) error {
	if l == (link{}) {
		return nil
	}
	if l.size >= int64(sealSize(false)) && l.size <= size {
		seal := make([]byte, min(l.size, int64(sealSize(true))))
		if _, err := f.log.ReadAt(seal, l.size-int64(len(seal))); err != nil {
			return err
		}
		if !hasSignature(seal) {
			seal = seal[len(seal)-sealSize(false):]
		}
		want := appendSeal(nil, &l.hash, nil)
		if bytes.HasPrefix(seal, want[:len(want)-len(closing)]) && bytes.HasSuffix(seal, []byte(closing)) {
			return nil
		}
	}
	return &BrokenError{Record: l.seq, Reason: "is not where it was written: the log was cut or changed"}
}

func (f *File) writeHead() error {
	f.headText, f.headBehind = f.head.format(f.headText, f.key), false
	return f.writeAt(f.headFile, f.headText, 0)
}

func (f *File) writeAt(to *os.File, b []byte, at int64) error {
	if _, err := to.WriteAt(b, at); err != nil || !f.sync {
		return err
	}
	return to.Sync()
}

func (f *File) explain(err error) error {
	if err == nil {
		return nil
	}
	if _, broken := errors.AsType[*BrokenError](err); broken {
		return fmt.Errorf("audit log %s: %w; keep the log and its head as evidence, and open a new one", f.path, err)
	}
	return fmt.Errorf("audit log %s: %w", f.path, err)
}

// Close closes the log, and signs it if that is due. Every record that Write
// accepted is already in it.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var errs []error
	if f.leased {
		errs = append(errs, f.release())
	}
	for _, file := range []*os.File{f.log, f.headFile} {
		if file != nil {
			errs = append(errs, file.Close())
		}
	}
	f.log, f.headFile = nil, nil
	return errors.Join(errs...)
}
