package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The files of a log are its parts. The first has the log's own name, and the
// others add partSuffix and their number to it. No part is ever renamed. The
// head names the current part, and whoever has that part's lock has the log's.
const partSuffix = ".part-"

func partName(path string, part int) string {
	if part == 1 {
		return path
	}
	return fmt.Sprintf("%s%s%06d", path, partSuffix, part)
}

// listParts returns the numbers of the parts that are there, in order.
func listParts(path string) ([]int, error) {
	folder, name := filepath.Split(path)
	entries, err := os.ReadDir(folder + ".")
	// A log that does not rotate needs no right to list its folder.
	if err != nil && currentPart(path) > 1 {
		return nil, err
	}
	var parts []int
	for _, entry := range entries {
		digits, _ := strings.CutPrefix(entry.Name(), name+partSuffix)
		if n, _ := strconv.Atoi(digits); n > 1 && entry.Name() == partName(name, n) {
			parts = append(parts, n)
		}
	}
	slices.Sort(parts)
	// A writer that knows nothing of rotation leaves an empty file in the place
	// of a first part that was pruned, before it refuses the head.
	if info, err := os.Stat(path); len(parts) > 0 && (errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0) {
		return parts, nil
	}
	return slices.Insert(parts, 0, 1), nil
}

// currentPart returns the part that the head file names, or 1 if it names none.
// The caller may not have the lock, so the rest of the head is not judged.
func currentPart(path string) int {
	file, err := os.Open(path + headSuffix)
	if err != nil {
		return 1
	}
	defer file.Close()
	text, _ := readHead(file, new([maxHead]byte))
	return partOf(text)
}

// lockCurrent opens and locks the current part. The lock is exclusive unless
// flag is [os.O_RDONLY]. Only a first part is ever created.
func lockCurrent(ctx context.Context, path string, flag int, since time.Time) (*os.File, int, error) {
	for part := currentPart(path); ; {
		if part > 1 {
			flag &^= os.O_CREATE
		}
		log, err := os.OpenFile(partName(path, part), flag, 0o600)
		if err == nil {
			err = lock(ctx, path, log, flag != os.O_RDONLY, since)
		}
		named := currentPart(path)
		if err == nil && named == part {
			return log, part, nil
		}
		if log != nil {
			_ = drop(log)
		}
		switch {
		case named == part && part > 1 && errors.Is(err, fs.ErrNotExist):
			return nil, 0, &BrokenError{Reason: fmt.Sprintf("the last file, %s, is missing", partName(path, part))}
		case named == part:
			return nil, 0, err
		case time.Since(since) > lockPatience:
			return nil, 0, errLocked
		}
		part = named
	}
}

// drop unlocks and closes a part.
func drop(log *os.File) error {
	_ = unlock(log) // it may not have been locked
	return log.Close()
}

// partsUpTo returns the parts that are there, up to the current one, whose lock
// the caller has. A later one can only be left from a rotation that was cut
// short. If it holds records, the head is not the last that was written.
func partsUpTo(path string, current int) ([]int, error) {
	parts, err := listParts(path)
	if err != nil {
		return nil, err
	}
	end, _ := slices.BinarySearch(parts, current)
	for _, part := range parts[end:] {
		if part == current {
			continue
		}
		if err := checkUnused(partName(path, part)); err != nil {
			return nil, err
		}
	}
	return append(parts[:end], current), nil
}

// checkUnused refuses a part that holds more than the record that begins it.
func checkUnused(name string) error {
	text, err := readBeginning(name)
	if err == nil && (used(text) || beginsWithAnother(text)) {
		return &BrokenError{Reason: name + " holds records that the head file does not know of: the head was removed or put back to an older state, or the file is another log's"}
	}
	return err
}

// beginsWithAnother reports whether a reader would find a record there that is no rotation.
func beginsWithAnother(beginning []byte) bool {
	for r, err := range Read(bytes.NewReader(beginning)) {
		return err == nil && r.Kind != rotationKind
	}
	return false
}

// readBeginning returns enough of a part to hold its rotation record and a byte more.
func readBeginning(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxRotation))
}

func used(beginning []byte) bool {
	_, rest, _ := bytes.Cut(beginning, []byte("\n"))
	return len(rest) > 0 || len(beginning) == maxRotation
}
