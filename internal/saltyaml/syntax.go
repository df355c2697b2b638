package saltyaml

import (
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxSearchedSize bounds the text that is parsed again to find the line of an error.
const maxSearchedSize = 512 << 10

var (
	libraryError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	jinja        = regexp.MustCompile(`(?s)\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}`)

	errSecondDocument = errors.New("a second document starts here, and Salt reads only one from a file")
)

// parseDocument returns the one document in text, or nil if there is none.
func parseDocument(text string) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, err
		case len(document.Content) == 0, isOmitted(document.Content[0]):
		case root != nil:
			return nil, errSecondDocument
		default:
			root = document.Content[0]
		}
	}
}

func isOmitted(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && n.Value == "" && n.Style == 0
}

// syntaxError rewrites the library's error so that it quotes none of the file. The
// library names the line where the enclosing block starts, so the faulty line is found
// by a binary search for the shortest prefix of the file that fails in the same way.
func syntaxError(file, text string, err error) *Error {
	parts := libraryError.FindStringSubmatch(err.Error())
	at := Position{File: file}
	cause := parts[2]
	at.Line, _ = strconv.Atoi(parts[1])

	var line string
	if len(text) <= maxSearchedSize {
		lines := strings.SplitAfter(text, "\n")
		index := sort.Search(len(lines)-1, func(i int) bool {
			_, again := parseDocument(strings.Join(lines[:i+1], ""))
			return again != nil && again.Error() == err.Error()
		})
		// A key followed by a no-break space is noticed only on the next line.
		if index > 0 && strings.Contains(lines[index-1], ":\u00a0") {
			index--
		}
		at.Line = index + 1
		line = lines[index]
	}

	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	switch {
	case errors.Is(err, errSecondDocument):
		return errorAt(at, "%s", cause)
	case strings.Contains(cause, "anchor"):
		cause = "a value starts with * or & but is no known anchor; put it in quotes if it is text"
	case strings.Contains(cause, "max depth"):
		return tooDeep(at)
	case strings.Contains(indent, "\t"):
		cause = "the line is indented with a tab; use spaces"
	case strings.Contains(line, "\u00a0"):
		cause = noBreakAdvice
	case strings.HasPrefix(line, "```"):
		cause = "the line is a Markdown code fence; remove it"
	case jinja.MatchString(line):
		cause = jinjaAdvice
	case strings.Contains(cause, "escape"), strings.Contains(cause, "hexdecimal"):
		cause = `a backslash in double quotes starts an escape; use single quotes`
	default:
		cause += "; check the indentation, and put values with special characters in quotes"
	}
	return errorAt(at, "invalid YAML: %s", cause)
}

const noBreakAdvice = "the line has a no-break space, as text copied from a web page does; use plain spaces"

const jinjaAdvice = "this looks like Jinja, which is not rendered in this file; put it in quotes if it is text"

func tooDeep(at Position) *Error {
	return errorAt(at, "values are nested deeper than the limit of %d levels", MaxDepth)
}
