package jinja

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"example.com/muster/internal/filecache"
	"example.com/muster/internal/saltyaml"
)

var otherLine = regexp.MustCompile(`on line (\d+)$`)

// ReadMap renders and parses the map at path, which may read files beside it and
// under configDir, and records them in files. Positions are those of the source,
// and every error is a *saltyaml.Error.
func ReadMap(configDir, path string, files *filecache.Sources) (*saltyaml.Node, error) {
	files.File(path)
	text, err := saltyaml.ReadText(path)
	if err != nil {
		return nil, err
	}
	if tagStart(text) < 0 || strings.HasPrefix(text, "#!yaml\n") {
		return saltyaml.Parse(path, text)
	}
	out, err := render(configDir, path, text, files)
	if err != nil {
		return nil, err
	}
	root, err := saltyaml.Parse(path, out.String())
	if fault, ok := errors.AsType[*saltyaml.Error](err); ok {
		message := otherLine.ReplaceAllStringFunc(fault.Message, func(phrase string) string {
			line, _ := strconv.Atoi(strings.TrimPrefix(phrase, "on line "))
			return "on line " + strconv.Itoa(out.sourcePosition(saltyaml.Position{Line: line}).Line)
		})
		return nil, &saltyaml.Error{At: out.sourcePosition(fault.At), Message: "once the Jinja is rendered, " + message}
	}
	if err != nil {
		return nil, err
	}
	out.restorePositions(root, map[*saltyaml.Node]bool{})
	return root, nil
}

// output is rendered text, with the source position of each of its lines.
type output struct {
	strings.Builder
	lines []saltyaml.Position
	// hasContent is set once the last line has more than indentation, which fixes its position.
	hasContent bool
}

// add appends text. If isSource is set, text is literal source that starts at at;
// otherwise it is a value that was computed there.
func (o *output) add(text string, at saltyaml.Position, isSource bool) {
	o.WriteString(text)
	for line := range strings.Lines(text) {
		if len(o.lines) == 0 {
			o.lines = append(o.lines, at)
		}
		if !o.hasContent {
			o.lines[len(o.lines)-1] = at
			o.hasContent = strings.TrimSpace(line) != ""
		}
		if strings.HasSuffix(line, "\n") {
			o.lines = append(o.lines, at)
			o.hasContent = false
			if isSource {
				at.Line++
			}
		}
	}
}

// sourcePosition returns the source position of a line of the output.
func (o *output) sourcePosition(rendered saltyaml.Position) saltyaml.Position {
	if rendered.Line < 1 || len(o.lines) == 0 {
		return rendered
	}
	return o.lines[min(rendered.Line, len(o.lines))-1]
}

// restorePositions changes the positions in n from output lines to source lines. done keeps a
// node that aliases share from being changed twice.
func (o *output) restorePositions(n *saltyaml.Node, done map[*saltyaml.Node]bool) {
	if done[n] {
		return
	}
	done[n] = true
	n.At = o.sourcePosition(n.At)
	for i := range n.Fields {
		n.Fields[i].At = o.sourcePosition(n.Fields[i].At)
		o.restorePositions(n.Fields[i].Value, done)
	}
	for _, item := range n.Items {
		o.restorePositions(item, done)
	}
}
