package jinja

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// str is Python's str.
func (r *renderer) str(value any) string {
	switch value := value.(type) {
	case string:
		return r.text(value)
	case markup:
		return r.text(string(value))
	case undefined:
		if value.blank {
			return ""
		}
	}
	return r.repr(value)
}

// repr is Python's repr.
func (r *renderer) repr(value any) string {
	r.enter()
	defer r.leave()
	switch value := value.(type) {
	case nil:
		return "None"
	case bool:
		if value {
			return "True"
		}
		return "False"
	case int:
		return strconv.Itoa(value)
	case float64:
		return floatText(value)
	case string:
		return r.quote(value)
	case *dict:
		return r.enclose("{", "}", mapSlice(value.keys, func(key any) string { return r.repr(key) + ": " + r.repr(value.values[key]) }))
	case *list:
		switch {
		case value.kind == plainList:
			return r.enclose("[", "]", mapSlice(value.items, r.repr))
		case value.kind == tuple && len(value.items) == 1:
			return r.enclose("(", ",)", mapSlice(value.items, r.repr))
		case value.kind == tuple:
			return r.enclose("(", ")", mapSlice(value.items, r.repr))
		}
	}
	panic(typeError(value, "text"))
}

func (r *renderer) enclose(open, end string, parts []string) string {
	return open + r.join(", ", parts...) + end
}

func floatText(value float64) string {
	if size := math.Abs(value); size != 0 && (size < 1e-4 || size >= 1e16) {
		return strconv.FormatFloat(value, 'e', -1, 64)
	}
	text := strconv.FormatFloat(value, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// escaped returns text between quotes, with each character passed through escape.
func (r *renderer) escaped(text, quote string, escape func(rune) string) string {
	var b strings.Builder
	for _, character := range text {
		written := escape(character)
		r.chargeSteps(1)
		r.chargeMemory(len(written), 1)
		b.WriteString(written)
	}
	return quote + b.String() + quote
}

func (r *renderer) quote(text string) string {
	quote := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		quote = '"'
	}
	return r.escaped(text, string(quote), func(c rune) string {
		switch i := strings.IndexRune("\n\r\t\\", c); {
		case i >= 0:
			return `\` + `nrt\`[i:i+1]
		case c == quote:
			return `\` + string(c)
		case unicode.IsPrint(c):
			return string(c)
		case c <= 0xff:
			return fmt.Sprintf(`\x%02x`, c)
		case c <= 0xffff:
			return fmt.Sprintf(`\u%04x`, c)
		}
		return fmt.Sprintf(`\U%08x`, c)
	})
}

// json is Jinja2's tojson, which sorts keys and is safe in HTML.
func (r *renderer) json(value any) string {
	r.enter()
	defer r.leave()
	switch value := value.(type) {
	case nil:
		return "null"
	case bool:
		return strconv.FormatBool(value)
	case int, float64:
		return r.repr(value)
	case string:
		return r.escaped(value, `"`, jsonCharacter)
	case *dict:
		return r.enclose("{", "}", mapSlice(slices.SortedFunc(slices.Values(value.keys), r.compare), func(key any) string {
			return r.json(r.text(key)) + ": " + r.json(value.values[key])
		}))
	case *list:
		if value.kind == plainList || value.kind == tuple {
			return r.enclose("[", "]", mapSlice(value.items, r.json))
		}
	}
	panic(typeError(value, "JSON"))
}

func jsonCharacter(c rune) string {
	if i := strings.IndexRune("\n\r\t\b\f\\\"", c); i >= 0 {
		return `\` + `nrtbf\"`[i:i+1]
	}
	if c >= ' ' && c <= '~' && !strings.ContainsRune("<>&'", c) {
		return string(c)
	}
	return strings.Join(mapSlice(utf16.Encode([]rune{c}), func(unit uint16) string { return fmt.Sprintf(`\u%04x`, unit) }), "")
}
