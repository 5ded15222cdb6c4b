package authz_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/bridle/bridle/authz"
)

// policyVersion returns a directory whose permit takes only the default of its
// own grants, so that a mix of two versions refuses every call.
func policyVersion(n int) fstest.MapFS {
	return fstest.MapFS{
		"a.cedar":     {Data: fmt.Appendf(nil, `@id("v%d") permit (principal, action, resource) when { context.args.limit == %[1]d };`, n)},
		"grants.yaml": {Data: fmt.Appendf(nil, "bounds:\n  - to: User::\"ann\"\n    action: search\n    argument: limit\n    default: %d\n    maximum: %[1]d\n", n)},
	}
}

func searchGuard(t *testing.T, fsys fs.FS, opts *authz.Options) (*authz.Engine, *authz.Guard) {
	t.Helper()
	engine, err := authz.Load(fsys, opts)
	if err != nil {
		t.Fatal(err)
	}
	guard, err := engine.Declare([]authz.Action{{Tool: "search", ReadOnly: true, Parameters: []byte(`{"type": "object", "properties": {"limit": {"type": "integer"}}}`)}})
	if err != nil {
		t.Fatal(err)
	}
	return engine, guard
}

// versionSeen returns the version that decides a call, or 0 if it is a mix.
func versionSeen(ctx context.Context, guard *authz.Guard) (n int) {
	d := guard.Decide(ctx, authz.Request{Principal: authz.User("ann"), Tool: "search", Args: "{}"})
	if _, err := fmt.Sscanf(string(d.Args), `{"limit":%d}`, &n); err != nil || d.Err() != nil {
		return 0
	}
	return n
}

// A watchedFolder is a real folder, watched in a synctest bubble.
type watchedFolder struct {
	*testing.T
	dir     string
	engine  *authz.Engine
	guard   *authz.Guard
	reports chan error
}

func (w *watchedFolder) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *watchedFolder) path(name string) string { return filepath.Join(w.dir, name) }

func (w *watchedFolder) write(name string, data []byte) {
	w.ok(os.MkdirAll(filepath.Dir(w.path(name)), 0o700))
	w.ok(os.WriteFile(w.path(name), data, 0o600))
}

func (w *watchedFolder) writeVersion(folder string, n int) {
	for name, file := range policyVersion(n) {
		w.write(filepath.Join(folder, name), file.Data)
	}
}

// link points name at target in one step.
func (w *watchedFolder) link(name, target string) {
	if err := os.Symlink(target, w.path(name+"_tmp")); err != nil {
		w.Skip("symbolic links are not available:", err)
	}
	if err := os.Rename(w.path(name+"_tmp"), w.path(name)); err != nil {
		w.Skip("a symbolic link cannot be replaced:", err)
	}
}

func (w *watchedFolder) load(folder string) {
	w.engine, w.guard = searchGuard(w.T, os.DirFS(w.path(folder)), nil)
}

func (w *watchedFolder) watch() {
	go func() {
		if err := w.engine.Watch(w.Context(), func(err error) { w.reports <- err }); !errors.Is(err, context.Canceled) {
			w.Errorf("Watch returned %v", err)
		}
	}()
	synctest.Wait()
}

// after lets time pass, and checks the version in force and what was reported.
func (w *watchedFolder) after(d time.Duration, version int, reports ...string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := versionSeen(w.Context(), w.guard); got != version {
		w.Fatalf("version %d is in force, want %d", got, version)
	}
	if len(w.reports) != len(reports) {
		w.Fatalf("got %d reports, want %d", len(w.reports), len(reports))
	}
	for _, want := range reports {
		if err := <-w.reports; !strings.Contains(err.Error(), want) {
			w.Fatalf("got the report %q, want %q", err, want)
		}
	}
}

func TestWatch(t *testing.T) {
	const soon, later = 1500 * time.Millisecond, 4 * time.Second
	start := func(w *watchedFolder) {
		w.writeVersion(".", 1)
		w.load(".")
		w.watch()
	}
	second := policyVersion(2)
	for name, story := range map[string]func(*watchedFolder){
		"follows files written one after the other": func(w *watchedFolder) {
			start(w)
			w.write("a.cedar", second["a.cedar"].Data)
			w.after(750*time.Millisecond, 1)
			w.write("grants.yaml", second["grants.yaml"].Data)
			w.after(750*time.Millisecond, 1)
			w.after(soon, 2)
		},
		"sees a change made before it started": func(w *watchedFolder) {
			w.writeVersion(".", 1)
			w.load(".")
			w.writeVersion(".", 2)
			w.watch()
			w.after(soon, 2)
		},
		"sees a change that keeps size and time": func(w *watchedFolder) {
			version := func(n int) {
				w.writeVersion(".", n)
				for name := range second {
					w.ok(os.Chtimes(w.path(name), time.Unix(1, 0), time.Unix(1, 0)))
				}
			}
			version(1)
			w.load(".")
			w.watch()
			version(2)
			w.after(soon, 2)
		},
		"waits while an editor has renamed a file away": func(w *watchedFolder) {
			start(w)
			w.ok(os.Rename(w.path("grants.yaml"), w.path("grants.yaml~")))
			w.after(2500*time.Millisecond, 1)
			w.writeVersion(".", 2)
			w.after(soon, 2)
		},
		"waits while a file is valid but half written": func(w *watchedFolder) {
			start(w)
			w.write("grants.yaml", []byte("bounds:\n"))
			w.after(2500*time.Millisecond, 1)
			w.writeVersion(".", 2)
			w.after(soon, 2)
		},
		"never takes a truncated file for an empty one": func(w *watchedFolder) {
			start(w)
			w.write("grants.yaml", nil)
			w.after(time.Minute, 1, "grants.yaml: has become empty")
			w.writeVersion(".", 2)
			w.after(soon, 2)
		},
		"follows a file that is really removed": func(w *watchedFolder) {
			w.writeVersion(".", 1)
			w.write("stop.cedar", []byte("forbid (principal, action, resource);"))
			w.load(".")
			w.watch()
			w.ok(os.Remove(w.path("stop.cedar")))
			w.after(soon, 0)
			w.after(later, 1)
		},
		"reports each mistake once and keeps the old policy": func(w *watchedFolder) {
			start(w)
			w.writeVersion(".", 2)
			w.write("grants.yaml", []byte(strings.Replace(string(second["grants.yaml"].Data), "limit", "limti", 1)))
			w.after(2*time.Minute, 1, "grants.yaml:2: ")
			w.write("grants.yaml", []byte("bonds: []"))
			w.after(later, 1, "did you mean bounds?")
			w.writeVersion(".", 2)
			w.after(soon, 2)
		},
		"outlives its folder": func(w *watchedFolder) {
			w.writeVersion("p", 1)
			w.load("p")
			w.watch()
			w.ok(os.RemoveAll(w.path("p")))
			w.after(later, 1, "cannot read the policy directory")
			w.writeVersion("p", 2)
			w.after(soon, 2)
		},
		"is neither woken nor held up by other files": func(w *watchedFolder) {
			start(w)
			changed := w.engine.Changed()
			busy := func(version int) {
				for i := range 10 {
					w.write("audit.jsonl", fmt.Append(nil, i))
					w.write(".grants.yaml.swp", fmt.Append(nil, i))
					time.Sleep(300 * time.Millisecond)
					synctest.Wait()
				}
				w.after(0, version)
			}
			busy(1)
			select {
			case <-changed:
				w.Error("the policy was reloaded")
			default:
			}
			w.writeVersion(".", 2)
			busy(2)
		},
		"follows a Kubernetes volume": func(w *watchedFolder) {
			w.writeVersion("..v1", 1)
			w.link("..data", "..v1")
			for name := range second {
				w.link(name, filepath.Join("..data", name))
			}
			w.load(".")
			w.watch()
			w.writeVersion("..v2", 2)
			w.link("..data", "..v2")
			w.ok(os.RemoveAll(w.path("..v1")))
			w.after(soon, 2)
		},
		"follows a link to the whole folder": func(w *watchedFolder) {
			w.writeVersion("v1", 1)
			w.writeVersion("v2", 2)
			w.link("current", "v1")
			w.load("current")
			w.watch()
			w.link("current", "v2")
			w.after(soon, 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) { story(&watchedFolder{T: t, dir: dir, reports: make(chan error, 100)}) })
		})
	}
}

// A versionedFS asks which version to serve at every opening.
type versionedFS func() int

func (version versionedFS) Open(name string) (fs.File, error) {
	return policyVersion(version()).Open(name)
}

func TestReloadNeverMixesVersionsWhereverASwapFalls(t *testing.T) {
	for swapAt := 1; ; swapAt++ {
		opened, armed := 0, false
		engine, guard := searchGuard(t, versionedFS(func() int {
			if armed {
				opened++
			}
			if opened >= swapAt {
				return 2
			}
			return 1
		}), nil)
		armed = true
		if err := engine.Reload(); err != nil {
			t.Fatal(err)
		}
		if versionSeen(t.Context(), guard) == 0 {
			t.Fatalf("a swap at opening %d left a mix in force", swapAt)
		}
		if opened < swapAt {
			return
		}
	}
}

func TestReloadGivesUpOnADirectoryThatKeepsChanging(t *testing.T) {
	version, step := 1, 0
	engine, guard := searchGuard(t, versionedFS(func() int {
		version += step
		return version
	}), nil)
	step = 1
	if err := engine.Reload(); err == nil || !strings.Contains(err.Error(), "kept changing") {
		t.Errorf("got %v, want a refusal", err)
	}
	if got := versionSeen(t.Context(), guard); got != 1 {
		t.Errorf("version %d is in force, want 1", got)
	}
}

func TestADispatchKeepsTheVersionThatItBeganWith(t *testing.T) {
	var engine *authz.Engine
	version := 1
	engine, guard := searchGuard(t, versionedFS(func() int { return version }), &authz.Options{
		Grants: func(context.Context, authz.Principal) (authz.Grants, error) {
			version++
			return authz.Grants{}, engine.Reload()
		},
	})
	for want := 1; want <= 3; want++ {
		if got := versionSeen(t.Context(), guard); got != want {
			t.Errorf("the call saw version %d, want %d", got, want)
		}
	}
}

func TestDispatchesSeeOneVersionUnderConcurrentReloads(t *testing.T) {
	var version atomic.Int64
	version.Store(1)
	engine, guard := searchGuard(t, versionedFS(func() int { return int(version.Load()) }), nil)

	ctx, stop := context.WithCancel(t.Context())
	var callers, reloaders sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for last := 1; ctx.Err() == nil; runtime.Gosched() {
				got := versionSeen(t.Context(), guard)
				if got < last {
					t.Errorf("a call saw version %d after %d", got, last)
					return
				}
				last = got
			}
		})
	}
	for range 2 {
		reloaders.Go(func() {
			for range 50 {
				version.Add(1)
				if err := engine.Reload(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	reloaders.Wait()
	stop()
	callers.Wait()
	if got := versionSeen(t.Context(), guard); got != 101 {
		t.Errorf("version %d is in force, want 101", got)
	}
}

func ExampleEngine_Watch() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	engine, err := authz.Load(os.DirFS("policies"), nil)
	if err != nil {
		log.Print(err)
		return
	}
	go func() {
		_ = engine.Watch(ctx, func(err error) { log.Printf("policy not reloaded: %v", err) })
	}()
	<-engine.Changed()
	fmt.Println("the new policy is in force")
}
