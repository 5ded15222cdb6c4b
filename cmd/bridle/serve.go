package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/cli"
	"github.com/bridle/bridle/internal/tokens"
	"github.com/bridle/bridle/tools/httpapi"
)

type serveFlags struct {
	engineFlags
	tokens, listen  string
	tlsCert, tlsKey string
	plainHTTP       bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the approval API and the approvers' page",
		Long: `Serve the approval API and the approvers' page.

Agents propose calls, people vote on them, and executors spend them, each with a
token of their own. Changes to policy and to tokens take effect while it runs.`,
		Example: `  bridle serve token --tokens tokens.yaml --as 'User::"dana"' --may vote
  bridle serve --policies policies --tokens tokens.yaml --store bridle.db`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.serve(cmd) },
	}
	f.addPolicies(cmd)
	f.addStore(cmd)
	f.addAudit(cmd)
	cmd.Flags().StringVar(&f.tokens, "tokens", "", "the `FILE` of hashed tokens, from 'bridle serve token'")
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8787", "the `ADDRESS` to listen on")
	cmd.Flags().StringVar(&f.tlsCert, "tls-cert", "", "serve HTTPS, with the certificate chain in this PEM `FILE`")
	cmd.Flags().StringVar(&f.tlsKey, "tls-key", "", "the certificate's private key, in a PEM `FILE`")
	cmd.Flags().BoolVar(&f.plainHTTP, "plain-http", false, "allow an address beyond loopback without TLS, behind a proxy that adds it")
	require(cmd, "tokens")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.AddCommand(serveTokenCommand())
	return cmd
}

func (f *serveFlags) serve(cmd *cobra.Command) (err error) {
	secure := cmd.Flags().Changed("tls-cert")
	if err := checkExposure(f.listen, secure || f.plainHTTP); err != nil {
		return err
	}
	file, err := tokens.Open(f.tokens)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no tokens file %q: 'bridle serve token' starts one", f.tokens)
	} else if err != nil {
		return err
	}
	log := logger(cmd)
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	scheme, run := "http", server.Serve
	if secure {
		certificate, err := tls.LoadX509KeyPair(f.tlsCert, f.tlsKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
		scheme, run = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}

	o, err := f.open(cmd, authz.Options{Logger: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Close()) }()
	if !o.hasTools && f.store == "" {
		return fmt.Errorf("with no --store there is nothing to vote on, and nothing can be proposed: %w", errNoTools)
	} else if f.store == "" {
		log.Warn("with no --store, approvals and budgets are forgotten when this stops")
	}
	api, err := httpapi.NewHandler(o.engine, o.actions, bearerCaller(file), &httpapi.Options{Logger: log})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	defer listener.Close()
	url := scheme + "://" + listener.Addr().String() + "/"
	if err := show(cmd, map[string]string{"url": url}, func(p *printer) { p.linef("Serving approvals at %s", url) }); err != nil {
		return err
	}

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	server.Handler = endReadsWith(ctx, api)
	background.Go(func() { _ = o.engine.Watch(ctx, nil) }) // it ends only with ctx
	failed := make(chan error, 1)
	background.Go(func() { failed <- run(listener) })
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second)
	defer cancel()
	if err := server.Shutdown(grace); err != nil {
		return errors.Join(fmt.Errorf("some requests were cut short: %w", err), server.Close())
	}
	return nil
}

// checkExposure refuses to send tokens over a network in the clear by accident.
func checkExposure(address string, protected bool) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return cli.Usagef("--listen needs a host and a port, as in 127.0.0.1:8787, not %q", address)
	}
	if ip, _ := netip.ParseAddr(host); !protected && host != "localhost" && !ip.IsLoopback() {
		return cli.Usagef("--listen %s is beyond loopback, where tokens would travel in the clear: add --tls-cert and --tls-key, or --plain-http behind a proxy that adds TLS", address)
	}
	return nil
}

func bearerCaller(file *tokens.File) httpapi.Authenticator {
	return func(r *http.Request) (httpapi.Caller, error) {
		t, err := file.Lookup(tokens.Bearer(r.Header))
		if errors.Is(err, tokens.ErrUnknown) {
			return httpapi.Caller{}, nil
		}
		return httpapi.Caller{Principal: t.Principal, May: httpapi.Ability(t.May), Tools: t.Tools}, err
	}
}

// endReadsWith ends long polls when stopping does, and lets votes and spends finish.
func endReadsWith(stopping context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(stopping, cancel)()
			r = r.WithContext(ctx)
		}
		next.ServeHTTP(w, r)
	})
}
