package policy

// Check reports what is wrong with the directory, given all the declared tools.
func (d *Directory) Check(tools []Tool) []Problem {
	var problems []Problem
	problems = append(problems, d.checkBounds(tools)...)
	return problems
}
