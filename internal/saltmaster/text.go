package saltmaster

import (
	"strings"
	"unicode"
)

// maxQuote is how many characters of Salt's own words go into a message.
const maxQuote = 300

// Quote turns text from Salt into one short line that is safe for a terminal.
func Quote(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) })
	line := []rune(strings.Join(words, " "))
	if len(line) > maxQuote {
		return string(line[:maxQuote]) + "..."
	}
	return string(line)
}

// Cause returns the most informative line of a message: the last of a Python traceback,
// and otherwise the first.
func Cause(text string) string {
	text = strings.TrimSpace(text)
	if text == "" {
		return "it gave no reason"
	}
	lines := strings.Split(text, "\n")
	if strings.Contains(text, "Traceback (most recent call last)") {
		return Quote(lines[len(lines)-1])
	}
	return Quote(lines[0])
}
