package tiers

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/joho/godotenv"

	"github.com/bridle/bridle/internal/textfile"
)

const maxEnvFile = 256 << 10

var variables = [...]string{
	"BRIDLE_MODEL_TIER",
	"OPENROUTER_API_KEY", "BRIDLE_OPENROUTER_MODEL", "BRIDLE_OPENROUTER_URL",
	"BRIDLE_OLLAMA_MODEL", "BRIDLE_OLLAMA_URL", "OLLAMA_HOST",
}

// load returns those of the variables that are set, in the environment or else in .env.
func load(opts *Options) (map[string]string, error) {
	var file map[string]string
	if opts.Env == nil || opts.Dir != "" {
		path, err := findEnvFile(cmp.Or(opts.Dir, "."))
		if err == nil && path != "" {
			file, err = readEnvFile(path)
		}
		if err != nil {
			return nil, err
		}
	}
	env := map[string]string{}
	for _, name := range variables {
		value, set := opts.Env[name]
		if opts.Env == nil {
			value, set = os.LookupEnv(name)
		}
		if !set {
			value, set = file[name]
		}
		if set {
			env[name] = strings.TrimSpace(value)
		}
	}
	return env, nil
}

// findEnvFile returns the nearest .env from dir up to the root of its module.
// Outside a module only dir counts, as its parents may be anybody's.
func findEnvFile(dir string) (string, error) {
	start, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	nearest := ""
	for dir := start; ; dir = filepath.Dir(dir) {
		path := filepath.Join(dir, ".env")
		// A folder of that name is a Python environment.
		if info, err := os.Stat(path); nearest == "" && err == nil && !info.IsDir() {
			if nearest = path; dir == start {
				return nearest, nil
			}
		}
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return nearest, nil
		}
		if dir == filepath.Dir(dir) {
			return "", nil
		}
	}
}

var (
	// assignment captures a statement up to its value, and the value's first line.
	assignment = regexp.MustCompile(`^(\s*(?:export\s+)?[\w.]+\s*[=:])(.*)`)
	comment    = regexp.MustCompile(`(^|\s)#.*`)
)

// readEnvFile gives godotenv one statement at a time, since its errors have no
// line. They quote the rest of the file, so they are never passed on.
func readEnvFile(path string) (map[string]string, error) {
	text, err := textfile.ReadPath(path, maxEnvFile)
	if err != nil {
		return nil, err
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	var statements strings.Builder
	for i := 0; i < len(lines); i++ {
		if line := strings.TrimSpace(lines[i]); line == "" || line[0] == '#' {
			continue
		}
		start := i
		malformed := func(mend string) error { return fmt.Errorf("%s:%d: %s", path, start+1, mend) }
		match := assignment.FindStringSubmatch(lines[i])
		if match == nil {
			return nil, malformed("this line is not NAME=value: mend it, or start it with #")
		}
		value := strings.TrimSpace(match[2])
		if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
			for rest := value[1:]; !closes(rest, value[:1]); rest = lines[i] {
				if i++; i == len(lines) {
					return nil, malformed("the quote that opens on this line is never closed")
				}
			}
			value = strings.Join(append([]string{value}, lines[start+1:i+1]...), "\n")
		} else {
			// To godotenv, `KEY= # fill in` has the value "# fill in".
			value = comment.ReplaceAllString(value, "")
		}
		statement := match[1] + value + "\n"
		if parsed, err := godotenv.Unmarshal(statement); err != nil || len(parsed) != 1 {
			return nil, malformed("text follows the closing quote of the value that starts on this line")
		}
		statements.WriteString(statement)
	}
	// Together again, as a value may use an earlier one.
	file, err := godotenv.Unmarshal(statements.String())
	if err != nil {
		return nil, fmt.Errorf("%s: the file is not a list of NAME=value lines", path)
	}
	return file, nil
}

func closes(line, quote string) bool {
	return strings.Contains(strings.ReplaceAll(line, `\`+quote, ""), quote)
}
