package value

// A Loan holds values that are lent for a time. A public type embeds one to pass
// them to another of Bridle's packages, and exports no name by that.
type Loan struct{ values *[]Value }

type lender interface{ lent() *Loan }

func (l *Loan) lent() *Loan { return l }

// Lend puts values in a lender, or with nil takes them back.
func Lend(in lender, values *[]Value) { in.lent().values = values }

// Borrow returns what from lends just now, or nil. It must not be kept or changed.
func Borrow(from any) []Value {
	if l, ok := from.(lender); ok && l.lent().values != nil {
		return *l.lent().values
	}
	return nil
}
