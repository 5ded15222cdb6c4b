// Package policy reads a policy directory and finds the mistakes in it.
package policy

import (
	"io/fs"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/bound"
	"github.com/bridle/bridle/internal/cedarx"
	"github.com/bridle/bridle/internal/schema"
)

// A Directory is one version of a policy directory. It is immutable.
type Directory struct {
	// Hash is the SHA-256, in hex, of the files that decide calls.
	Hash string
	// Policies are in file-name order, then as written.
	Policies []*Policy
	// Entities include the actions and action groups of any schema.
	Entities    cedar.EntityMap
	Bounds      []*bound.Bound
	Memberships []Membership
}

// A Policy is a Cedar policy with its annotations read.
type Policy struct {
	*cedarx.Policy
	ID   string
	File string
	Line int
	// Order is the policy's position in [Directory.Policies].
	Order int

	// Ceilings hold one Bound for each argument in @constraints.
	Ceilings    []*bound.Bound
	Approval    *Approval
	Budget      *Budget
	Obligations []Obligation
}

// Approval is what @approval and @quorum ask for.
type Approval struct {
	// Action is the one that an approver needs, or [Self].
	Action string
	Quorum int
}

// Self is the approval that the user gives for their own call.
const Self = "self"

// Budget is what @budget allows.
type Budget struct {
	// Name is the budget's own, or else its policy's id.
	Name string
	// Sum is the argument to add up, or "" to count calls.
	Sum string
	// Max is in ten-thousandths, the precision of a Cedar decimal.
	Max int64
	Per time.Duration
	// By is "principal", "resource", "principal.ATTRIBUTE" or "resource.ATTRIBUTE".
	By string
}

// An Obligation is one entry of @obligations, such as redact:card.
type Obligation struct{ Verb, Argument string }

// A Membership puts Member in a group, until Expires if that is set.
type Membership struct {
	Member, In cedar.EntityUID
	Expires    time.Time

	// File and Line are where the membership was written, if in a file.
	File string
	Line int
}

// A Problem is one mistake in a directory, or with Warning a likely one.
type Problem struct {
	File    string
	Line    int
	Message string
	Warning bool
}

// Read loads a directory and reports all that is wrong with it, as far as that
// can be told without knowing the tools. If any problem is more than a warning,
// the Directory holds only what could be read, and is fit only for Check.
func Read(fsys fs.FS) (*Directory, []Problem) { panic("contract") }

// ForAction returns the policies whose scope admits the action, in order, and
// the action with the groups that it is in. It takes time in proportion to its result.
func (d *Directory) ForAction(id string) (policies []*Policy, groups []cedar.EntityUID) {
	panic("contract")
}

// A Tool is what the checks need to know of a declared tool.
type Tool struct {
	Name, Action string
	Args         *schema.Schema
	ResourceType cedar.EntityType
	// Refs gives the entity type of each argument that is an entity's id.
	Refs map[string]cedar.EntityType
	// Open is set if the tool takes arguments that Args does not name.
	Open bool
}

// Check reports what is wrong with the directory, given all the declared tools.
func (d *Directory) Check(tools []Tool) []Problem { panic("contract") }

// CheckBound reports what is wrong with a bound that was granted at run time.
func (d *Directory) CheckBound(b *bound.Bound, tools []Tool) []Problem { panic("contract") }
