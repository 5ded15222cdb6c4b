package policy

import "github.com/bridle/bridle/internal/bound"

// CheckBound reports what is wrong with a bound that was granted at run time.
func (d *Directory) CheckBound(b *bound.Bound, tools []Tool) []Problem { panic("contract") }
