package saltyaml

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The YAML library builds the whole tree of a document before it returns, and that
// tree is some twenty times the size of the text. So a large file is cut into parts
// between the entries under a top-level key, such as the machines of a profile. The
// library reads each part as a document of its own, and the results are joined.
//
// Cutting only saves memory. If a part has an error or does not fit the one before
// it, the file is parsed again as a whole, and that result counts.

// partSize is the least size of a part, in bytes.
const partSize = 256 << 10

// blockKeyLine matches a top-level key whose value starts on a later line.
var blockKeyLine = regexp.MustCompile(`^\w[\w.-]*: *(?: #.*)?\n$`)

// cut is the start of any part but the first.
type cut struct {
	// offset and line say where the part starts in the file.
	offset, line int
	// key is the line of the top-level key whose entries the part continues, and
	// keyLine is its number.
	key     string
	keyLine int
}

// addedLines is how many lines go before each part: a document marker and the key.
const addedLines = 2

// findCuts returns where text can be cut into parts of at least size bytes. It goes
// by indentation alone. A cut inside quotes or brackets leaves them unclosed, which
// the library then reports as an error.
func findCuts(text string, size int) []cut {
	// The library counts these characters as line breaks, and a % directive would
	// apply to the first part only.
	hasDirective := strings.HasPrefix(text, "%") || strings.Contains(text, "\n%")
	if len(text) <= size || hasDirective || strings.ContainsAny(text, "\r\u0085\u2028\u2029") {
		return nil
	}
	var (
		cuts      []cut
		here      cut
		first     entryStart // of the first line under here.key
		partStart int
	)
	for line := range strings.Lines(text) {
		here.line++
		content := strings.TrimSpace(line)
		start := entryStartOf(line)
		switch {
		case content == "" || content[0] == '#':
		case start.indent == 0 && start.kind != List:
			here.key = ""
			if blockKeyLine.MatchString(line) {
				here.key = line
				here.keyLine = here.line
				first = entryStart{}
			}
		case first == entryStart{}:
			first = start
		case here.key != "" && start == first && start.kind != Null && here.offset-partStart >= size:
			cuts = append(cuts, here)
			partStart = here.offset
		}
		here.offset += len(line)
	}
	return cuts
}

// entryStart describes how a line begins.
type entryStart struct {
	indent int
	// kind is List for a dash, Mapping for what may be a key, and Null for anything
	// else, such as an anchor or a tag.
	kind Kind
}

func entryStartOf(line string) entryStart {
	content := strings.TrimLeft(line, " ")
	start := entryStart{indent: len(line) - len(content)}
	switch {
	case strings.HasPrefix(content, "- "):
		start.kind = List
	case content != "" && !strings.ContainsAny(content[:1], "-?:,[]{}#&*!|>%@`\t"):
		start.kind = Mapping
	}
	return start
}

// parseInParts returns what parsing text as a whole would, or nil if it cannot be
// sure of that.
func parseInParts(file, text string, size int) *Node {
	cuts := findCuts(text, size)
	if len(cuts) == 0 {
		return nil
	}
	// One decoder and one builder read all the parts, so that aliases and limits
	// reach across them.
	decoder := yaml.NewDecoder(asDocuments(text, cuts))
	b := newBuilder(file)
	root := b.nextPart(decoder)
	if root == nil {
		return nil
	}
	for _, c := range cuts {
		b.addedLines += addedLines
		part := b.nextPart(decoder)
		if part == nil || !appendPart(root, part, c) {
			return nil
		}
	}
	if err := decoder.Decode(&yaml.Node{}); !errors.Is(err, io.EOF) || hasRepeatedKey(root) {
		return nil
	}
	for _, field := range root.Fields {
		if hasRepeatedKey(field.Value) {
			return nil
		}
	}
	return root
}

// asDocuments returns text with a document marker and the top-level key at each cut.
func asDocuments(text string, cuts []cut) io.Reader {
	var pieces []io.Reader
	start := 0
	for _, c := range cuts {
		pieces = append(pieces, strings.NewReader(text[start:c.offset]), strings.NewReader("---\n"+c.key))
		start = c.offset
	}
	return io.MultiReader(append(pieces, strings.NewReader(text[start:]))...)
}

// nextPart returns the next document, or nil unless it is a mapping that can be
// joined to others. What << adds to a mapping depends on all of its keys.
func (b *builder) nextPart(decoder *yaml.Decoder) *Node {
	var document yaml.Node
	if err := decoder.Decode(&document); err != nil || len(document.Content) == 0 {
		return nil
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode || len(root.Content) == 0 || hasMergeKey(root) {
		return nil
	}
	for _, child := range root.Content {
		if hasMergeKey(child) {
			return nil
		}
	}
	part, err := b.build(root, 0)
	if err != nil {
		return nil
	}
	return part
}

// appendPart adds the part that starts at c to root, and reports whether it fits there.
func appendPart(root, part *Node, c cut) bool {
	last := root.Fields[len(root.Fields)-1]
	continued := part.Fields[0]
	isCollection := last.Value.Is(List) || last.Value.Is(Mapping)
	atCut := last.At.Line == c.keyLine && continued.At.Line == c.line-1
	if !isCollection || !atCut || continued.Value.Kind != last.Value.Kind {
		return false
	}
	last.Value.Items = append(last.Value.Items, continued.Value.Items...)
	last.Value.Fields = append(last.Value.Fields, continued.Value.Fields...)
	root.Fields = append(root.Fields, part.Fields[1:]...)
	return true
}

func hasMergeKey(n *yaml.Node) bool {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if n.Content[i].Value == "<<" {
			return true
		}
	}
	return false
}

func hasRepeatedKey(n *Node) bool {
	seen := make(map[string]bool, len(n.Fields))
	for _, field := range n.Fields {
		if seen[field.Key] {
			return true
		}
		seen[field.Key] = true
	}
	return false
}
