package value

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// DefaultDepth is how deeply JSON may nest unless a setting says otherwise.
const DefaultDepth = 64

// ErrTooDeep is wrapped by the error for JSON that nests past its limit.
var ErrTooDeep = errors.New("the JSON nests deeper than the limit")

// A SyntaxError is text that is not JSON. Its message may quote a few
// characters of the text.
type SyntaxError struct {
	Offset int64
	cause  error
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("invalid JSON at byte %d: %v", e.Offset, e.cause)
}

// Parse reads exactly one JSON value, nested at most depth levels. It refuses a
// repeated name, invalid UTF-8 and anything cut off or left over.
func Parse(text string, depth int) (v Value, err error) {
	if err := ParseInto(&v, text, depth); err != nil {
		return Value{}, err
	}
	return v, nil
}

// ParseInto is [Parse]. It appends the outermost members to the slices that v has.
func ParseInto(v *Value, text string, depth int) error {
	if text == "{}" && depth > 0 {
		v.Kind = Object
		return nil
	}
	p, _ := parsers.Get().(*parser)
	defer p.release()
	p.text, p.depth, p.offset = text, depth, 0
	p.input.Reset()
	p.input.WriteString(text)
	p.decoder.Reset(&p.input)

	token, err := p.token()
	if err == nil {
		err = p.value(v, token)
	}
	switch {
	case err != nil:
		return describe(err)
	case strings.TrimLeft(text[p.offset:], " \t\r\n") != "":
		return errors.New("there is more text after the JSON value")
	}
	return nil
}

// A parser gathers members on stacks, so that each array or object is
// allocated once, at its final size.
type parser struct {
	decoder       jsontext.Decoder
	input         bytes.Buffer
	text          string
	depth, offset int
	items         []Value
	names         []string
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

func (p *parser) release() {
	if len(p.text) > 64<<10 || len(p.items)+len(p.names) > 0 {
		return // too large to keep, or stopped halfway
	}
	p.text = ""
	parsers.Put(p)
}

// token returns the next token as it is written, once the decoder has checked it.
func (p *parser) token() (string, error) {
	if _, err := p.decoder.ReadToken(); err != nil {
		return "", err
	}
	from := p.offset
	for p.text[from] <= ' ' || p.text[from] == ',' || p.text[from] == ':' {
		from++
	}
	p.offset = int(p.decoder.InputOffset())
	return p.text[from:p.offset], nil
}

// value reads into v the value that starts with token.
func (p *parser) value(v *Value, token string) (err error) {
	switch token[0] {
	case '[':
		v.Kind = Array
		return p.members(v)
	case '{':
		v.Kind = Object
		return p.members(v)
	case 'n':
		v.Kind = Null
	case 't', 'f':
		v.Kind, v.Text = Bool, token
	case '"':
		v.Kind = String
		v.Text, err = unquote(token)
	default:
		if v.Kind, v.Text = Number, token; !IsNumber(token) {
			return fmt.Errorf("a number is longer than %d characters or has an exponent past %d", maxNumberLength, maxExponent)
		}
	}
	return err
}

func unquote(token string) (string, error) {
	if strings.IndexByte(token, '\\') < 0 {
		return token[1 : len(token)-1], nil
	}
	text, err := jsontext.AppendUnquote(nil, token)
	return string(text), err
}

func (p *parser) members(v *Value) error {
	if p.decoder.StackDepth() > p.depth {
		return fmt.Errorf("%w of %d levels", ErrTooDeep, p.depth)
	}
	var item Value
	firstItem, firstName := len(p.items), len(p.names)
	for {
		token, err := p.token()
		if err == nil && (token[0] == ']' || token[0] == '}') {
			v.Items, v.Names = pop(v.Items, &p.items, firstItem), pop(v.Names, &p.names, firstName)
			return nil
		}
		if err == nil && v.Kind == Object { // the decoder refuses a name that is no string
			var name string
			if name, err = unquote(token); err == nil {
				p.names = append(p.names, name)
				token, err = p.token()
			}
		}
		if item = (Value{}); err == nil {
			err = p.value(&item, token)
		}
		if err != nil {
			return err
		}
		p.items = append(p.items, item)
	}
}

func pop[T any](room []T, stack *[]T, from int) []T {
	room = append(room, (*stack)[from:]...)
	clear((*stack)[from:])
	*stack = (*stack)[:from]
	return room
}

// describe words a decoder's error for a model or a policy author.
func describe(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the JSON is cut off")
	}
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the name %.80q is repeated", syntax.JSONPointer.LastToken())
	default:
		return &SyntaxError{syntax.ByteOffset, syntax.Err}
	}
}
