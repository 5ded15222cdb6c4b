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
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/cli"
	"github.com/bridle/bridle/internal/mcpx"
	"github.com/bridle/bridle/internal/proxy"
	"github.com/bridle/bridle/internal/tokens"
)

type proxyFlags struct {
	// The config fills in the engine's, and the rest are for HTTP.
	serveFlags
	hosts []string

	config string
	init   bool
}

func proxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Govern any agent's MCP server, by standing in front of it",
		Long: `Govern any agent's MCP server, by standing in front of it.

The proxy is itself an MCP server: on stdio for the config's principal or, with
--listen, over HTTP for the holders of tokens that may propose. Changes to policy
and to tokens take effect while it runs.

--init lists the tools of the command or URL that follows it. It writes a config
to --config, with a policy directory beside it, or else prints the config. With
no command or URL, it prints a fresh config for the upstream of --config.`,
		Example: `  bridle proxy --init --config proxy.yaml -- npx @modelcontextprotocol/server-filesystem /srv
  bridle proxy --config proxy.yaml
  bridle proxy --config proxy.yaml --listen 127.0.0.1:8788 --tokens tokens.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.init:
				return f.start(cmd, args)
			case len(args) > 0:
				return cli.Usagef("unexpected argument %q: the upstream is named in the config, which --init writes", args[0])
			case f.config == "":
				return cli.Usagef("--config is missing")
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "the config `FILE`")
	flags.BoolVar(&f.init, "init", false, "write a starting config from an upstream's tool list")
	flags.StringVar(&f.listen, "listen", "", "serve streamable HTTP on this `ADDRESS`, and not stdio")
	flags.StringVar(&f.tokens, "tokens", "", "the `FILE` of hashed tokens, from 'bridle serve token'")
	flags.StringArrayVar(&f.hosts, "host", nil, "a host `NAME` to answer to, besides localhost (repeatable)")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "serve HTTPS, with the certificate chain in this PEM `FILE`")
	flags.StringVar(&f.tlsKey, "tls-key", "", "the certificate's private key, in a PEM `FILE`")
	flags.BoolVar(&f.plainHTTP, "plain-http", false, "allow an address beyond loopback without TLS, behind a proxy that adds it")
	cmd.MarkFlagsRequiredTogether("listen", "tokens")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.MarkFlagsMutuallyExclusive("init", "listen")
	return cmd
}

func (f *proxyFlags) run(cmd *cobra.Command) (err error) {
	stdio := !cmd.Flags().Changed("listen")
	file, err := f.checkHTTP(cmd, stdio)
	if err != nil {
		return err
	}
	config, err := proxy.Read(f.config, stdio)
	if err != nil {
		return err
	}
	log := logger(cmd)
	f.engineFlags = engineFlags{policies: config.Policies, store: config.Store, audit: config.Audit, auditKey: config.AuditKey, maskKey: config.MaskKey}
	o, err := f.open(cmd, authz.Options{Logger: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Close()) }()
	p, err := proxy.Open(cmd.Context(), config, o.engine, log)
	if err != nil {
		return err
	}
	defer p.Close()

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	watching.Go(func() { _ = o.engine.Watch(ctx, nil) }) // it ends only with ctx
	if !stdio {
		return f.serveHTTP(cmd, p.Handler(file, f.hosts), log)
	}
	if err := p.Serve(ctx, cmd.InOrStdin(), cmd.OutOrStdout()); ctx.Err() == nil {
		return err
	}
	return nil // a signal is how a client stops its server
}

// checkHTTP checks the flags for HTTP, and opens the tokens if they are needed.
func (f *proxyFlags) checkHTTP(cmd *cobra.Command, stdio bool) (*tokens.File, error) {
	if stdio {
		for _, name := range []string{"host", "tls-cert", "plain-http"} {
			if cmd.Flags().Changed(name) {
				return nil, cli.Usagef("--%s needs --listen", name)
			}
		}
		return nil, nil
	}
	for _, host := range f.hosts {
		if err := mcpx.CheckHost(host); err != nil {
			return nil, cli.Usagef("--host: %w", err)
		}
	}
	if err := checkExposure(f.listen, cmd.Flags().Changed("tls-cert") || f.plainHTTP); err != nil {
		return nil, err
	}
	file, err := tokens.Open(f.tokens)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no tokens file %q: 'bridle serve token --may propose' starts one", f.tokens)
	}
	return file, err
}

func (f *proxyFlags) serveHTTP(cmd *cobra.Command, handler *mcpx.Handler[authz.Principal], log *slog.Logger) error {
	// No limit is set on writing, since answers and changes are streamed.
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	server.RegisterOnShutdown(handler.Close)
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with --listen", err)
	}
	defer listener.Close()
	url := "http://" + listener.Addr().String() + "/mcp"
	if cmd.Flags().Changed("tls-cert") {
		certificate, err := tls.LoadX509KeyPair(f.tlsCert, f.tlsKey)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		listener, url = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}), "https"+url[len("http"):]
	}
	if err := show(cmd, map[string]string{"url": url}, func(p *printer) { p.linef("Serving MCP at %s", url) }); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-cmd.Context().Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), 15*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		log.Warn("some calls were cut short")
	}
	return server.Close()
}

// start is --init.
func (f *proxyFlags) start(cmd *cobra.Command, args []string) (err error) {
	writes := len(args) > 0 && f.config != ""
	endpoint, written := proxy.UpstreamOf(args, filepath.Dir(f.config))
	if len(args) == 0 && f.config == "" {
		return cli.Usagef("--init needs an upstream: put its command after --, or give its URL")
	} else if len(args) == 0 {
		if endpoint, written, err = proxy.ReadUpstream(f.config); err != nil {
			return err
		}
	} else if _, err := os.Lstat(f.config); writes && err == nil {
		return fmt.Errorf("%s is there already, and is left as it is: give no upstream, and a fresh config for its own is printed", f.config)
	}
	starter, err := proxy.Start(cmd.Context(), endpoint, written, logger(cmd))
	if err != nil {
		return err
	}
	if !writes {
		_, err := fmt.Fprint(cmd.OutOrStdout(), starter.Config)
		return err
	}
	wrote, err := starter.Write(f.config)
	if err != nil {
		return err
	}
	return show(cmd, map[string][]string{"wrote": wrote}, func(p *printer) {
		for _, path := range wrote {
			p.linef("Wrote %s", path)
		}
		p.linef("Review the policy, then have your MCP client run: bridle proxy --config %s", f.config)
	})
}
