package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
	"github.com/bridle/bridle/internal/serve/admin"
	"github.com/bridle/bridle/internal/serve/httpx"
	"github.com/bridle/bridle/tools/httpapi"
)

type serveFlags struct {
	engineFlags
	listen listenFlags
	notify notifyFlags
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the approval API and the approvers' page",
		Long: `Serve the approval API and the approvers' page.

Agents propose calls, people vote on them, and executors spend them, each with a
token of their own. A host is an application that runs its own loop for its users.
Changes to policy, to tools.json and to tokens take effect while it runs.

Operators whom policy permits bridle.observe or bridle.suspend see on the page what
agents did, from --audit, and can stop them.`,
		Example: `  bridle serve token --tokens tokens.yaml --as 'User::"dana"' --may vote
  bridle serve --policies policies --tokens tokens.yaml --store bridle.db`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	f.addPolicies(cmd)
	f.addStore(cmd)
	f.addBusyAudit(cmd)
	f.listen.add(cmd, "127.0.0.1:8787", "the `ADDRESS` to listen on")
	f.notify.add(cmd)
	cmd.AddCommand(serveTokenCommand())
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) (err error) {
	if err := f.notify.open(cmd); err != nil {
		return err
	}
	site, err := f.listen.open(cmd)
	if err != nil {
		return err
	}
	log := logger(cmd)
	o, err := site.openEngine(cmd, &f.engineFlags, &authz.Options{Logger: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Close()) }()
	if f.store == "" {
		log.Warn("with no --store, approvals and budgets are forgotten when this stops, as are the runs and keys of hosts")
	}
	switch {
	case site.onlyHosts:
	case o.hasTools:
		warnOfConversationRules(log, o.dir)
	default:
		log.Info("the policy directory has no tools.json, so only hosts can make calls, with tools that they declare")
	}
	declared, err := declareTools(o, f.maskKey != "", log)
	if err != nil {
		return err
	}
	api, err := httpapi.NewHandler(o.engine, nil, bearerCaller(site.verifier), &httpapi.Options{Tools: declared, Logger: log, SignInURL: site.signInURL, AuditLog: f.audit})
	if err != nil {
		return err
	}
	defer site.watch(cmd.Context(), o)()
	defer declared.watch(cmd.Context(), func(err error) { site.reloadFailed(admin.Policy, err) })()
	site.Handler, site.WriteTimeout = endReadsWith(cmd.Context(), api), time.Minute
	site.alongside = func(url string) (func(), error) { return f.notify.start(cmd, o.engine, url) }
	return site.run(cmd, "approvals", "/")
}

// warnOfConversationRules names the policies that judge a call by its conversation,
// since a caller who is denied is not told why. One that reads context.run.completed
// either tests for a conversation, or fails to evaluate, which the engine logs.
func warnOfConversationRules(log *slog.Logger, files fs.FS) {
	dir, _ := policy.Read(files) // the engine has reported its problems
	if dir == nil {
		return
	}
	for _, p := range dir.Policies {
		if r := p.Reads; (r.Any(cedarx.KeyUntrusted | cedarx.KeyFromUser)) && !r.Any(cedarx.KeyCompleted) {
			log.Warn("a policy asks about the conversation, and over HTTP none is known but a host's: every other call is untrusted and none is the user's own word, so it may refuse them all",
				"policy", p.ID, "mend", "to hold only conversations to it, test for one with: context.run has completed")
		}
	}
}

func bearerCaller(verifier httpx.Verifier) httpapi.Authenticator {
	return func(r *http.Request) (httpapi.Caller, error) {
		c, err := verifier.Verify(r.Context(), httpx.Bearer(r.Header))
		return httpapi.Caller{Principal: c.Principal, May: httpapi.Ability(c.May), Tools: c.Tools, Confirm: c.Confirm, ActsFor: c.ActsFor}, err
	}
}

// endReadsWith ends long polls when stopping does, and lets votes and spends finish.
func endReadsWith(stopping context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/wait") {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(stopping, cancel)()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}
