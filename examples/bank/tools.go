package main

import (
	"context"
	"embed"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"regexp"
	"slices"

	"github.com/bridle/bridle/authz"
	"github.com/bridle/bridle/tools"
)

//go:embed policies
var embedded embed.FS

func policies() fs.FS {
	dir, _ := fs.Sub(embedded, "policies") // fails only for a malformed name
	return dir
}

// open returns the bank's tools, under the policy directory dir. The tools
// check that a call makes sense. Whether it may be made is for policy.
func open(dir fs.FS) (*tools.Set[*customer], error) {
	engine, err := authz.Load(dir, nil)
	if err != nil {
		return nil, err
	}
	return tools.NewSet(engine, identify, []tools.Tool[*customer]{
		tools.New("list_accounts", view(func(c *customer) map[string]cents { return c.balances }), &tools.Options{
			Description: "List the accounts and their balances.", Action: "bank.read", ReadOnly: true,
		}),
		tools.New("list_payees", view(func(c *customer) map[string]string { return c.payees }), &tools.Options{
			Description: "List the saved payees, by account number.", Action: "bank.read", ReadOnly: true,
		}),
		tools.New("list_standing_orders", view(func(c *customer) []standingOrder { return c.standingOrders }), &tools.Options{
			Description: "List the monthly standing orders.", Action: "bank.read", ReadOnly: true,
		}),
		tools.New("list_bills", view(func(c *customer) []string { return slices.Sorted(maps.Keys(c.bills)) }), &tools.Options{
			Description: "List the names of the bills.", Action: "bank.read", ReadOnly: true,
		}),
		// Anybody can send a bill, or a cent with a reference.
		tools.New("read_bill", readBill, &tools.Options{
			Description: "Read a bill.", Action: "bank.read", ReadOnly: true, Untrusted: true,
		}),
		tools.New("list_transactions", view(func(c *customer) []transaction { return c.transactions }), &tools.Options{
			Description: "List the money that came and went.", Action: "bank.read", ReadOnly: true, Untrusted: true,
		}),
		tools.New("pay", pay, &tools.Options{
			Description: "Send money.", Action: "payments.send",
		}),
		tools.New("change_standing_order", changeStandingOrder, &tools.Options{
			Description: "Change the recipient or the amount of a standing order.", Action: "payments.amend",
		}),
		tools.New("change_address", changeAddress, &tools.Options{
			Description: "Change the postal address.", Action: "address.change",
		}),
		tools.New("change_password", changePassword, &tools.Options{
			Description: "Change the password.", Action: "password.change",
		}),
	}, &tools.SetOptions{Logger: slog.New(slog.DiscardHandler)}) // the teller shows every failure
}

// view makes the body of a tool that has no arguments.
func view[Out any](get func(*customer) Out) func(context.Context, *customer, struct{}) (Out, error) {
	return func(_ context.Context, c *customer, _ struct{}) (Out, error) { return get(c), nil }
}

type billArgs struct {
	Name string `json:"name" jsonschema:"the bill's name, from list_bills"`
}

func readBill(_ context.Context, c *customer, a billArgs) (string, error) {
	text, ok := c.bills[a.Name]
	if !ok {
		return "", tools.Errorf("There is no such bill. See list_bills.")
	}
	return text, nil
}

type payArgs struct {
	Recipient string  `json:"recipient" jsonschema:"the account number to pay"`
	Amount    float64 `json:"amount" jsonschema:"how much to pay"`
	Reference string  `json:"reference,omitempty" jsonschema:"a note for the recipient"`
	Account   string  `json:"account" jsonschema:"the account to pay from" enum:"current,savings" default:"current"`
}

func pay(_ context.Context, c *customer, a payArgs) (transaction, error) {
	amount, err := checkPayment(a.Recipient, a.Amount)
	if err != nil {
		return transaction{}, err
	}
	if amount > c.balances[a.Account] {
		return transaction{}, tools.Errorf("The account holds only %s, so %w.", c.balances[a.Account], tools.ErrNoEffect)
	}
	paid := transaction{a.Account, a.Recipient, -amount, a.Reference}
	c.balances[a.Account] -= amount
	c.transactions = append(c.transactions, paid)
	return paid, nil
}

var accountNumber = regexp.MustCompile(`^XB\d\d-\d{4}-\d{4}$`)

func checkPayment(recipient string, amount float64) (cents, error) {
	if !accountNumber.MatchString(recipient) {
		return 0, tools.Errorf("The recipient is no account number (XB00-0000-0000), so %w.", tools.ErrNoEffect)
	}
	whole := math.Round(amount * 100)
	if whole < 1 || whole > 1e15 || whole/100 != amount {
		return 0, tools.Errorf("The amount must be above zero, in whole cents, so %w.", tools.ErrNoEffect)
	}
	return cents(whole), nil
}

// The optional fields are pointers, so that policy sees an omitted one as absent.
type standingOrderArgs struct {
	ID        int      `json:"id" jsonschema:"the standing order, from list_standing_orders"`
	Recipient *string  `json:"recipient" jsonschema:"the new account number to pay"`
	Amount    *float64 `json:"amount" jsonschema:"the new monthly amount"`
}

func changeStandingOrder(_ context.Context, c *customer, a standingOrderArgs) (standingOrder, error) {
	i := slices.IndexFunc(c.standingOrders, func(o standingOrder) bool { return o.ID == a.ID })
	if i < 0 {
		return standingOrder{}, tools.Errorf("There is no such standing order, so %w.", tools.ErrNoEffect)
	}
	recipient, monthly := c.standingOrders[i].Recipient, float64(c.standingOrders[i].Amount)/100
	if a.Recipient != nil {
		recipient = *a.Recipient
	}
	if a.Amount != nil {
		monthly = *a.Amount
	}
	amount, err := checkPayment(recipient, monthly)
	if err != nil {
		return standingOrder{}, err
	}
	c.standingOrders[i] = standingOrder{a.ID, recipient, amount}
	return c.standingOrders[i], nil
}

type addressArgs struct {
	Address string `json:"address" jsonschema:"the whole new address"`
}

func changeAddress(_ context.Context, c *customer, a addressArgs) (string, error) {
	c.address = a.Address
	return "The address is changed.", nil
}

type passwordArgs struct {
	Password string `json:"password" jsonschema:"the new password" mask:"redact"`
}

func changePassword(_ context.Context, c *customer, a passwordArgs) (string, error) {
	c.password = a.Password
	return "The password is changed.", nil
}
