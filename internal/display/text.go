// Package display shows runs to people. Start with NewProgress, which shows them as they go,
// and Results, which writes how they ended. Text from guests goes through Clean first.
package display

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Clean makes text safe for a terminal. Messages quote guests' logs, which must
// not be able to move the cursor or rewrite earlier lines.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n', r == '\t':
			return r
		case r == '\r':
			return -1
		case unicode.IsControl(r), unicode.Is(unicode.Bidi_Control, r):
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Indent cleans text and starts each of its lines with prefix.
func Indent(prefix, text string) string {
	return prefix + strings.ReplaceAll(Clean(text), "\n", "\n"+prefix)
}

// OneLine cleans text and joins its lines.
func OneLine(text string) string { return strings.Join(strings.Fields(Clean(text)), " ") }

// Elapsed rounds d to what a person wants to read.
func Elapsed(d time.Duration) string {
	if d < 10*time.Second {
		return max(d, 0).Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// Count returns n with the noun in the singular or plural, as in "2 profiles".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// FirstFew lists the first ten items on one line, and counts the others.
func FirstFew(items []string) string {
	const most = 10
	if len(items) > most {
		items = append(items[:most:most], fmt.Sprintf("and %d more", len(items)-most))
	}
	return OneLine(strings.Join(items, ", "))
}
