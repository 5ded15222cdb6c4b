package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/app/cli"
	"github.com/bridle/bridle/internal/serve/httpx"
	"github.com/bridle/bridle/internal/serve/proxy"
)

type proxyFlags struct {
	listen listenFlags
	notify notifyFlags
	hosts  []string

	config, clearRun string
	init             bool
}

func proxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy",
		Short: "Govern any agent's MCP servers, by standing in front of them",
		Long: `Govern any agent's MCP servers, by standing in front of them.

The proxy is itself an MCP server: on stdio for the config's principal or, with
--listen, over HTTP for the holders of tokens that may propose. Changes to policy
and to tokens take effect while it runs.

--init lists the tools of the command or URL that follows it. It writes a config
to --config, with a policy directory beside it, or else prints the config. With
no command or URL, it prints a fresh config for the upstreams of --config.

--clear-run is for a config with facts: principal. It makes a principal's run
trusted again, so use it only once their agent has dropped what it had read.`,
		Example: `  bridle proxy --init --config proxy.yaml -- npx @modelcontextprotocol/server-filesystem /srv
  bridle proxy --config proxy.yaml
  bridle proxy --config proxy.yaml --listen 127.0.0.1:8788 --tokens tokens.yaml
  bridle proxy --config proxy.yaml --clear-run 'User::"erin"'`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.init:
				return f.start(cmd, args)
			case len(args) > 0:
				return cli.Usagef("unexpected argument %q: the upstream is named in the config, which --init writes", args[0])
			case f.config == "":
				return cli.Usagef("--config is missing")
			case cmd.Flags().Changed("clear-run"):
				return f.clear(cmd)
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "the config `FILE`")
	flags.BoolVar(&f.init, "init", false, "write a starting config from an upstream's tool list")
	flags.Var(&single{to: &f.clearRun}, "clear-run", "forget what the proxy knows of a `PRINCIPAL`'s run, and exit")
	f.listen.add(cmd, "", "serve streamable HTTP on this `ADDRESS`, and not stdio")
	flags.StringArrayVar(&f.hosts, "host", nil, "a host `NAME` to answer to, besides localhost (repeatable)")
	f.notify.add(cmd)
	cmd.MarkFlagsMutuallyExclusive("init", "listen", "clear-run")
	cmd.MarkFlagsMutuallyExclusive("init", "notify", "clear-run")
	return cmd
}

func (f *proxyFlags) run(cmd *cobra.Command) (err error) {
	if err := f.notify.open(cmd); err != nil {
		return err
	}
	stdio := !cmd.Flags().Changed("listen")
	site, err := f.site(cmd, stdio)
	if err != nil {
		return err
	}
	config, err := proxy.Read(f.config, stdio)
	if err != nil {
		return err
	}
	log := logger(cmd)
	engine := engineFlags{policies: config.Policies, store: config.Store, audit: config.Audit, auditKey: config.AuditKey, maskKey: config.MaskKey}
	o, err := site.openEngine(cmd, &engine, &authz.Options{Logger: log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, o.Close()) }()
	stop, err := f.notify.start(cmd, o.engine, "")
	if err != nil {
		return err
	}
	defer stop()
	p, err := proxy.Open(cmd.Context(), config, o.engine, log)
	if err != nil {
		return err
	}
	defer p.Close()
	defer site.watch(cmd.Context(), o)()

	if !stdio {
		handler := p.Handler(site.verifier, f.hosts)
		site.Handler = handler // with no limit on writing, since answers and changes are streamed
		site.RegisterOnShutdown(handler.Close)
		return site.run(cmd, "MCP", "/mcp")
	}
	// If the client has gone, a write must fail and not end the process: the
	// calls in flight are still to be recorded, and the upstream stopped.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if err := p.Serve(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout()); cmd.Context().Err() == nil {
		return err
	}
	return nil // a signal is how a client stops its server
}

// site checks the flags for HTTP. On stdio there is no site.
func (f *proxyFlags) site(cmd *cobra.Command, stdio bool) (*site, error) {
	if stdio {
		return nil, f.listen.refuseUnused(cmd)
	}
	for _, host := range f.hosts {
		if err := httpx.CheckHost(host); err != nil {
			return nil, cli.Usagef("--host: %w", err)
		}
	}
	return f.listen.openMCP(cmd)
}

// clear is --clear-run.
func (f *proxyFlags) clear(cmd *cobra.Command) (err error) {
	principal, err := parseUID("--clear-run", f.clearRun)
	if err != nil {
		return err
	}
	config, err := proxy.ReadStore(f.config)
	if err != nil {
		return err
	}
	var o opened
	var opts authz.Options
	defer func() { err = errors.Join(err, o.Close()) }()
	flags := engineFlags{store: config.Store, audit: config.Audit, auditKey: config.AuditKey, storeExists: true, storeUsed: true}
	if err := flags.connect(cmd, &o, &opts); err != nil {
		return err
	}
	if found, err := proxy.ClearRun(cmd.Context(), opts.Store, opts.Audit, principal); err != nil {
		return err
	} else if !found {
		return fmt.Errorf("the store holds no run of %s, so nothing was cleared", principal)
	}
	return show(cmd, map[string]string{"cleared": principal.String()}, func(p *printer) { p.linef("Cleared the run of %s.", principal) })
}

// start is --init.
func (f *proxyFlags) start(cmd *cobra.Command, args []string) (err error) {
	writes := len(args) > 0 && f.config != ""
	upstreams := []*proxy.Upstream{proxy.UpstreamOf(args, filepath.Dir(f.config))}
	if len(args) == 0 && f.config == "" {
		return cli.Usagef("--init needs an upstream: put its command after --, or give its URL")
	} else if len(args) == 0 {
		if upstreams, err = proxy.ReadUpstreams(f.config); err != nil {
			return err
		}
	} else if _, err := os.Lstat(f.config); writes && err == nil {
		return fmt.Errorf("%s is there already, and is left as it is: give no upstream, and a fresh config for its own is printed", f.config)
	} else if _, err := os.Stat(filepath.Dir(f.config)); err != nil {
		return fmt.Errorf("the folder for the config: %w", err)
	}
	starter, err := proxy.Start(cmd.Context(), upstreams, logger(cmd))
	if err != nil {
		return err
	}
	if !writes && wantsJSON(cmd) {
		return show(cmd, map[string]string{"config": starter.Config}, nil)
	} else if !writes {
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
