package cloudconfig

import (
	"errors"
	"fmt"
	"strings"

	"example.com/muster/internal/redact"
	"example.com/muster/internal/saltyaml"
)

// Problem is one thing wrong with the input. File is empty for what came from a
// command line or a request, and Line is 0 for a file as a whole.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

func (p Problem) String() string {
	if p.File == "" {
		return p.Message
	}
	return saltyaml.Position{File: p.File, Line: p.Line}.String() + ": " + p.Message
}

// Problems is the type of every error that this package returns.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// report collects problems and warnings. It drops duplicates, since a mistake in a
// profile is found again for every machine that uses the profile.
type report struct {
	problems, warnings Problems
	seen               map[Problem]bool
}

func (r *report) fail(at saltyaml.Position, format string, args ...any) {
	r.add(&r.problems, Problem{at.File, at.Line, fmt.Sprintf(format, args...)})
}

func (r *report) warn(at saltyaml.Position, format string, args ...any) {
	r.add(&r.warnings, Problem{at.File, at.Line, fmt.Sprintf(format, args...)})
}

func (r *report) add(list *Problems, problem Problem) {
	problem.Message = redact.Quoted(problem.Message)
	if r.seen == nil {
		r.seen = map[Problem]bool{}
	}
	if !r.seen[problem] {
		r.seen[problem] = true
		*list = append(*list, problem)
	}
}

// maxRepeats is how many places of one warning are shown.
const maxRepeats = 3

// summarizeWarnings formats warnings, showing each message at most maxRepeats times, so that a
// mistake in every entry of a large map does not hide the others.
func summarizeWarnings(warnings Problems) []string {
	total := map[string]int{}
	shown := map[string]int{}
	for _, warning := range warnings {
		total[warning.Message]++
	}
	var lines []string
	for _, warning := range warnings {
		shown[warning.Message]++
		count := shown[warning.Message]
		more := total[warning.Message] - maxRepeats
		switch {
		case count == maxRepeats && more > 0:
			lines = append(lines, fmt.Sprintf("%s (and %d more like it)", warning, more))
		case count <= maxRepeats:
			lines = append(lines, warning.String())
		}
	}
	return lines
}

// failWith records an error from reading a file, at the place that it names.
func (r *report) failWith(err error) {
	if placed, ok := errors.AsType[*saltyaml.Error](err); ok {
		r.fail(placed.At, "%s", placed.Message)
		return
	}
	r.fail(saltyaml.Position{}, "%v", err)
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return r.problems
}
