package trust

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/bridle/bridle/internal/base/tree"
)

// maxValues limits how many values are remembered. Nothing is ever dropped to make
// room, so a value that did not fit stays unknown, which is the origin Other.
const maxValues = 10_000

// Seen is what a conversation remembers, or what one call adds to that. It is
// never changed once it is shared. Its methods accept nil, which is empty.
type Seen struct {
	marks
	// values holds an entry under the salted hash of each value.
	values tree.Map[string, entry]
}

type marks struct {
	Salt    string `json:"salt,omitempty"`
	Strayed bool   `json:"strayed,omitzero"`
	// Lost is set once some call is unaccounted for. It may have read or written
	// anything, so the run has strayed, and later results vouch for nothing.
	Lost bool `json:"lost,omitzero"`
	// Vouching is set only in what one call adds, if its result is to vouch for values.
	Vouching bool `json:"vouching,omitzero"`
}

type entry struct {
	// Wrote is the worst origin with which the run has written the value, if it has.
	Wrote Origin    `json:"wrote,omitzero"`
	Read  []reading `json:"read,omitempty"`
}

// A reading is the best origin that a value has had as one kind, and the tool that returned it.
type reading struct {
	Kind   string `json:"kind,omitempty"`
	Origin Origin `json:"origin"`
	Tool   string `json:"tool"`
}

// gap is what a call adds when it is not tracked.
var gap = &Seen{marks: marks{Lost: true}}

// Merge returns s followed by more. What s wrote limits what more vouches for.
func (s *Seen) Merge(more *Seen) *Seen {
	switch {
	case more == nil, more == gap && s != nil && s.Lost:
		return s
	case s != nil && !s.Vouching && more.len() == 0 && !more.Lost && !more.Strayed && more.Salt == s.Salt:
		return s
	case s == nil && !more.Vouching:
		return more
	case s == nil:
		return &Seen{marks{Salt: more.Salt, Strayed: more.Strayed, Lost: more.Lost}, more.values}
	}
	merged := s.copy()
	merged.Strayed, merged.Vouching = merged.Strayed || more.Strayed, false
	if merged.len() == 0 {
		merged.Salt = cmp.Or(more.Salt, merged.Salt)
	}
	if more.len() > 0 && more.Salt != merged.Salt {
		merged.Lost = true
		return merged
	}
	if more.len() > 0 && !more.values.Shares(&s.values) {
		for hash, e := range more.values.From("") {
			for _, read := range e.Read {
				merged.vouch(hash, read)
			}
			if e.Wrote != 0 {
				merged.write(hash, e.Wrote)
			}
		}
	}
	merged.Lost = merged.Lost || more.Lost
	return merged
}

// copy returns a Seen that may be changed.
func (s *Seen) copy() *Seen {
	return &Seen{s.marks, *s.values.Copy()}
}

// hash returns the name under which a value is remembered.
func (s *Seen) hash(text string) string {
	sum := sha256.Sum256(append(append(append(make([]byte, 0, 128), s.Salt...), 0), text...))
	return string(hex.AppendEncode(make([]byte, 0, 32), sum[:16]))
}

func (s *Seen) len() int {
	if s == nil {
		return 0
	}
	return s.values.Len()
}

func (s *Seen) get(hash string) (e entry, found bool) {
	if s.len() == 0 {
		return e, false
	}
	return s.values.Get(hash)
}

func (s *Seen) set(hash string, e entry) {
	if s.len() == 0 {
		s.values = *tree.New[string, entry](strings.Compare)
	}
	s.values.Set(hash, e)
}

func (s *Seen) vouch(hash string, read reading) {
	e, found := s.get(hash)
	if e.Wrote != 0 {
		read.Origin = min(read.Origin, e.Wrote)
	}
	at := slices.IndexFunc(e.Read, func(old reading) bool { return old.Kind == read.Kind })
	switch {
	case s.Lost, read.Origin <= Other, !found && s.len() >= maxValues, at >= 0 && e.Read[at].Origin >= read.Origin:
		return
	case at >= 0:
		e.Read = slices.Clone(e.Read)
		e.Read[at] = read
	default:
		e.Read = append(slices.Clip(e.Read), read)
	}
	s.set(hash, e)
}

func (s *Seen) write(hash string, origin Origin) {
	switch e, found := s.get(hash); {
	case !found && s.len() >= maxValues:
		s.Lost = true
	case e.Wrote == 0 || origin < e.Wrote:
		e.Wrote = origin
		s.set(hash, e)
	}
}

type saved struct {
	Version int `json:"version"`
	marks
	Values map[string]entry `json:"values,omitempty"`
}

// Save returns s as JSON.
func (s *Seen) Save() ([]byte, error) {
	var values map[string]entry
	if s.len() > 0 {
		values = maps.Collect(s.values.From(""))
	}
	return json.Marshal(saved{1, s.marks, values}, json.Deterministic(true))
}

// Load reads what Save wrote.
func Load(data []byte) (*Seen, error) {
	var file saved
	if err := json.Unmarshal(data, &file, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	switch {
	case file.Version != 1:
		return nil, fmt.Errorf("it has version %d, and this program reads version 1", file.Version)
	case len(file.Values) > maxValues:
		return nil, fmt.Errorf("it has more than the limit of %d values", maxValues)
	}
	s := &Seen{marks: file.marks}
	for hash, e := range file.Values {
		if slices.ContainsFunc(e.Read, func(read reading) bool { return read.Origin <= Other || read.Origin > Trusted }) {
			return nil, errors.New("a value has an origin that no result can give")
		}
		s.set(hash, e)
	}
	return s, nil
}
