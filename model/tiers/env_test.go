package tiers_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/model/tiers"
)

const cleanEnv = "OPENROUTER_API_KEY=hunter2\nBRIDLE_OPENROUTER_MODEL=a/b\n"

// chooseIn writes the files, and returns the name of the model chosen in dir, or the error.
func chooseIn(t *testing.T, files env, dir string, e env) string {
	root, fsys := t.TempDir(), fstest.MapFS{}
	for name, text := range files {
		fsys[name] = &fstest.MapFile{Data: []byte(text)}
	}
	if err := os.CopyFS(root, fsys); err != nil {
		t.Fatal(err)
	}
	choice, err := tiers.Choose(t.Context(), &tiers.Options{
		Test: testmodel.Auto(), Env: e, Dir: filepath.Join(root, dir), HTTPClient: &http.Client{Transport: roundTrip(down)},
	})
	if err != nil {
		return err.Error()
	}
	return choice.Model.Name()
}

func TestAnEnvFileIsReadHoweverItWasSaved(t *testing.T) {
	for name, text := range map[string]string{
		"clean":              cleanEnv,
		"byte-order mark":    "\ufeff" + cleanEnv,
		"UTF-16":             "\xff\xfe" + strings.Join(strings.Split(cleanEnv, ""), "\x00") + "\x00",
		"CRLF":               strings.ReplaceAll(cleanEnv, "\n", "\r\n"),
		"CR":                 "# mine\r" + strings.ReplaceAll(cleanEnv, "\n", "\r"),
		"comments":           "# it's mine\n\n" + strings.ReplaceAll(cleanEnv, "\n", " # one # two\n  \n"),
		"export and quotes":  "export OPENROUTER_API_KEY = 'hunter2' # mine\nBRIDLE_OPENROUTER_MODEL=\"a/b\"",
		"a value over lines": cleanEnv + "PEM=\"one \\\"\nOPENROUTER_API_KEY=\n# three\"\n",
		"an earlier value":   "OPENROUTER_API_KEY=hunter2\nV=a\nBRIDLE_OPENROUTER_MODEL=${V}/b",
	} {
		if got := chooseIn(t, env{".env": text}, ".", env{}); got != "openrouter/a/b" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestAKeyThatWasNotFilledInIsNoKey(t *testing.T) {
	example, err := os.ReadFile("../../.env.example")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{string(example), "OPENROUTER_API_KEY= # fill in", "OPENROUTER_API_KEY=#fill", `OPENROUTER_API_KEY=""`, ""} {
		if got := chooseIn(t, env{".env": text}, ".", env{}); got != "test/auto" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestAMalformedEnvFileGivesItsLineAndNoneOfItsText(t *testing.T) {
	for _, line := range []string{"hunter2", "KEY hunter2", "=hunter2", "MY KEY=hunter2", `KEY="hunter2`, `KEY='x' hunter2`, "KEY=\"x\nB=\"hunter2\"", "K!=hunter2"} {
		for _, rest := range []string{"", "\n" + cleanEnv} {
			if got := chooseIn(t, env{".env": "A='1\n2'\n" + line + rest}, ".", env{}); !strings.Contains(got, ".env:3: ") || strings.Contains(got, "hunter2") {
				t.Errorf("%q: got %s", line, got)
			}
		}
	}
}

func TestTheEnvFileIsSoughtUpToTheModuleRoot(t *testing.T) {
	for _, tt := range []struct {
		name  string
		files env
		want  string
	}{
		{"at the root", env{".env": cleanEnv, "go.mod": ""}, "openrouter/a/b"},
		{"the nearest", env{".env": "broken", "a/.env": cleanEnv, "go.mod": ""}, "openrouter/a/b"},
		{"past a folder of that name", env{".env": cleanEnv, "a/.env/bin": "", "go.mod": ""}, "openrouter/a/b"},
		{"above the root", env{".env": cleanEnv, "a/go.mod": ""}, "test/auto"},
	} {
		if got := chooseIn(t, tt.files, "a/b", env{}); got != tt.want {
			t.Errorf("%s: got %s", tt.name, got)
		}
	}
}

func TestTheEnvironmentWinsAndIsLeftAlone(t *testing.T) {
	for name, value := range (env{"BRIDLE_MODEL_TIER": "", "OPENROUTER_API_KEY": ""}) {
		t.Setenv(name, value)
	}
	got := chooseIn(t, env{".env": cleanEnv + "BRIDLE_FROM_THE_FILE=1"}, ".", nil)
	if _, set := os.LookupEnv("BRIDLE_FROM_THE_FILE"); got != "test/auto" || set {
		t.Errorf("got %s; the environment changed: %t", got, set)
	}
}

func TestAnEnvFileCannotUseAVariableThatItDoesNotSet(t *testing.T) {
	for line, want := range map[string]string{
		"OPENROUTER_API_KEY=${MINE}":      ".env:2: a $ here",
		`OPENROUTER_API_KEY="hunter$TWO"`: ".env:2: a $ here",
		`OPENROUTER_API_KEY='hunter$TWO'`: "openrouter/a/b",
		"OPENROUTER_API_KEY=k\nA=$HOME":   "openrouter/a/b",
	} {
		if got := chooseIn(t, env{".env": "BRIDLE_OPENROUTER_MODEL=a/b\n" + line}, ".", env{}); !strings.Contains(got, want) {
			t.Errorf("%s: got %s", line, got)
		}
	}
	if got := chooseIn(t, env{".env": cleanEnv + "OPENROUTER_API_KEY=$MINE"}, ".", env{"OPENROUTER_API_KEY": "k"}); got != "openrouter/a/b" {
		t.Errorf("with the key in the environment: got %s", got)
	}
}
