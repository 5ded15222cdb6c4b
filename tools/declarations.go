package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	strictjson "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/textfile"
)

const (
	declarationsFile    = "tools.json"
	declarationsVersion = 1
	declarationsLimit   = 16 << 20
)

type declarations struct {
	Version int            `json:"version"`
	Tools   []authz.Action `json:"tools"`
}

// WriteActions writes the set's declarations in the form of tools.json. Kept in
// the policy directory, that file lets the bridle command check, explain and
// test policy without the application.
func (s *Set[D]) WriteActions(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(declarations{declarationsVersion, s.Actions()})
}

// ReadActions reads tools.json from a policy directory.
// If there is none, the error wraps [fs.ErrNotExist].
func ReadActions(dir fs.FS) ([]authz.Action, error) {
	text, err := textfile.Read(dir, declarationsFile, declarationsLimit)
	if err != nil {
		return nil, err
	}
	var file declarations
	if err = strictjson.Unmarshal(text, &file); err == nil && file.Version != declarationsVersion {
		return nil, fmt.Errorf("%s: it has version %d, and this program reads version %d", declarationsFile, file.Version, declarationsVersion)
	}
	if err = strictjson.Unmarshal(text, new(declarations), strictjson.RejectUnknownMembers(true)); err != nil {
		var offset int64
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset = syntax.ByteOffset
		} else if semantic, ok := errors.AsType[*strictjson.SemanticError](err); ok {
			offset = semantic.ByteOffset
		}
		return nil, fmt.Errorf("%s:%d: %w", declarationsFile, 1+bytes.Count(text[:min(int(offset), len(text))], []byte("\n")), err)
	}
	return file.Tools, nil
}

// FromActions returns a set of tools that have no bodies, for every [Mode] but
// [Run]. Its deps are the principal itself.
func FromActions(engine *authz.Engine, actions []authz.Action, opts *SetOptions) (*Set[authz.Principal], error) {
	absent := func(context.Context, authz.Principal, json.RawMessage) (Output, error) {
		return Output{}, Errorf("It is only declared here (%w).", ErrNoEffect)
	}
	list := make([]Tool[authz.Principal], len(actions))
	for i, a := range actions {
		list[i] = Tool[authz.Principal]{action: a, body: absent}
	}
	itself := func(_ context.Context, p authz.Principal) (authz.Principal, error) { return p, nil }
	return NewSet(engine, itself, list, opts)
}
