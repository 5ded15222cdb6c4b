// Package settle gets a call's approvals and reserves its budgets, in one
// transaction of the store, and gives them back if the call does not run.
package settle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/authz/internal/approval"
	"github.com/bridle/bridle/authz/internal/budget"
	"github.com/bridle/bridle/authz/internal/call"
	"github.com/bridle/bridle/authz/internal/gate"
	"github.com/bridle/bridle/authz/internal/world"
	"github.com/bridle/bridle/internal/kv"
	"github.com/bridle/bridle/internal/lang/cedarx"
	"github.com/bridle/bridle/internal/lang/policy"
)

// A Call is a final call, with what it needs.
type Call struct {
	Principal         cedar.EntityUID
	Host, Key, Digest string
	// Repeatable is set if running the call twice is as good as running it once.
	Repeatable bool
	// Trying commits nothing. Spending takes what the call needs; with neither, it may only ask.
	Trying, Spending bool

	Charges []budget.Charge
	// Claim is nil if the call needs no approval.
	Claim *approval.Claim
}

// A Receipt says what a call has taken.
type Receipt struct {
	// Request is the approval that the call rests on, and Approved is set if it has just spent that.
	Request  string
	Approved bool
	Charges  []budget.Charge

	call *Call
}

// Took reports whether there is anything to give back.
func (r *Receipt) Took() bool { return r.Approved || r.Charges != nil }

// A savedReceipt has what it takes to give back the budgets of a call that has run.
type savedReceipt struct {
	Principal          cedar.EntityUID
	Host, Key, Request string
	Approved           bool
	Charges            []budget.Charge
}

// Save returns the receipt as JSON, or nil if it has no charges.
func (r *Receipt) Save() (text json.RawMessage) {
	if r.Charges != nil {
		text, _ = json.Marshal(savedReceipt{r.call.Principal, r.call.Host, r.call.Key, r.Request, r.Approved, r.Charges}) // it always marshals
	}
	return text
}

// Restore undoes [Receipt.Save].
func Restore(text json.RawMessage) (Receipt, error) {
	var s savedReceipt
	if len(text) == 0 {
		return Receipt{}, nil
	}
	if err := json.Unmarshal(text, &s); err != nil {
		return Receipt{}, err
	}
	return Receipt{s.Request, s.Approved, s.Charges, &Call{Principal: s.Principal, Host: s.Host, Key: s.Key, Charges: s.Charges}}, nil
}

// A spentKey marks a call's key as having spent an approval or a budget.
type spentKey struct {
	Digest  string `json:"digest"`
	Request string `json:"request,omitempty"`
	// Repeated is set once the call has run again on what it first paid.
	Repeated bool `json:"repeated,omitzero"`
	// Released is set while the call has spent its approval, but holds no budget.
	Released bool `json:"released,omitzero"`
	// Basis is that of the request.
	Basis string `json:"basis,omitempty"`
}

// keyEntry is where the call's spentKey is stored, and the lock on it.
func (c *Call) keyEntry() string {
	if c.Host != "" {
		return "key/" + kv.Digest(cedarx.Spell(c.Principal), c.Key, c.Host)
	}
	return "key/" + kv.Digest(cedarx.Spell(c.Principal), c.Key)
}

func (c *Call) writeKey(tx *kv.Tx, k *spentKey) {
	tx.Write(kv.Encode(c.keyEntry(), k, tx.Now.Add(approval.Retention)))
}

// CheckKey holds a write that needs nothing now to what its key spent earlier,
// when the time, the facts, the principal's groups or the arguments were others.
func CheckKey(ctx context.Context, store kv.Reader, c *Call) *call.Refusal {
	key, err := kv.Fetch[spentKey](ctx, store, c.keyEntry())
	if key != nil && (!c.Repeatable || key.Digest != c.Digest) {
		return call.MayHaveRun()
	}
	return call.Failed(err)
}

// Take checks the key, the budgets and the approval, in that order. If none
// refuses a call that is to run, it spends them all.
func Take(w *world.World, store kv.Store, c *Call) (r Receipt, no *call.Refusal) {
	for {
		err := c.transact(w.Ctx, store, func(tx *kv.Tx) (err error) {
			r, no, err = c.take(w.Ctx, tx)
			return err
		})
		if err == nil {
			return r, no
		}
		if errors.Is(err, approval.ErrUnreviewed) {
			err = c.Claim.Review(w)
		}
		if err != nil {
			return Receipt{}, call.Failed(err)
		}
	}
}

func (c *Call) transact(ctx context.Context, store kv.Store, step func(*kv.Tx) error) error {
	locks := []string{c.keyEntry()}
	if c.Claim != nil {
		locks = append(locks, approval.Lock)
	}
	for i := range c.Charges {
		locks = append(locks, c.Charges[i].Lock())
	}
	return call.Contain(func() error {
		return store.Update(ctx, locks, func(tx *kv.Tx) error {
			if c.Trying {
				defer tx.Discard()
			}
			return step(tx)
		})
	})
}

func (c *Call) take(ctx context.Context, tx *kv.Tx) (r Receipt, no *call.Refusal, err error) {
	key, err := kv.Fetch[spentKey](ctx, tx, c.keyEntry())
	switch {
	case err != nil:
		return r, nil, err
	case key != nil && (key.Digest != c.Digest || !c.Repeatable || c.Claim != nil && c.Claim.Named != ""):
		return r, call.MayHaveRun(), nil
	case key != nil && key.Released && c.Claim != nil && key.Basis != c.Claim.Draft.Basis():
		// The first attempt did nothing, and what was approved for it is no longer so.
	case key != nil:
		r.Request = key.Request
	case c.Claim == nil:
		// Another conversation, or other facts, must not get round a person's no.
		if last, err := approval.Latest(ctx, tx, c.Host, c.Digest, tx.Now); err != nil {
			return r, nil, err
		} else if last.Blocks(tx.Now) {
			return r, last.Denial(), nil
		}
	}
	// What a key has paid for it need not pay again, but it may not have paid for everything.
	paid := key != nil && !key.Released
	if paid {
		free := *c // by another round the key may have been given its charges back
		free.Charges = nil
		c = &free
	}
	for i := range c.Charges {
		if no, err := c.Charges[i].Check(ctx, tx); no != nil || err != nil {
			return r, no, err
		}
	}
	var request *approval.Request
	if c.Claim != nil && r.Request == "" {
		if request, no, err = c.Claim.Find(ctx, tx); request == nil {
			return r, no, err
		}
		r.Request = request.ID
	}
	if !c.Spending || key == nil && request == nil && c.Charges == nil {
		return r, nil, nil
	}

	spent := &spentKey{Digest: c.Digest, Request: r.Request, Repeated: paid}
	if c.Claim != nil {
		spent.Basis = c.Claim.Draft.Basis()
	}
	c.writeKey(tx, spent)
	if request != nil {
		request.Status, request.Spent = approval.Spent, tx.Now.UTC()
		request.Save(tx)
	}
	for i := range c.Charges {
		c.Charges[i].Take(tx)
	}
	return Receipt{r.Request, request != nil, c.Charges, c}, nil, nil
}

// GiveBack returns the call's charges and, if it never ran, its approval too. It
// reports whether it did: another attempt may have run on the same payment.
func (r *Receipt) GiveBack(ctx context.Context, store kv.Store, ran bool) (given bool, err error) {
	c := r.call
	err = c.transact(ctx, store, func(tx *kv.Tx) error {
		key, err := kv.Fetch[spentKey](ctx, tx, c.keyEntry())
		if given = key != nil && !key.Repeated; !given {
			return err
		}
		for i := range r.Charges {
			if err := r.Charges[i].GiveBack(ctx, tx); err != nil {
				return err
			}
		}
		if key.Released = true; key.Request != "" && (ran || !r.Approved) {
			c.writeKey(tx, key)
			return nil
		}
		if tx.Delete(c.keyEntry()); !r.Approved {
			return nil
		}
		// If the call has asked anew meanwhile, that request is the one that counts.
		request, err := approval.Latest(ctx, tx, c.Host, c.Digest, tx.Now)
		if request != nil && request.ID == r.Request && request.Status == approval.Spent {
			request.Status, request.Spent = approval.Approved, time.Time{}
			request.Save(tx)
		}
		return err
	})
	return given && err == nil, err
}

// Explain notes what a call that has been through Take is held to.
func (c *Call) Explain(trace *call.Trace) {
	for _, charge := range c.Charges {
		summary := fmt.Sprintf("%s is within what %s has left of %q", budget.Text(charge.Amount), charge.Subject, charge.Policies[0].Budget.Name)
		trace.Note(call.Step{Name: "budget", Summary: summary, Policies: gate.IDs(charge.Policies)})
	}
	if c.Claim == nil {
		return
	}
	for _, need := range c.Claim.Draft.Needs {
		step := call.Step{Name: "approve", Summary: fmt.Sprintf("needs %d who may %s", need.Quorum, need.Action)}
		if need.Action == policy.Self {
			step.Summary = "needs the user's own confirmation"
		}
		if need.Policy != "" {
			step.Policies = []string{need.Policy}
		}
		trace.Note(step)
	}
}
