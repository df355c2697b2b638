package saltyaml

import (
	"slices"
	"strconv"
	"strings"
)

// A path has a step for each mapping on the way, which is the key, and one for
// each list: "[2]" for a position, or "[url=x]" for the item with that value.
// Where the items are mappings of one key each, as in a map of machines, that
// key is the only step. The last two forms survive reordering, so that an edit
// never hands one server the password of another.

func indexSteps(list *Node) []string {
	steps := make([]string, len(list.Items))
	for i := range steps {
		steps[i] = "[" + strconv.Itoa(i) + "]"
	}
	return steps
}

// stableSteps returns the path step for each item of list, preferring steps that survive
// reordering. The step is "" for an item that its only key identifies.
func stableSteps(list *Node) []string {
	steps := indexSteps(list)
	keys := map[string]int{}
	labels := map[string]int{}
	for _, item := range list.Items {
		labels[label(item)]++
		if len(item.Fields) == 1 {
			keys[item.Fields[0].Key]++
		}
	}
	for i, item := range list.Items {
		if len(item.Fields) == 1 && keys[item.Fields[0].Key] == 1 && !strings.HasPrefix(item.Fields[0].Key, "[") {
			steps[i] = ""
		} else if name := label(item); name != "" && labels[name] == 1 {
			steps[i] = name
		}
	}
	return steps
}

// label returns a step such as "[url=x]" that identifies item by one of its values, or
// "".
func label(item *Node) string {
	for _, key := range []string{"url", "driver"} {
		if value := item.Get(key); value.Is(Scalar) && (IsReference(value.Text) || !holdsSecret(key, value, false)) {
			return "[" + key + "=" + value.Text + "]"
		}
	}
	return ""
}

// Find returns the value at path, or nil if there is none or more than one.
func (n *Node) Find(path []string) *Node {
	for _, step := range path {
		if n.Is(List) {
			n = n.findItem(step)
		} else {
			n = n.Get(step)
		}
	}
	return n
}

func (n *Node) findItem(step string) *Node {
	if i, ok := n.index(step); ok {
		return n.Items[i]
	}
	var matches []*Node
	for _, item := range n.Items {
		if len(item.Fields) == 1 && item.Fields[0].Key == step {
			matches = append(matches, item.Fields[0].Value)
		} else if step != "" && label(item) == step {
			matches = append(matches, item)
		}
	}
	if len(matches) != 1 {
		return nil
	}
	return matches[0]
}

func (n *Node) index(step string) (int, bool) {
	digits, opened := strings.CutPrefix(step, "[")
	i, err := strconv.Atoi(strings.TrimSuffix(digits, "]"))
	return i, opened && err == nil && i >= 0 && i < len(n.Items)
}

// Insert returns a copy of n with value at path, which is made of keys and list
// positions. Missing keys are added. It reports false if it would overwrite a value.
func (n *Node) Insert(path []string, value *Node) (*Node, bool) {
	if len(path) == 0 {
		return value, n.IsNull()
	}
	if n.Is(List) {
		i, ok := n.index(path[0])
		if !ok {
			return nil, false
		}
		list := &Node{Kind: List, At: n.At, Items: slices.Clone(n.Items)}
		list.Items[i], ok = n.Items[i].Insert(path[1:], value)
		return list, ok
	}
	if !n.IsNull() && !n.Is(Mapping) || len(path) > MaxDepth {
		return nil, false
	}
	field, _ := n.Field(path[0])
	placed, ok := field.Value.Insert(path[1:], value)
	field.Key = path[0]
	field.Value = placed
	return Update(n, NewMapping(field)), ok
}

// Walk calls visit for each value in n that is neither mapping nor list.
// The path is valid only during the call.
func (n *Node) Walk(visit func(leaf *Node, path []string)) {
	rewrite(n, nil, indexSteps, func(leaf *Node, path []string) *Node {
		visit(leaf, path)
		return leaf
	})
}

// rewrite passes each leaf through change, copying only what leads to a change.
func rewrite(n *Node, path []string, steps func(*Node) []string, change func(*Node, []string) *Node) *Node {
	if n.Kind != Mapping && n.Kind != List {
		return change(n, path)
	}
	result := n
	own := func() *Node {
		if result == n {
			result = &Node{Kind: n.Kind, At: n.At, Fields: slices.Clone(n.Fields), Items: slices.Clone(n.Items)}
		}
		return result
	}
	for i, field := range n.Fields {
		if value := rewrite(field.Value, append(path, field.Key), steps, change); value != field.Value {
			own().Fields[i].Value = value
		}
	}
	for i, step := range steps(n) {
		itemPath := path
		if step != "" {
			itemPath = append(itemPath, step)
		}
		if item := rewrite(n.Items[i], itemPath, steps, change); item != n.Items[i] {
			own().Items[i] = item
		}
	}
	return result
}
