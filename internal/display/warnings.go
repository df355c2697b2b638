package display

import (
	"fmt"
	"slices"
)

// warnings folds a warning that many machines have into one line.
type warnings struct {
	byNormalized map[string]*warning
	order        []*warning
}

// warning is the text that was written, and the machines that it applies to.
type warning struct {
	text  string
	names []string
}

// unwritten returns the update's warnings that are to be written now. With fold,
// those that were written for another machine are only counted.
func (w *warnings) unwritten(r *run, u Update, fold bool) []string {
	var unwritten []string
	for _, text := range u.Warnings {
		if slices.Contains(r.written.warnings, text) {
			continue
		}
		r.written.warnings = append(r.written.warnings, text)
		if !fold || !w.shared(r.name, text, normalize(text, u.Name, u.Address)) {
			unwritten = append(unwritten, text)
		}
	}
	return unwritten
}

// shared notes a machine's warning, and reports whether another had it first.
func (w *warnings) shared(name, text, normalize string) bool {
	if known := w.byNormalized[normalize]; known != nil {
		if known.names[len(known.names)-1] != name {
			known.names = append(known.names, name)
		}
		return known.names[0] != name
	}
	if w.byNormalized == nil {
		w.byNormalized = map[string]*warning{}
	}
	w.byNormalized[normalize] = &warning{text: text, names: []string{name}}
	w.order = append(w.order, w.byNormalized[normalize])
	return false
}

// repeats has a line for each warning that was written once for several machines.
func (w *warnings) repeats() []string {
	const quoted, named = 40, 5
	var lines []string
	for _, shared := range w.order {
		if len(shared.names) > 1 {
			lines = append(lines, fmt.Sprintf("%d machines had the warning \"%s\": %s", len(shared.names), clip(OneLine(shared.text), quoted), listUpTo(shared.names, named)))
		}
	}
	return lines
}
