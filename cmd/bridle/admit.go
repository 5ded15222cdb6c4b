package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/internal/base/value"
	"github.com/bridle/bridle/internal/serve/admission"
	"github.com/bridle/bridle/tools"
)

type admitFlags struct {
	engineFlags
	listen reviewerFlags
	notify notifyFlags
}

func admitCommand() *cobra.Command {
	var f admitFlags
	cmd := &cobra.Command{
		Use:   "admit",
		Short: "Serve a Kubernetes admission webhook",
		Long: `Serve a validating admission webhook, which holds what an agent does in Kubernetes to policy.

People vote with 'bridle serve' or 'bridle approvals', on the same store. An approval is
bound to its change by a hash, whose key is that of --mask-key or else one kept in the store.
Changes to policy take effect while it runs.`,
		Example: `  bridle init --kubernetes policies
  bridle admit --policies policies --store bridle.db --listen :8443 \
    --tls-cert tls.crt --tls-key tls.key --client-ca api-server-client.crt`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.admit(cmd) },
	}
	f.addPolicies(cmd)
	f.addStore(cmd)
	f.addBusyAudit(cmd)
	f.listen.add(cmd)
	f.notify.add(cmd)
	require(cmd, "store")
	return cmd
}

func (f *admitFlags) admit(cmd *cobra.Command) (err error) {
	if err := f.notify.open(cmd); err != nil {
		return err
	}
	site, err := f.listen.open(cmd)
	if err != nil {
		return err
	}
	o := new(opened)
	defer func() { err = errors.Join(err, o.Close()) }()
	if site.Handler, err = f.webhook(cmd, site, o); err != nil {
		return err
	}
	stop, err := f.notify.start(cmd, o.engine, "")
	if err != nil {
		return err
	}
	defer stop()
	defer site.watch(cmd.Context(), o)()
	site.WriteTimeout = time.Minute
	return site.run(cmd, "admission reviews", admission.Path)
}

// webhook opens the engine in o. Its tools are built in, and their diffs stay out of the audit log.
func (f *admitFlags) webhook(cmd *cobra.Command, site *site, o *opened) (_ http.Handler, err error) {
	if o.dir, err = policyDir(f.policies); err != nil {
		return nil, err
	}
	opts := authz.Options{Logger: site.log}
	if err := f.connect(cmd, o, &opts); err != nil {
		return nil, err
	}
	key := opts.MaskKey
	if f.maskKey == "" {
		if key, err = admission.StoredKey(cmd.Context(), opts.Store); err != nil {
			return nil, err
		}
	}
	if opts.Audit != nil {
		opts.Audit = admission.WithoutDiffs(opts.Audit)
	}
	site.observe(&opts)
	if o.engine, err = authz.Load(o.dir, &opts); err != nil {
		return nil, fmt.Errorf("%s: %w", f.policies, err)
	}
	if declared, _ := tools.ReadActions(o.dir); !declaresAll(declared, admission.Actions()) { // a file that cannot be read declares none
		site.log.Warn("tools.json does not declare the tools that decide reviews, so 'bridle check' and 'bridle test' may answer otherwise than this webhook",
			"mend", "copy it from a directory that 'bridle init --kubernetes' has written")
	}
	return admission.New(o.engine, admission.Options{Key: key, Page: f.notify.page, Logger: site.log})
}

func declaresAll(declared, wanted []authz.Action) bool {
	canonical := func(a authz.Action) string {
		text, _ := json.Marshal(a) // it was read from JSON, or is built in
		v, _ := value.Parse(string(text), value.DefaultDepth)
		return string(v.AppendCanonical(nil))
	}
	return !slices.ContainsFunc(wanted, func(w authz.Action) bool {
		return !slices.ContainsFunc(declared, func(d authz.Action) bool { return d.Tool == w.Tool && canonical(d) == canonical(w) })
	})
}
