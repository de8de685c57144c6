package values

const (
	// MaxSize limits the values of a release, and also all that its placeholders put in.
	MaxSize = 64 << 20
	// Limit is MaxSize in words.
	Limit = "the limit of 64 MiB or 500,000 values"
	// nodeSize is what a value counts for, beside its text.
	nodeSize = MaxSize / 500_000
)

// Size is about how much memory a copy of the value takes. A nil value takes none.
func (v *Value) Size() int {
	if v == nil {
		return 0
	}
	size := nodeSize + len(v.text)
	for _, item := range v.items {
		size += item.Size()
	}
	for key, entry := range v.entries {
		size += len(key) + entry.Size()
	}
	return size
}

// Expansion is the size of the values that the placeholders in a text would put in. It stops counting once that is past [MaxSize].
func (v *Value) Expansion(text string) (size int) {
	for _, match := range ours.FindAllString(text, -1) {
		// Replacing reports a placeholder that is not well formed.
		if p, err := parsePlaceholder(match); err == nil && p.Source == FromValues && size <= MaxSize {
			size += v.At(p.Path...).Size()
		}
	}
	return size
}
