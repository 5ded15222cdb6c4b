package tokens

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/bridle/bridle/internal/safetext"
	"github.com/bridle/bridle/internal/textfile"
	"github.com/bridle/bridle/internal/value"
)

// A Spec is a token to be minted. Entities are written as in Cedar: User::"alice".
type Spec struct {
	Principal string
	May       Ability
	Parents   []string
	// Attributes is a JSON object, or absent.
	Attributes value.Value
	Tools      []string
	Expires    time.Time
}

const heading = `# Bearer tokens for bridle, as hashes. To revoke one, delete its entry.
version: 1
tokens:
`

var firstItem = regexp.MustCompile(`(?m)^tokens:.*\n(?:\s*(?:#.*)?\n)*( *)- `)

// Mint makes a secret and appends its hash to the file at path, which it creates
// if need be. What the file already holds is never rewritten.
func Mint(path string, spec Spec) (secret string, err error) {
	secret = "bridle_" + rand.Text()
	if _, err := parse("the new token", []byte(heading+spec.entry(secret, "  "))); err != nil {
		return "", err
	}
	flags, addition := os.O_WRONLY|os.O_APPEND, ""
	text, err := textfile.ReadPath(path, maxFileBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		flags |= os.O_CREATE | os.O_EXCL
	case err != nil:
		return "", err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		addition = heading
	} else if _, err := parse(path, text); err != nil {
		return "", err
	} else if !bytes.HasSuffix(text, []byte("\n")) {
		addition = "\n"
	}
	indent := "  "
	if m := firstItem.FindSubmatch(text); m != nil {
		indent = string(m[1])
	}
	addition += spec.entry(secret, indent)
	if bytes.Contains(text, []byte("\r\n")) {
		addition = strings.ReplaceAll(addition, "\n", "\r\n")
	}

	raw, _ := os.ReadFile(path)
	all, err := parse(path, append(bytes.Clone(text), addition...))
	if err != nil || len(all) == 0 || all[len(all)-1].hash != sha256.Sum256([]byte(secret)) || !bytes.HasSuffix(raw, text) {
		return "", fmt.Errorf(`%s: a token can be added only to a UTF-8 file that ends with its list of tokens, each item starting "- "`, path)
	}
	f, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return "", err
	}
	_, err = f.WriteString(addition)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return "", err
	}
	return secret, nil
}

// entry puts the hash last, so that an entry which is cut short is no token,
// and not one that has lost its limits.
func (s Spec) entry(secret, indent string) string {
	lines := []string{"principal: " + quote(s.Principal), "may: " + quote(string(s.May))}
	if len(s.Parents) > 0 {
		lines = append(lines, "parents: "+list(s.Parents))
	}
	if s.Attributes.Kind != value.Absent {
		lines = append(lines, "attributes: "+safetext.Line(s.Attributes.String()))
	}
	if len(s.Tools) > 0 {
		lines = append(lines, "tools: "+list(s.Tools))
	}
	if !s.Expires.IsZero() {
		lines = append(lines, "expires: "+s.Expires.UTC().Format(time.RFC3339))
	}
	lines = append(lines, fmt.Sprintf("sha256: %x", sha256.Sum256([]byte(secret))))
	return indent + "- " + strings.Join(lines, "\n"+indent+"  ") + "\n"
}

var plain = regexp.MustCompile(`^[a-zA-Z][\w.-]*(::"[\w@./-]+")?$`)

func quote(s string) string {
	if plain.MatchString(s) {
		return s
	}
	return safetext.Line(value.Str(s).String())
}

func list(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
