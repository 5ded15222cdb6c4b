package main

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/bridle/bridle/internal/app/auditreport"
	"github.com/bridle/bridle/internal/app/cli"
)

// rotationFlags say when a writer of an audit log starts a new file.
type rotationFlags struct {
	maxSize fileSize
	daily   bool
}

func (f *rotationFlags) add(cmd *cobra.Command) {
	cmd.Flags().Var(&f.maxSize, "audit-max-size", "start a new file of the audit log before one outgrows `SIZE`, as in 100MB")
	cmd.Flags().BoolVar(&f.daily, "audit-daily", false, "start a new file of the audit log each day, in UTC")
}

// A fileSize is the value of a flag, in bytes.
type fileSize int64

// Set refuses a small number, which is likely one whose unit was forgotten.
func (s *fileSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n < humanize.KByte || n > math.MaxInt64 {
		return errors.New("give a size of at least 1kB, as in 100MB or 1GiB")
	}
	*s = fileSize(n)
	return nil
}

func (s *fileSize) String() string { return humanize.Comma(int64(*s)) }
func (s *fileSize) Type() string   { return "size" }

// filterFlags say which records of an audit log to read.
type filterFlags struct {
	filter auditreport.Filter
	attrs  []string
}

func (f *filterFlags) add(cmd *cobra.Command) {
	flags, layouts := cmd.Flags(), []string{time.DateOnly, time.RFC3339}
	flags.TimeVar(&f.filter.From, "from", time.Time{}, layouts, "leave out records before `TIME`: 2026-03-01 (in UTC) or 2026-03-01T09:00:00+01:00")
	flags.TimeVar(&f.filter.To, "to", time.Time{}, layouts, "leave out records from `TIME` on")
	flags.Var(&single{to: &f.filter.Run}, "run", "keep only the calls of the conversation with this `ID`")
	flags.Var(&single{to: &f.filter.Request}, "request", "keep only the calls of the request for approval with this `ID`")
	flags.StringArrayVar(&f.attrs, "attr", nil, "keep only the calls whose principal has this label or attribute, as `NAME=VALUE` (repeatable)")
}

func (f *filterFlags) parse() (auditreport.Filter, error) {
	filter := f.filter
	if !filter.To.IsZero() && !filter.From.Before(filter.To) {
		return filter, cli.Usagef("--to must be later than --from: it is the first moment that is left out")
	}
	filter.Attributes = map[string]string{}
	for _, pair := range f.attrs {
		name, text, _ := strings.Cut(pair, "=")
		if name == "" || text == "" {
			return filter, cli.Usagef("--attr needs NAME=VALUE, as in tenant=acme, not %q", pair)
		}
		if filter.Attributes[name] != "" {
			return filter, cli.Usagef("--attr gives %s twice", name)
		}
		filter.Attributes[name] = text
	}
	return filter, nil
}
