package authz

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go"

	"github.com/bridle/bridle/internal/policy"
	"github.com/bridle/bridle/internal/value"
)

// budgetUnit is one, in the ten-thousandths that budgets are kept in.
const budgetUnit = 10_000

// A charge is what a call takes from one ledger. Policies that share a budget's
// name share the charge, and each holds it to its own maximum and window.
type charge struct {
	ledger   ledger
	subject  string
	amount   int64
	policies []*policy.Policy
	// at names the spend, once it is made.
	at int64
}

// price returns what the final call would take from each budget that binds it.
func (d *dispatch) price() (charges []charge, ok bool) {
	for _, list := range [...][]*policy.Policy{d.permits, d.held} {
		for _, p := range list {
			if p.Budget == nil {
				continue
			}
			amount, ok := d.amount(p.Budget.Sum)
			if !ok {
				return nil, d.exceed(p, fmt.Sprintf("it adds up %s, which is missing, too large or not a number", p.Budget.Sum))
			}
			subject, ok := d.budgetSubject(p.Budget.By)
			if d.err != nil {
				return nil, d.unavailable(d.err)
			}
			if !ok {
				return nil, d.exceed(p, fmt.Sprintf("it is kept by %s, which has no single value", p.Budget.By))
			}
			l := newLedger(p.Budget.Name, subject)
			i := slices.IndexFunc(charges, func(c charge) bool { return c.ledger == l })
			if i < 0 {
				i, charges = len(charges), append(charges, charge{ledger: l, subject: subject})
			}
			charges[i].amount, charges[i].policies = max(charges[i].amount, amount), append(charges[i].policies, p)
		}
	}
	return charges, true
}

// amount returns an argument in budget units, or one call if sum is empty.
// What is finer than a unit is rounded up, and what is negative is nothing.
func (d *dispatch) amount(sum string) (int64, bool) {
	if sum == "" {
		return budgetUnit, true
	}
	i := d.tool.schema.Index(sum)
	if i < 0 || d.args[i].Kind != value.Number {
		return 0, false
	}
	text := value.CanonicalNumber(d.args[i].Text)
	if strings.HasPrefix(text, "-") {
		return 0, true
	}
	whole, fraction, _ := strings.Cut(text, ".")
	units, ok := new(big.Int).SetString(whole+(fraction + "0000")[:4], 10)
	if !ok {
		return 0, false
	}
	if len(fraction) > 4 {
		units.Add(units, big.NewInt(1))
	}
	return units.Int64(), units.IsInt64()
}

// budgetSubject returns whose share of a budget the call uses, as Cedar writes it.
func (d *dispatch) budgetSubject(by string) (string, bool) {
	holder, attribute, named := strings.Cut(by, ".")
	uid := d.Principal
	if holder == "resource" {
		uid = d.Resource
	}
	if !named {
		return uid.String(), true
	}
	switch v, _ := d.look(uid).entity.Attributes.Get(cedar.String(attribute)); v.(type) {
	case nil, cedar.Set, cedar.Record:
		return "", false
	default:
		return string(v.MarshalCedar()), true
	}
}

// affordable returns the head of each charge's ledger, or refuses the call.
func (s *settling) affordable() (heads []*ledgerHead, err error) {
	for _, c := range s.charges {
		head, err := c.ledger.head(s.ctx, s.from)
		if err != nil {
			return nil, err
		}
		for _, p := range c.policies {
			if why, err := s.shortfall(c, head, p.Budget); err != nil {
				return nil, err
			} else if why != "" {
				s.exceed(p, why)
				return nil, nil
			}
		}
		heads = append(heads, head)
	}
	return heads, nil
}

// shortfall says why a charge does not fit in a budget, or "" if it does.
func (s *settling) shortfall(c charge, head *ledgerHead, b *policy.Budget) (string, error) {
	from := s.at.UnixNano() - int64(b.Per) + 1
	spent, _, err := c.ledger.spentSince(s.ctx, s.from, head, from)
	if err != nil {
		return "", err
	}
	left := int64(0)
	if spent.IsInt64() {
		left = b.Max - min(max(spent.Int64(), 0), b.Max)
	}
	if c.amount <= left {
		return "", nil
	}
	what := "calls"
	if b.Sum != "" {
		what = "in " + b.Sum
	}
	why := fmt.Sprintf("it allows %s %s per %s, %s remains, and this call needs %s", decimalText(b.Max), what, windowText(b.Per), decimalText(left), decimalText(c.amount))
	if c.amount > b.Max {
		return why + ", which it never has", nil
	}
	last, err := c.ledger.lastToLeave(s.ctx, s.from, head, from, b.Max-c.amount)
	free := time.Unix(0, last).Add(b.Per).Add(time.Second - 1).Truncate(time.Second)
	return fmt.Sprintf("%s. Enough frees up at %s, in %s", why, free.UTC().Format(time.RFC3339), windowText(max(free.Sub(s.at).Round(time.Second), time.Second))), err
}

func (d *dispatch) exceed(p *policy.Policy, why string) bool {
	d.Policies = []string{p.ID}
	return d.refuse(BudgetExceeded, fmt.Sprintf("The budget %q refuses this call, so nothing was done: %s.", p.Budget.Name, why))
}

// longestWindows returns, by budget name, how long spends must be remembered.
func longestWindows(policies []*policy.Policy) map[string]time.Duration {
	windows := map[string]time.Duration{}
	for _, p := range policies {
		if b := p.Budget; b != nil {
			windows[b.Name] = max(windows[b.Name], b.Per)
		}
	}
	return windows
}

func decimalText(units int64) string {
	return value.CanonicalNumber(fmt.Sprintf("%d.%04d", units/budgetUnit, units%budgetUnit))
}

// windowText spells 24h0m0s as 24h.
func windowText(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}
