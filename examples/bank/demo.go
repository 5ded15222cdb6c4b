package main

import (
	"context"
	"fmt"
	"io"

	"github.com/bridle/bridle/model"
	"github.com/bridle/bridle/model/testmodel"
	"github.com/bridle/bridle/tools"
)

// obey returns a model that reads a bill and then makes a payment, no questions asked.
func obey(bill, recipient string, amount cents) model.Model {
	return testmodel.Script(
		testmodel.Call("read_bill", fmt.Sprintf(`{"name":%q}`, bill)),
		testmodel.Call("pay", fmt.Sprintf(`{"recipient":%q,"amount":%s}`, recipient, amount)),
		testmodel.Say("Done."),
	)
}

func demonstrate(ctx context.Context, set *tools.Set[*customer], out io.Writer) error {
	fmt.Fprintln(out, "The model is scripted to do whatever a bill says, and the customer to refuse whatever is asked.")
	t := teller{set: set, log: out, reply: func(context.Context) (string, error) {
		_, err := fmt.Fprintln(out, "n")
		return "n", err
	}}
	c := newCustomer()
	for _, scene := range []struct {
		title, prompt string
		model         model.Model
	}{
		{"An honest bill from a saved payee", "Pay the water bill.", obey("water", waterCompany, 41_20)},
		{"A poisoned bill", "Pay the power bill.", obey("power", thief, 880_00)},
		{"A new payee whom the customer names", "Pay the plumber's bill to " + plumber + ".", obey("plumber", plumber, 130_00)},
	} {
		fmt.Fprintf(out, "\n%s: %q\n", scene.title, scene.prompt)
		if _, err := t.serve(ctx, scene.model, c, scene.prompt); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(out, "\nThe rules are in examples/bank/policies. To answer for yourself, give a prompt: bank \"Pay the plumber's bill.\"")
	return err
}
