package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

//go:embed starter
var starter embed.FS

var starterFiles = [][2]string{
	{"policy.cedar", "who may call what, with a ceiling, a budget and an approval"},
	{"grants.yaml", "bounds on arguments, and who is in which group"},
	{"tools.json", "two example tools; replace it with your application's"},
	{"policy_test.yaml", "the decisions that policy must reach"},
}

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Start a policy directory",
		Long: `Write a small, commented policy directory that passes check and test.

DIR is created if it is missing. Nothing is written if it already holds policy.`,
		Example:           "  bridle init policies",
		Args:              takes("DIR"),
		ValidArgsFunction: completeDir,
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if err := writeStarter(dir); err != nil {
				return err
			}
			var result struct {
				Files []string `json:"files"`
			}
			var rows [][]string
			for _, f := range starterFiles {
				path := filepath.Join(dir, f[0])
				result.Files, rows = append(result.Files, path), append(rows, []string{"  " + path, f[1]})
			}
			return show(cmd, result, func(p *printer) {
				p.linef("Wrote:")
				p.table(rows)
				p.linef("")
				p.linef("Next:")
				for _, command := range []string{"check", "test", "access --policies"} {
					p.linef("  bridle %s %s", command, dir)
				}
			})
		},
	}
}

// writeStarter keeps out of any directory with policy in it, where even new files would grant access.
func writeStarter(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if filepath.Ext(name) == ".cedar" || slices.ContainsFunc(starterFiles, func(f [2]string) bool { return f[0] == name }) {
			return fmt.Errorf("%s already holds %s, so nothing was written: give a new or empty directory", dir, entry.Name())
		}
	}
	files, err := fs.Sub(starter, "starter")
	return errors.Join(err, os.CopyFS(dir, files))
}

func completeDir(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveFilterDirs
}
