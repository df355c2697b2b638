package minionconf

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"example.com/muster/machine"
)

// Limits on one YAML file, counted after its aliases are expanded.
const (
	maxSettingsBytes = 1 << 20
	maxSettingsNodes = 100_000
	maxSettingsDepth = 64
)

var yamlErrorLine = regexp.MustCompile(`line \d+`)

// settings is a YAML mapping whose values keep the spelling they were given, as
// Salt reads YAML 1.1 and would take a rewritten 0755 or "no" for something else.
type settings struct{ node *yaml.Node }

func newSettings() settings { return settings{&yaml.Node{Kind: yaml.MappingNode}} }

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: yaml.DoubleQuotedStyle}
}

func truth() *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: "True"} }

// parseSettings never quotes content in its errors, as it may hold secrets.
func parseSettings(name, content string) (settings, error) {
	refuse := func(why string) (settings, error) {
		return settings{}, machine.Fail(machine.BadInput, "cannot use %s: %s", name, why).WithRemedy("Correct %s, then run the command again.", name)
	}
	if len(content) > maxSettingsBytes {
		return refuse(fmt.Sprintf("more than %d bytes", maxSettingsBytes))
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(content), &document); err != nil {
		if line := yamlErrorLine.FindString(err.Error()); line != "" {
			return refuse("not valid YAML at " + line)
		}
		return refuse("not valid YAML")
	}
	if len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null" {
		return newSettings(), nil
	}
	budget := maxSettingsNodes
	node, ok := expand(document.Content[0], 0, &budget)
	if !ok {
		return refuse(fmt.Sprintf("more than %d values or %d levels", maxSettingsNodes, maxSettingsDepth))
	}
	if node.Kind != yaml.MappingNode {
		return refuse("not a YAML mapping")
	}
	return settings{node}, nil
}

// expand copies node without aliases, so that any part of it can stand alone.
func expand(node *yaml.Node, depth int, budget *int) (*yaml.Node, bool) {
	*budget--
	if *budget < 0 || depth > maxSettingsDepth {
		return nil, false
	}
	if node.Kind == yaml.AliasNode {
		return expand(node.Alias, depth, budget)
	}
	expanded := *node
	expanded.Anchor = ""
	expanded.Content = nil
	for _, child := range node.Content {
		child, ok := expand(child, depth+1, budget)
		if !ok {
			return nil, false
		}
		expanded.Content = append(expanded.Content, child)
	}
	return &expanded, true
}

func (s settings) empty() bool { return len(s.node.Content) == 0 }

func (s settings) index(key string) int {
	for i := len(s.node.Content) - 2; i >= 0; i -= 2 {
		if s.node.Content[i].Value == key {
			return i + 1
		}
	}
	return -1
}

func (s settings) get(key string) *yaml.Node {
	if i := s.index(key); i >= 0 {
		return s.node.Content[i]
	}
	return nil
}

func (s settings) set(key string, value *yaml.Node) {
	s.put(&yaml.Node{Kind: yaml.ScalarNode, Value: key}, value)
}

func (s settings) put(key, value *yaml.Node) {
	if i := s.index(key.Value); i >= 0 {
		s.node.Content[i] = value
		return
	}
	s.node.Content = append(s.node.Content, key, value)
}

// replace sets each top-level key of other.
func (s settings) replace(other settings) {
	for pair := range slices.Chunk(other.node.Content, 2) {
		s.put(pair[0], pair[1])
	}
}

// changedBy returns the top-level keys that laying over on s would change, with
// their new values. Mappings merge; anything else is replaced.
func (s settings) changedBy(over settings) settings {
	changes := newSettings()
	for pair := range slices.Chunk(over.node.Content, 2) {
		key := pair[0]
		value := pair[1]
		old := s.get(pair[0].Value)
		if old != nil && old.Kind == yaml.MappingNode && value.Kind == yaml.MappingNode {
			inner := settings{old}.changedBy(settings{value})
			if inner.empty() {
				continue
			}
			merged := newSettings()
			merged.replace(settings{old})
			merged.replace(inner)
			value = merged.node
		} else if old != nil && sameSetting(key.Value, old, value) {
			continue
		}
		changes.put(key, value)
	}
	return changes
}

func sameSetting(key string, a, b *yaml.Node) bool {
	if key == "master" || key == "id" { // one master may be written as a list, and an id as a number
		return slices.Equal(settings{a}.values(), settings{b}.values())
	}
	var first, second any
	return a.Decode(&first) == nil && b.Decode(&second) == nil && reflect.DeepEqual(first, second)
}

// values lists every scalar that is not a key.
func (s settings) values() []string {
	if s.node.Kind == yaml.ScalarNode {
		return []string{s.node.Value}
	}
	var all []string
	for i, child := range s.node.Content {
		if s.node.Kind != yaml.MappingNode || i%2 == 1 {
			all = append(all, settings{child}.values()...)
		}
	}
	return all
}

// String is the file's content, which is empty if there are no settings.
func (s settings) String() string {
	if s.empty() {
		return ""
	}
	content, _ := yaml.Marshal(s.node) // parsed nodes without aliases always encode
	return string(content)
}
