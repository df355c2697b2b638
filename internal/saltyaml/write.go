package saltyaml

import (
	"regexp"
	"strconv"
	"strings"
)

// safeText matches strings that need no quotes in any version of YAML:
// words, paths and IPv4 addresses.
var safeText = regexp.MustCompile(`^(?:[A-Za-z_/][A-Za-z0-9_./-]*|[0-9]+(?:\.[0-9]+){3})$`)

// YAML writes the mapping n so that Salt reads each value as it would have in
// the original. A Secret is written as null, which keeps its place. The result
// is ASCII, so it means the same under any Windows code page.
func (n *Node) YAML() string {
	var out strings.Builder
	writeBlock(&out, n, "", "")
	return out.String()
}

// writeBlock starts its first line with first, and the others with indent.
func writeBlock(out *strings.Builder, n *Node, first, indent string) {
	for _, field := range n.Fields {
		out.WriteString(first + scalarYAML(field.Key, field.TypedKey) + ":")
		if isBlock(field.Value) {
			out.WriteString("\n")
			writeBlock(out, field.Value, indent+"  ", indent+"  ")
		} else {
			out.WriteString(" " + inline(field.Value) + "\n")
		}
		first = indent
	}
	for _, item := range n.Items {
		if isBlock(item) {
			writeBlock(out, item, first+"- ", indent+"  ")
		} else {
			out.WriteString(first + "- " + inline(item) + "\n")
		}
		first = indent
	}
}

func isBlock(n *Node) bool { return len(n.Fields)+len(n.Items) > 0 }

func inline(n *Node) string {
	switch n.Kind {
	case Scalar:
		return scalarYAML(n.Text, n.Typed)
	case Mapping:
		return "{}"
	case List:
		return "[]"
	}
	return "null"
}

// scalarYAML returns a scalar as YAML, in quotes if it would otherwise be read as another
// type.
func scalarYAML(text string, typed bool) string {
	if typed || safeText.MatchString(text) && !isTypedText(text) && !isNullText(text) {
		return text
	}
	return strconv.QuoteToASCII(text) // each of Go's escapes is also one of YAML's
}
