package redact

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/muster/internal/saltyaml"
	"example.com/muster/machine"
)

const (
	blank = "********"
	// shortestValue keeps a value such as 1 from blanking every number in a log.
	shortestValue = 4
	// shortestWord keeps a command's short words, which its messages use too, from being
	// blanked.
	shortestWord = 6
	// distinctive is the length from which a match inside a longer word is no accident.
	distinctive = 8
	// cutMark ends a line that was cut, perhaps in the middle of a value.
	cutMark = "..."
)

// Redactor knows the texts to blank. A nil one blanks nothing.
type Redactor struct {
	// texts are longest first, or one that contains another would be left in part.
	texts []string
}

// For returns a Redactor for each value and each command of private, and for each
// longer word in one.
func For(private machine.Private) *Redactor {
	texts := map[string]bool{}
	for key, document := range private.Documents() {
		root, err := saltyaml.Parse("", document.YAML)
		if err != nil {
			continue // it cannot be given to a guest either
		}
		// Muster wrote these itself, or has them in its own messages.
		switch key {
		case machine.MinionKey:
			root = root.Without(machine.OwnMinionKeys()...)
		case machine.GrainsKey:
			root = root.Without("salt-cloud")
		}
		root.Without().Walk(func(leaf *saltyaml.Node, _ []string) {
			if _, isSwitch := saltyaml.ParseBool(leaf.Text); !isSwitch && !leaf.IsNull() {
				add(texts, leaf.Text)
			}
		})
	}
	for _, commands := range private.Commands() {
		for _, command := range commands {
			add(texts, command)
		}
	}
	return &Redactor{texts: slices.SortedFunc(maps.Keys(texts), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b))
	})}
}

func add(texts map[string]bool, text string) {
	for line := range strings.Lines(text) {
		// A quoted log has its runs of spaces closed up.
		for _, form := range []string{strings.TrimSpace(line), strings.Join(strings.Fields(line), " ")} {
			if len(form) >= shortestValue {
				texts[form] = true
			}
		}
	}
	for _, separators := range []string{`"'`, "\"'`;&|<>()=:@,"} {
		words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(separators, r) })
		for _, word := range words {
			if len(word) >= shortestWord {
				texts[word] = true
			}
		}
	}
}

// Apply returns output with the private settings blanked.
func (r *Redactor) Apply(output string) string {
	if r == nil {
		return output
	}
	for _, text := range r.texts {
		if len(text) >= distinctive {
			output = strings.ReplaceAll(output, text, blank)
		} else {
			output = blankWord(output, text)
		}
	}
	lines := strings.Split(output, "\n")
	for i, line := range lines {
		lines[i] = r.blankCutEnd(line)
	}
	return strings.Join(lines, "\n")
}

// blankWord blanks text where it is no part of a longer word.
func blankWord(output, text string) string {
	var out strings.Builder
	var last rune
	for {
		before, after, found := strings.Cut(output, text)
		out.WriteString(before)
		if !found {
			return out.String()
		}
		if before != "" {
			last, _ = utf8.DecodeLastRuneInString(before)
		}
		next, _ := utf8.DecodeRuneInString(after)
		if isWordPart(last) || isWordPart(next) {
			out.WriteString(text)
		} else {
			out.WriteString(blank)
		}
		last, _ = utf8.DecodeLastRuneInString(text)
		output = after
	}
}

func isWordPart(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// blankCutEnd blanks the first part of a text at the end of a line that was cut.
func (r *Redactor) blankCutEnd(line string) string {
	kept, cut := strings.CutSuffix(line, cutMark)
	if !cut {
		return line
	}
	for _, text := range r.texts {
		for length := min(len(text), len(kept)); length >= shortestValue; length-- {
			if start, found := strings.CutSuffix(kept, text[:length]); found {
				return start + blank + cutMark
			}
		}
	}
	return line
}
