package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cedar-policy/cedar-go"
	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/app/cli"
	"github.com/bridle/bridle/internal/app/dryrun"
	"github.com/bridle/bridle/internal/base/value"
)

// takes accepts exactly the named arguments, as in takes("DIR").
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

// require marks flags that must be given. Cobra fails only on a name that is no flag.
func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		_ = cmd.MarkFlagRequired(name)
	}
}

// refuseEmptyFlags keeps an unset shell variable from passing for a flag that was
// left out, which would turn off a store, a log or a check.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) error {
	for _, name := range []string{"store", "audit", "audit-key", "mask-key", "key", "anchor", "against", "resource", "entities", "config", "run", "request"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && flag.Value.String() == "" {
			return cli.Usagef("--%s is empty", name)
		}
	}
	return nil
}

// A single is the value of a flag that may be given once. Left to cobra, the last
// of several would win, and the command would report success having skipped the rest.
type single struct {
	to    *string
	given bool
}

func (s *single) Set(text string) error {
	if s.given {
		return errors.New("it can be given only once")
	}
	*s.to, s.given = text, true
	return nil
}

func (s *single) String() string { return *s.to }
func (s *single) Type() string   { return "string" }

// parseUID reads the entity given to a flag, such as "--as". Its error is wrong usage.
func parseUID(flag, text string) (cedar.EntityUID, error) {
	var uid cedar.EntityUID
	if uid.UnmarshalCedar([]byte(text)) == nil && uid.ID != "" {
		return uid, nil
	}
	if i := strings.LastIndex(text, "::"); i > 0 && i+2 < len(text) && !strings.Contains(text, `"`) {
		return cedar.EntityUID{}, cli.Usagef(`%s %s has no quotes round its id; the shell probably removed them. Write %[1]s '%[3]s::%[4]q'`,
			flag, text, text[:i], strings.Trim(text[i+2:], "'"))
	}
	return cedar.EntityUID{}, cli.Usagef(`%s needs a type and an id, as in 'User::"alice"' or 'Role::"support"', not %s`, flag, strconv.Quote(text))
}

// recordedAs reads an --as that only says whom the audit record names.
func recordedAs(cmd *cobra.Command, text string) (by authz.Principal, err error) {
	if cmd.Flags().Changed("as") {
		by.UID, err = parseUID("--as", text)
	}
	return by, err
}

// principalFlags are --as, and what an application would say of that principal.
type principalFlags struct {
	flag, as  string
	in, attrs []string
}

// add declares the flags. It leaves --as optional: see require.
func (f *principalFlags) add(cmd *cobra.Command) { f.addAs(cmd, "as") }

// addAs is add with another name for --as.
func (f *principalFlags) addAs(cmd *cobra.Command, name string) {
	f.flag = "--" + name
	cmd.Flags().StringVar(&f.as, name, "", "the `PRINCIPAL`, as in 'User::\"alice\"'")
	cmd.Flags().StringArrayVar(&f.in, "in", nil, "a `GROUP` that the application puts the principal in, as in 'Role::\"support\"' (repeatable)")
	cmd.Flags().StringArrayVar(&f.attrs, "attr", nil, "an attribute that the application gives the principal, as `NAME=VALUE` (repeatable)")
}

func (f *principalFlags) principal() (p authz.Principal, err error) {
	if p.UID, err = parseUID(cmp.Or(f.flag, "--as"), f.as); err != nil {
		return authz.Principal{}, err
	}
	for _, text := range f.in {
		parent, err := parseUID("--in", text)
		if err != nil {
			return authz.Principal{}, err
		}
		p.Parents = append(p.Parents, parent)
	}
	p.Attributes, err = parseRecord("--attr", f.attrs)
	return p, err
}

// parseRecord reads NAME=VALUE pairs. A value is an entity, JSON, or else plain text.
func parseRecord(flag string, pairs []string) (cedar.Record, error) {
	record := cedar.RecordMap{}
	for _, pair := range pairs {
		name, text, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return cedar.Record{}, cli.Usagef("%s needs NAME=VALUE, as in tenant=acme, not %q", flag, pair)
		}
		if record[cedar.String(name)] != nil {
			return cedar.Record{}, cli.Usagef("%s gives %s twice; for a set, write %[2]s='[\"a\", \"b\"]'", flag, name)
		}
		v, err := parseValue(text)
		if err != nil {
			return cedar.Record{}, cli.Usagef("%s %s: %w", flag, name, err)
		}
		record[cedar.String(name)] = v
	}
	return cedar.NewRecord(record), nil
}

func parseValue(text string) (cedar.Value, error) {
	v, err := value.Parse(text, value.DefaultDepth)
	switch {
	case err != nil && strings.IndexAny(text, `[{"`) == 0:
		return nil, err
	case err != nil:
		v = value.Str(text)
	}
	return dryrun.Cedar(v)
}
