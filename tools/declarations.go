package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"

	strictjson "github.com/go-json-experiment/json"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/safetext"
	"github.com/bridle/bridle/internal/base/suggest"
	"github.com/bridle/bridle/internal/base/textfile"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/lang/policy"
)

const (
	declarationsFile    = "tools.json"
	declarationsVersion = 2
	declarationsLimit   = 16 << 20
)

type declarations struct {
	Version int            `json:"version"`
	Tools   []authz.Action `json:"tools"`
}

// WriteActions writes the set's declarations in the form of tools.json. Kept in
// the policy directory, that file lets the bridle command check, explain and
// test policy without the application. It has version 2 only if some tool has
// derived values, a summary or a result's schema, or is private.
func (s *Set[D]) WriteActions(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	file := declarations{1, s.Actions()}
	if slices.ContainsFunc(file.Tools, func(a authz.Action) bool { return a.Derived != nil || a.Result != nil || a.Private || a.Summary != "" }) {
		file.Version = declarationsVersion
	}
	return encoder.Encode(file)
}

// ReadActions reads tools.json from a policy directory.
// If there is none, the error wraps [fs.ErrNotExist].
func ReadActions(dir fs.FS) ([]authz.Action, error) {
	text, err := textfile.Read(dir, declarationsFile, declarationsLimit)
	if err != nil {
		return nil, err
	}
	var file declarations
	if err = strictjson.Unmarshal(text, &file); err == nil && file.Version == 0 {
		return nil, fmt.Errorf(`%s:1: it has no version: write "version": 1`, declarationsFile)
	} else if err == nil && (file.Version < 1 || file.Version > declarationsVersion) {
		return nil, fmt.Errorf("%s: it has version %d, and this program reads up to version %d", declarationsFile, file.Version, declarationsVersion)
	}
	if err = strictjson.Unmarshal(text, new(declarations), strictjson.RejectUnknownMembers(true)); err != nil {
		line, cause := declarationsMistake(text, err)
		return nil, fmt.Errorf("%s:%d: %s", declarationsFile, line, safetext.Line(cause))
	}
	return file.Tools, nil
}

// declarationsMistake words an error of the JSON decoder for whoever edits the file.
func declarationsMistake(text []byte, err error) (line int, cause string) {
	wrong, ok := errors.AsType[*strictjson.SemanticError](err)
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return 1, "the file is empty: write it again with Set.WriteActions, or remove it"
	case !ok || wrong.GoType == nil:
		return policy.JSONSyntax(text, err)
	}
	line = 1 + bytes.Count(text[:min(int(wrong.ByteOffset), len(text))], []byte("\n"))
	switch {
	case errors.Is(err, strictjson.ErrUnknownName):
		var keys []string
		for field := range wrong.GoType.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			keys = append(keys, key)
		}
		key := wrong.JSONPointer.LastToken()
		return line, fmt.Sprintf("the key %.80q is unknown%s", key, cmp.Or(suggest.Hint(key, keys), " (there are "+strings.Join(keys, ", ")+")"))
	case wrong.JSONPointer == "":
		return line, `the file must be an object, such as {"version": 1, "tools": []}`
	default:
		kinds := map[reflect.Kind]string{reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.String: "a string", reflect.Slice: "a list"}
		return line, fmt.Sprintf("the value at %.80s must be %s", wrong.JSONPointer, cmp.Or(kinds[wrong.GoType.Kind()], "an object"))
	}
}

// FromActions returns a set of tools that have no bodies, for every [Mode] but
// [Run]. Its deps are the principal itself.
func FromActions(engine *authz.Engine, actions []authz.Action, opts *SetOptions) (*Set[authz.Principal], error) {
	absent := func(context.Context, authz.Principal, json.RawMessage, []value.Value) (Output, error) {
		return Output{}, Errorf("It is only declared here (%w).", ErrNoEffect)
	}
	list := make([]Tool[authz.Principal], len(actions))
	for i, a := range actions {
		list[i] = Tool[authz.Principal]{action: a, body: absent}
	}
	itself := func(_ context.Context, p authz.Principal) (authz.Principal, error) { return p, nil }
	return NewSet(engine, itself, list, opts)
}
