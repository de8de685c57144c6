package values

import "maps"

// This file has the values as a chart gets them. There a null does more than remove an earlier file's key: it removes the chart's default too.

// MergeWithNulls is [Merge], but a null stays.
func MergeWithNulls(base, over *Value) *Value {
	if !over.IsMap() {
		return over
	}
	merged := &Value{tag: mapTag, entries: map[string]*Value{}}
	if base != nil {
		maps.Copy(merged.entries, base.entries)
	}
	for key, value := range over.entries {
		merged.entries[key] = MergeWithNulls(merged.entries[key], value)
	}
	return merged
}

// find is the value that a placeholder names, or nil. Only [MergeWithNulls] leaves a null for it to find.
func (s Scope) find(p Placeholder) *Value {
	if value := s.Values.At(p.Path...); value != nil || len(p.Path) == 0 || p.as != "" || !s.HasNulls {
		return value
	}
	last := len(p.Path) - 1
	if parent := s.Values.At(p.Path[:last]...); parent != nil {
		return parent.entries[p.Path[last]]
	}
	return nil
}
