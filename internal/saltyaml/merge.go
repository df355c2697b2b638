package saltyaml

import "slices"

// Merge lays upper over lower. Mappings merge at every depth; anything else,
// lists included, is replaced.
func Merge(lower, upper *Node) *Node {
	if upper == nil {
		return lower
	}
	if !lower.Is(Mapping) || !upper.Is(Mapping) {
		return upper
	}
	return Combine(lower, upper, Merge)
}

// Join is Merge, except that a list gains the items that it lacks.
func Join(lower, upper *Node) *Node {
	switch {
	case lower.Is(Mapping) && upper.Is(Mapping):
		return Combine(lower, upper, Join)
	case lower.Is(List) && upper.Is(List):
		present := map[string]bool{}
		for _, item := range lower.Items {
			present[item.Text] = present[item.Text] || item.Kind == Scalar
		}
		added := slices.DeleteFunc(slices.Clone(upper.Items), func(n *Node) bool { return n.Kind == Scalar && present[n.Text] })
		return &Node{Kind: List, At: lower.At, Items: slices.Concat(lower.Items, added)}
	}
	return upper
}

// Update replaces the values of lower's keys with upper's, whole.
// Either mapping may be missing.
func Update(lower, upper *Node) *Node {
	return Combine(lower, upper, func(_, value *Node) *Node { return value })
}

// Combine returns the keys of both mappings. both makes the value of a key that
// they share.
func Combine(lower, upper *Node, both func(lower, upper *Node) *Node) *Node {
	if upper == nil {
		return lower.Without()
	}
	result := NewMapping()
	if lower != nil {
		result.At = lower.At
		result.Fields = append(make([]Field, 0, len(lower.Fields)+len(upper.Fields)), lower.Fields...)
	}
	// upper is indexed because it is usually the smaller: a machine's own settings.
	added := make(map[string]int, len(upper.Fields))
	for i, field := range upper.Fields {
		added[field.Key] = i
	}
	for i, old := range result.Fields {
		if j, shared := added[old.Key]; shared {
			result.Fields[i] = upper.Fields[j]
			result.Fields[i].Value = both(old.Value, upper.Fields[j].Value)
			delete(added, old.Key)
		}
	}
	for _, field := range upper.Fields {
		if _, isNew := added[field.Key]; isNew {
			result.Fields = append(result.Fields, field)
		}
	}
	return result
}
