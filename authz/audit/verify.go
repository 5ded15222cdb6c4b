package audit

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// VerifyOptions configure [Verify]. Nil is fine.
type VerifyOptions struct {
	// Key is the key that must have signed the log. Without it, a signed log is
	// checked against the key that it names itself, which a forger could choose.
	Key ed25519.PublicKey
	// Anchor is the Hash from an earlier check, kept out of the writer's reach.
	// The log must still hold that record, so it cannot have been put back to
	// an older state, or started anew.
	Anchor string
	// Progress is called now and then with the bytes checked and the total.
	Progress func(done, total int64)
}

// Verified describes a log that passed [Verify].
type Verified struct {
	Records uint64 `json:"records"`
	// Hash is the last record's, which stands for the whole log.
	Hash string `json:"hash"`
	// Signed is set if the log is signed, and Authentic if with [VerifyOptions.Key].
	Signed    bool `json:"signed"`
	Authentic bool `json:"authentic"`
	// Unfinished counts the bytes of a last record whose writer crashed. It was
	// never acknowledged, and the next writer removes it.
	Unfinished int `json:"unfinished_bytes"`
}

// Verify checks the log at path against its chain, its signatures and its head
// file, in constant memory. Others may write meanwhile. If the log is not as it
// was written, the error is a [*BrokenError].
func Verify(ctx context.Context, path string, opts *VerifyOptions) (Verified, error) {
	if opts == nil {
		opts = &VerifyOptions{}
	}
	v, err := verify(ctx, path, opts)
	if err != nil {
		return Verified{}, fmt.Errorf("audit log %s: %w", path, err)
	}
	return v, nil
}

func verify(ctx context.Context, path string, opts *VerifyOptions) (Verified, error) {
	anchor, err := hex.DecodeString(opts.Anchor)
	if err != nil || len(anchor) != 0 && len(anchor) != sha256.Size {
		return Verified{}, errors.New("the anchor is not a record's hash, which is 64 hexadecimal digits")
	}
	log, err := os.Open(path)
	if err != nil {
		return Verified{}, err
	}
	defer log.Close()
	h, lines, size, err := snapshot(ctx, log)
	switch {
	case err != nil:
		return Verified{}, err
	case opts.Key != nil && h.key == nil:
		return Verified{}, &BrokenError{Reason: "it is not signed"}
	case opts.Key != nil && !opts.Key.Equal(h.key):
		return Verified{}, &BrokenError{Reason: "it is signed with another key"}
	}

	w := walker{key: h.key}
	anchored := len(anchor) == 0
	each := func() error {
		if w.seq == h.seq && w.link != h.link {
			return &BrokenError{Record: w.seq, Reason: "is not the one that the head file names: the log was rewritten, or the head is another log's"}
		}
		anchored = anchored || bytes.Equal(anchor, w.hash[:])
		if w.seq%1024 != 0 {
			return nil
		}
		if opts.Progress != nil {
			opts.Progress(w.size, size)
		}
		return ctx.Err()
	}
	if err := each(); err != nil {
		return Verified{}, err
	}
	unfinished, err := w.walk(lines, each)
	switch {
	case err != nil:
		return Verified{}, err
	case w.seq < h.seq:
		return Verified{}, &BrokenError{Record: w.seq + 1, Reason: fmt.Sprintf("is missing or cut short: the head file counts %d records", h.seq)}
	case !anchored:
		return Verified{}, &BrokenError{Reason: "no record has the anchor's hash: the log was put back to an older state, or is another log"}
	}
	if opts.Progress != nil {
		opts.Progress(size, size)
	}
	return Verified{
		Records: w.seq, Hash: hex.EncodeToString(w.hash[:]),
		Signed: h.key != nil, Authentic: opts.Key != nil, Unfinished: unfinished,
	}, nil
}

// snapshot returns a log and its head as they stand between two writes.
func snapshot(ctx context.Context, log *os.File) (h head, lines io.Reader, size int64, err error) {
	if err := lock(ctx, log, false, time.Now()); err != nil {
		return h, nil, 0, err
	}
	defer func() { err = errors.Join(err, unlock(log)) }()
	info, err := log.Stat()
	if err != nil {
		return h, nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return h, nil, 0, errors.New("it is not a regular file")
	}
	headFile, err := os.Open(log.Name() + headSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		err = missingHead(log.Name())
	}
	if err != nil {
		return h, nil, 0, err
	}
	defer headFile.Close()
	text, err := readHead(headFile, new([maxHead]byte))
	if err != nil {
		return h, nil, 0, err
	}
	if h, err = parseHead(text); err != nil {
		return h, nil, 0, err
	}
	// What lies past the head may be a crashed writer's, which the next one
	// overwrites, so it is read now.
	size = info.Size()
	settled := max(min(h.size, size), size-maxLine)
	tail := make([]byte, size-settled)
	if _, err := log.ReadAt(tail, settled); err != nil {
		return h, nil, 0, err
	}
	return h, io.MultiReader(io.NewSectionReader(log, 0, settled), bytes.NewReader(tail)), size, nil
}
