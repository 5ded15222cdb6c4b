// Package policies embeds the policy directory of the desk example:
//
//	engine, err := authz.Load(policies.Desk(), nil)
package policies

import (
	"embed"
	"io/fs"
)

//go:embed *.cedar *.json *.yaml
var files embed.FS

// Desk returns the directory.
func Desk() fs.FS { return files }
