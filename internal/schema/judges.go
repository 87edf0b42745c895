package schema

// JudgesUpdates reports whether the plan's schemas say what an update may hold: it has an update
// schema, or its create schema marks parameters prohibitUpdate. p may be nil.
func (p *Plan) JudgesUpdates() bool {
	root := p.Root()
	return root.update != nil || (root.create != nil && root.create.marks)
}
