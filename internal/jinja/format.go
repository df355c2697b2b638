package jinja

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	percentField = regexp.MustCompile(`(?s)%(?:\(([^()]*)\))?([-0+ ]*)(\d{0,9})(\.\d{0,2})?(.?)`)
	braceField   = regexp.MustCompile(`\{\{|\}\}|\{(\w*)(?::([^{}]*))?\}|[{}]`)
	braceLayout  = regexp.MustCompile(`^(?:(.)?([<>^]))?([+ ])?(0)?(\d{0,9})(\.\d{1,2})?([sdxXobf])?$`)
)

func badFormat() refusal {
	return refuse("a format here is invalid or not supported, or does not match the number of its values")
}

// formatSpec is how one value is written in a format.
type formatSpec struct {
	// align is <, > or ^, or = for fill between the sign and the digits.
	verb, fill, align, plus string
	// precision includes its dot, and is "" if there is none.
	width, precision string
}

func (r *renderer) formatValue(value any, l formatSpec) string {
	var sign, text string
	precision, _ := strconv.Atoi(strings.TrimPrefix(cmp.Or(l.precision, "6"), "."))
	switch l.verb {
	case "s":
		text = r.str(value)
		if l.precision != "" {
			text = r.text(r.slice(text, nil, precision, nil))
		}
	case "f":
		text = strconv.FormatFloat(number(value), 'f', precision, 64)
	case "d", "x", "X", "o", "b":
		if l.precision != "" {
			panic(badFormat())
		}
		base := map[string]int{"d": 10, "x": 16, "X": 16, "o": 8, "b": 2}[l.verb]
		text = strconv.FormatInt(int64(integer(value)), base)
		if l.verb == "X" {
			text = strings.ToUpper(text)
		}
	default:
		panic(badFormat())
	}
	if l.verb != "s" {
		sign = l.plus
		if text[0] == '-' {
			sign = "-"
			text = text[1:]
		}
	}
	width, _ := strconv.Atoi(l.width)
	gap := max(width-len(sign)-utf8.RuneCountInString(text), 0)
	before := map[string]int{">": gap, "^": gap / 2}[l.align]
	if l.align == "=" {
		return r.join("", sign, r.repeat(l.fill, gap), text)
	}
	return r.join("", r.repeat(l.fill, before), sign, text, r.repeat(l.fill, gap-before))
}

// substitute replaces each match of field with what change makes of its groups.
func (r *renderer) substitute(text string, field *regexp.Regexp, change func(groups []string) string) string {
	r.chargeSteps(len(text))
	return field.ReplaceAllStringFunc(text, func(match string) string {
		r.chargeSteps(4)
		return change(field.FindStringSubmatch(match))
	})
}

// percentFormat is Python's text % values.
func (r *renderer) percentFormat(text string, operand any) string {
	values := []any{operand}
	if l, ok := operand.(*list); ok && l.kind == tuple {
		values = l.items
	}
	byName := false
	text = r.substitute(text, percentField, func(groups []string) string {
		var value any
		switch {
		case groups[0] == "%%":
			return "%"
		case strings.HasPrefix(groups[0], "%("):
			field, found := as[*dict](operand, "the values of a format with names").values[groups[1]]
			if !found {
				panic(badFormat())
			}
			value = field
			values = nil
			byName = true
		case len(values) == 0, byName:
			panic(badFormat())
		default:
			value = values[0]
			values = values[1:]
		}
		return r.percentValue(value, groups[2], formatSpec{verb: groups[5], fill: " ", align: ">", width: groups[3], precision: groups[4]})
	})
	if len(values) > 0 {
		panic(badFormat())
	}
	return text
}

func (r *renderer) percentValue(value any, flags string, l formatSpec) string {
	switch l.verb {
	case "b":
		panic(badFormat())
	case "r":
		value = r.repr(value)
		l.verb = "s"
	case "d", "i":
		if fraction, ok := value.(float64); ok {
			value = truncate(fraction)
		}
		l.verb = "d"
	}
	for _, plus := range []string{" ", "+"} {
		if strings.Contains(flags, plus) {
			l.plus = plus
		}
	}
	if strings.Contains(flags, "-") {
		l.align = "<"
	} else if strings.Contains(flags, "0") && l.verb != "s" {
		l.fill = "0"
		l.align = "="
	}
	return r.formatValue(value, l)
}

func truncate(value float64) int {
	if math.Abs(value) >= 1<<63 {
		panic(tooLarge())
	}
	return int(value)
}

// braceFormat is Python's text.format(...).
func (r *renderer) braceFormat(text string, args arguments) string {
	next := 0
	numbered := false
	return r.substitute(text, braceField, func(groups []string) string {
		if groups[0] == "{{" || groups[0] == "}}" {
			return groups[0][:1]
		}
		r.chargeSteps(len(args.names))
		if i := slices.Index(args.names, groups[1]); i >= 0 {
			return r.braceValue(args.named[i], groups[2])
		}
		index, err := strconv.ParseUint(groups[1], 10, 31)
		numbered = numbered || err == nil
		if groups[1] == "" {
			index = uint64(next)
			err = nil
			next++
		}
		if len(groups[0]) == 1 || err != nil || int(index) >= len(args.values) || numbered && next > 0 {
			panic(badFormat())
		}
		return r.braceValue(args.values[index], groups[2])
	})
}

func (r *renderer) braceValue(value any, specification string) string {
	parts := braceLayout.FindStringSubmatch(specification)
	if specification == "" {
		return r.formatValue(value, formatSpec{verb: "s"})
	} else if parts == nil {
		panic(badFormat())
	}
	zero := parts[4]
	l := formatSpec{
		fill:      cmp.Or(parts[1], zero, " "),
		align:     parts[2],
		plus:      parts[3],
		width:     parts[5],
		precision: parts[6],
		verb:      parts[7],
	}
	_, isText := value.(string)
	switch {
	case isText && l.plus == "":
		l.verb = cmp.Or(l.verb, "s")
		l.align = cmp.Or(l.align, "<")
	case l.verb == "s", isText:
		panic(badFormat())
	case zero != "":
		l.verb = cmp.Or(l.verb, "d")
		l.align = cmp.Or(l.align, "=")
	default:
		l.verb = cmp.Or(l.verb, "d")
		l.align = cmp.Or(l.align, ">")
	}
	return r.formatValue(value, l)
}
