//go:build (!unix || aix) && !windows

package audit

import (
	"errors"
	"os"
)

// This system has no lock that dies with its holder, so it has no [File].

func tryLock(*os.File, bool) (bool, error) { return false, errors.ErrUnsupported }
func unlock(*os.File) error                { return errors.ErrUnsupported }
func syncFolder(string) error              { return errors.ErrUnsupported }
