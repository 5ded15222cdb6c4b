package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type versions struct {
	Bridle   string `json:"version"`
	Cedar    string `json:"cedar_go"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of Bridle, cedar-go and Go",
		Example: "  bridle version\n  bridle version --json",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := readVersions()
			return show(cmd, v, func(p *printer) {
				p.linef("bridle %s (cedar-go %s, %s, %s)", v.Bridle, v.Cedar, v.Go, v.Platform)
			})
		},
	}
}

func readVersions() versions {
	v := versions{Bridle: "(devel)", Cedar: "unknown", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		v.Bridle = cmp.Or(info.Main.Version, v.Bridle)
		for _, dep := range info.Deps {
			if dep.Path == "github.com/cedar-policy/cedar-go" {
				v.Cedar = dep.Version
			}
		}
	}
	return v
}
