package display

import (
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// runeColumns is how many columns of a terminal a character takes.
func runeColumns(r rune) int {
	const asEmoji = '\ufe0f' // widens the character before it
	if r != asEmoji && unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func columnsOf(text string) int {
	columns := 0
	for _, r := range text {
		columns += runeColumns(r)
	}
	return columns
}

// clip shortens a line to at most the given columns.
func clip(line string, columns int) string {
	line = strings.TrimRight(line, " ")
	used := 0
	cut := 0
	for i, r := range line {
		if used < columns {
			cut = i
		}
		used += runeColumns(r)
		if used > columns {
			return line[:cut] + "…"
		}
	}
	return line
}

// pad makes text take exactly the given columns.
func pad(text string, columns int) string {
	text = clip(text, columns)
	return text + strings.Repeat(" ", max(columns-columnsOf(text), 0))
}

// wrap breaks text into lines between its words.
func wrap(text string, columns int) string {
	var out strings.Builder
	used := 0
	for word := range strings.FieldsSeq(text) {
		switch {
		case used == 0:
		case used+columnsOf(word) > columns:
			out.WriteByte('\n')
			used = 0
		default:
			out.WriteByte(' ')
		}
		out.WriteString(word)
		used += columnsOf(word) + 1
	}
	return out.String()
}

// listUpTo lists the first of names, and counts the others.
func listUpTo(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
