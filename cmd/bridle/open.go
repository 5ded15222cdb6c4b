package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/cedar-policy/cedar-go"
	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/audit"
	"github.com/bridle/bridle/authz/sqlstore"
	"github.com/bridle/bridle/internal/app/cli"
	"github.com/bridle/bridle/internal/app/dryrun"
	"github.com/bridle/bridle/internal/base/textfile"
	"github.com/bridle/bridle/tools"
)

// engineFlags say where an engine's policy, store and audit log are. A command
// declares those that it takes, or fills the fields from elsewhere.
type engineFlags struct {
	policies, store          string
	audit, auditKey, maskKey string
	rotation                 rotationFlags
	signEvery                time.Duration
	// storeExists refuses a SQLite path with no file. To a command that only
	// reads, a mistyped path would look like an empty store.
	storeExists bool
	// storeUsed refuses a file or a database that holds no store, too.
	storeUsed bool
}

// addPolicies declares --policies, which is required.
func (f *engineFlags) addPolicies(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.policies, "policies", "", "the policy directory, `DIR`")
	_ = cmd.MarkFlagDirname("policies")
	require(cmd, "policies")
}

func (f *engineFlags) addStore(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.store, "store", "", "the `DSN` of approvals, budgets and run-time grants: a SQLite path or a postgres:// URL")
}

func (f *engineFlags) addAudit(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.audit, "audit", "", "append records to the audit log in `FILE`")
	cmd.Flags().StringVar(&f.auditKey, "audit-key", "", "sign the audit log with the private key in `FILE`")
	cmd.Flags().StringVar(&f.maskKey, "mask-key", "", "the `FILE` that holds the secret for hmac masks, as text")
}

// addBusyAudit is addAudit for a server, which writes so much that rotation and the cost of signing matter.
func (f *engineFlags) addBusyAudit(cmd *cobra.Command) {
	f.addAudit(cmd)
	f.rotation.add(cmd)
	cmd.Flags().DurationVar(&f.signEvery, "audit-sign-every", 0, "sign the audit log once in each `INTERVAL` and at the end, in place of each record")
}

// opened is a loaded policy directory with its store and audit log.
type opened struct {
	dir    fs.FS
	engine *authz.Engine
	// actions are those of tools.json, and hasTools reports that there is one.
	actions  []authz.Action
	hasTools bool
	closers  []io.Closer
}

// open loads the directory, adding to opts the store, the audit log and a
// logger. It declares no tool: see [opened.declare].
func (f *engineFlags) open(cmd *cobra.Command, opts authz.Options) (_ *opened, err error) {
	o := &opened{}
	defer func() {
		if err != nil {
			o.Close()
		}
	}()
	if o.dir, err = policyDir(f.policies); err != nil {
		return nil, err
	}
	o.actions, err = tools.ReadActions(o.dir)
	if o.hasTools = err == nil; err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", f.policies, err)
	}
	if err := f.connect(cmd, o, &opts); err != nil {
		return nil, err
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(warner{cmd: cmd})
	}
	if o.engine, err = authz.Load(o.dir, &opts); err != nil {
		return nil, fmt.Errorf("%s: %w", f.policies, err)
	}
	return o, nil
}

// bench loads the directory for questions that change nothing.
func (f *engineFlags) bench(cmd *cobra.Command, given cedar.EntityMap) (_ *dryrun.Bench, store io.Closer, err error) {
	dir, err := policyDir(f.policies)
	if err != nil {
		return nil, nil, err
	}
	var o opened
	var opts authz.Options
	if err := f.connect(cmd, &o, &opts); err != nil {
		return nil, nil, err
	}
	bench, err := dryrun.Open(dir, opts.Store, given)
	if err != nil {
		o.Close()
		return nil, nil, loadFailure(f.policies, err)
	}
	return bench, &o, nil
}

func (f *engineFlags) connect(cmd *cobra.Command, o *opened, opts *authz.Options) (err error) {
	if err := cmp.Or(refuseDash("the audit log", f.audit), refuseDash("the store", f.store)); err != nil {
		return err
	}
	if f.rotation != (rotationFlags{}) && f.audit == "" {
		return cli.Usagef("--audit-max-size and --audit-daily need an audit log to rotate")
	}
	if f.signEvery < 0 || f.signEvery > 0 && f.auditKey == "" {
		return cli.Usagef("--audit-sign-every needs an interval above 0, and --audit-key")
	}
	logOptions := audit.FileOptions{SignEvery: f.signEvery, MaxBytes: int64(f.rotation.maxSize), Daily: f.rotation.daily}
	if f.auditKey != "" {
		if f.audit == "" {
			return cli.Usagef("--audit-key needs --audit, the log to sign")
		}
		if logOptions.Key, err = audit.ReadKey(f.auditKey); err != nil {
			return err
		}
	}
	if f.maskKey != "" {
		text, err := textfile.ReadPath(f.maskKey, 1<<10)
		if err != nil {
			return err
		}
		opts.MaskKey = bytes.TrimSpace(text)
	}
	if f.store != "" {
		store, err := f.openStore(cmd)
		if err != nil {
			return err
		}
		opts.Store, o.closers = store, append(o.closers, store)
	}
	if f.audit != "" {
		log, err := audit.OpenFile(f.audit, &logOptions)
		if err != nil {
			return err
		}
		opts.Audit, o.closers = log, append(o.closers, log)
	}
	return nil
}

// openStore warns of a store that it has had to make, since what is granted or
// revoked there reaches no application.
func (f *engineFlags) openStore(cmd *cobra.Command) (*sqlstore.Store, error) {
	exists, err := sqlstore.Exists(cmd.Context(), f.store)
	if err != nil {
		return nil, err
	}
	where := "in that database" // a URL may hold a password
	if !exists && !strings.Contains(f.store, "://") {
		where = "at " + f.store + similarFile(f.store)
		if f.storeExists && missing(f.store) {
			return nil, fmt.Errorf("there is no store %s: give the file that the application uses", where)
		}
	}
	if f.storeUsed && !exists {
		return nil, fmt.Errorf("there is no store %s: give the one that the application uses", where)
	}
	store, err := sqlstore.Open(cmd.Context(), f.store)
	if err == nil && !exists {
		warnf(cmd, "made a new store %s. It is EMPTY, and no application has used it", where)
	}
	return store, err
}

// declare returns the tools of tools.json as a set with no bodies.
func (o *opened) declare(opts *tools.SetOptions) (*tools.Set[authz.Principal], error) {
	if !o.hasTools {
		return nil, errNoTools
	}
	return tools.FromActions(o.engine, o.actions, opts)
}

var errNoTools = errors.New("the policy directory has no tools.json, which declares the tools: the application writes it with Set.WriteActions, and 'bridle init' shows one")

// watch reloads the directory whenever it changes, until stop is called.
func (o *opened) watch(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { _ = o.engine.Watch(ctx, nil) }) // it ends only with ctx
	return func() { cancel(); watching.Wait() }
}

// Close closes the store and the audit log.
func (o *opened) Close() (err error) {
	for _, c := range o.closers {
		err = errors.Join(err, c.Close())
	}
	return err
}

func policyDir(path string) (fs.FS, error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return nil, cli.Usagef("the name of the policy directory is empty")
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no directory %s ('bridle init %[1]s' starts one)", path)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file: give the policy directory that holds it", path)
	}
	return os.DirFS(path), nil
}
