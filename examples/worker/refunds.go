package main

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"

	"github.com/bridle/bridle/agent"
	"github.com/bridle/bridle/agent/durable"
	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/authz/sqlstore"
	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

//go:embed policies
var files embed.FS

// Staff are the deps. Only the name is stored with a run, so the role is always today's.
type Staff struct{ Name, Role string }

var roles = map[string]string{"ann": "clerk", "dana": "manager"}

func findStaff(_ context.Context, name string) (Staff, error) {
	role, ok := roles[name]
	if !ok {
		return Staff{}, fmt.Errorf("%w: %q is not on the staff", authz.NoContext, name)
	}
	return Staff{name, role}, nil
}

func identify(_ context.Context, s Staff) (authz.Principal, error) {
	return authz.User(s.Name).In("Role", s.Role), nil
}

type Refund struct {
	Order  int `json:"order"`
	Amount int `json:"amount"`
}

func refund(_ context.Context, _ Staff, r Refund) (string, error) {
	return fmt.Sprint("refunded ", r.Amount), nil
}

func refundTools(ctx context.Context, db *sql.DB) (*tools.Set[Staff], error) {
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	policies, err := fs.Sub(files, "policies")
	if err != nil {
		return nil, err
	}
	engine, err := authz.Load(policies, &authz.Options{Store: store})
	if err != nil {
		return nil, err
	}
	return tools.NewSet(engine, identify, []tools.Tool[Staff]{tools.New("refund", refund, nil)}, nil)
}

const prompt = "Refund %d on order %d."

// clerkModel stands in for a language model: it makes the refund, and repeats the result.
func clerkModel() model.Model {
	return testmodel.Func(func(_ context.Context, req *model.Request) (model.Message, error) {
		last := req.Messages[len(req.Messages)-1]
		if last.Role == model.RoleTool {
			return testmodel.Say(last.Text()), nil
		}
		var r Refund
		_, err := fmt.Sscanf(last.Text(), prompt, &r.Amount, &r.Order)
		return testmodel.Call("refund", fmt.Sprintf(`{"order": %d, "amount": %d}`, r.Order, r.Amount)), err
	})
}

// demonstrate starts runs as ann, follows each, and has dana approve every third.
func demonstrate[Tx any](ctx context.Context, runs *durable.Runs[Staff, Tx], engine *authz.Engine, count int, out io.Writer) (err error) {
	ann, dana := Staff{"ann", "clerk"}, authz.User("dana").In("Role", "manager")
	ids := make([]string, count)
	for i := range ids {
		if ids[i], err = runs.Start(ctx, ann, agent.Ask(fmt.Sprintf(prompt, 40*(i%3+1), rand.N(1_000_000_000))), nil); err != nil {
			return err
		}
	}
	for i, id := range ids {
		for e, err := range runs.Events(ctx, ann, id, 0) {
			if err != nil {
				return err
			}
			if e.Kind == agent.CallWaiting {
				fmt.Fprintf(out, "run %d waits for a manager, and dana approves\n", i+1)
				if _, err := engine.Approve(ctx, dana, e.RequestID); err != nil {
					return err
				}
			}
		}
		run, err := runs.Get(ctx, ann, id)
		if err != nil {
			return err
		}
		if run.Err != nil {
			return run.Err
		}
		fmt.Fprintf(out, "run %d %s: %s\n", i+1, run.Status, run.Answer)
	}
	return nil
}
