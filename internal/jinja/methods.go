package jinja

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// Python's attributes are all listed, so that one which is not supported is
// refused rather than taken for undefined.
const (
	dictAttributes = " clear copy fromkeys get items keys pop popitem setdefault update values "
	listAttributes = " append clear copy count extend index insert pop remove reverse sort start step stop mapping "
	textAttributes = " capitalize casefold center count encode endswith expandtabs find format format_map index isalnum " +
		"isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle isupper join ljust " +
		"lower lstrip maketrans partition removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip " +
		"split splitlines startswith strip swapcase title translate upper zfill "
	numberAttributes = " as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag " +
		"is_integer numerator real to_bytes "
)

func unsupportedMethod(name string) refusal {
	return refuseName("%s is not a method that Muster supports", name)
}

// global returns the built-in function of that name, or undefined.
func (r *renderer) global(name string) any {
	switch name {
	case "salt", "grains", "pillar", "opts", "saltenv", "sls":
		panic(refuse("%s is not available, as Muster renders a map without Salt; write the value in the map, "+
			"or in a file that it imports", name))
	case "cycler", "joiner", "lipsum":
		panic(refuse("the function %s is not supported", name))
	case "range":
		return function(r.newRange)
	case "dict":
		return function(func(args arguments) any { return r.update(r.newDict(), args) })
	case "namespace":
		return function(func(args arguments) any {
			namespace := &object{fields: map[string]any{}, writable: true}
			for key, value := range r.update(r.newDict(), args).values {
				namespace.fields[r.text(key)] = value
			}
			return namespace
		})
	}
	return undefined{name: name}
}

func (r *renderer) newRange(args arguments) any {
	bound := args.bind(1, "", "", "")
	if len(args.values) == 1 {
		bound[0], bound[1] = 0, bound[0]
	}
	start := integer(bound[0])
	stop := integer(bound[1])
	step := integer(argOr(bound[2], 1))
	if step == 0 {
		panic(refuse("a range's step cannot be zero"))
	}
	var items []any
	for i := start; step > 0 && i < stop || step < 0 && i > stop; i = intArithmetic("+", i, step) {
		items = append(items, i)
		if len(items) > maxRange {
			panic(refuse("a range is longer than the limit of %d numbers", maxRange))
		}
	}
	return r.newList(rangeList, items...)
}

func (r *renderer) update(d *dict, args arguments) *dict {
	if source := (arguments{values: args.values}).bind(0, "")[0]; source != (absent{}) {
		other := as[*dict](source, "a dict")
		for _, key := range r.items(other) {
			r.put(d, key, other.values[key])
		}
	}
	for i, name := range args.names {
		r.put(d, name, args.named[i])
	}
	return d
}

// method returns the method of value with that name, or nil if Python has no such
// attribute.
func (r *renderer) method(value any, name string) function {
	r.chargeText(name)
	if strings.HasPrefix(name, "__") {
		panic(unsupportedMethod(name))
	}
	among := func(names string) bool { return !strings.Contains(name, " ") && strings.Contains(names, " "+name+" ") }
	switch value := value.(type) {
	case string:
		if among(textAttributes) {
			return func(args arguments) any { return r.textMethod(r.text(value), name, args) }
		}
	case *list:
		if among(listAttributes) {
			return func(args arguments) any { return r.listMethod(value, name, args) }
		}
	case *dict:
		if among(dictAttributes) {
			return func(args arguments) any { return r.dictMethod(value, name, args) }
		}
	case bool, int, float64:
		if among(numberAttributes) {
			panic(unsupportedMethod(name))
		}
	}
	return nil
}

func (r *renderer) listMethod(l *list, name string, args arguments) any {
	var added []any
	switch {
	case name == "append" && l.kind == plainList:
		added = args.bind(1, "")
	case name == "extend" && l.kind == plainList:
		added = r.items(args.bind(1, "")[0])
	case name == "index" && l.indexable():
		wanted := args.bind(1, "")[0]
		if i := slices.IndexFunc(l.items, func(item any) bool { return r.equal(item, wanted) }); i >= 0 {
			return i
		}
		panic(refuse("the value given to index is not in the list"))
	default:
		panic(unsupportedMethod(name))
	}
	r.chargeMemory(len(added), itemSize)
	l.items = append(l.items, added...)
	l.changes++
	return nil
}

func (r *renderer) dictMethod(d *dict, name string, args arguments) any {
	var show func(key any) any
	switch name {
	case "get":
		bound := args.bind(1, "", "")
		if value, found := d.values[r.key(bound[0])]; found {
			return value
		}
		return argOr(bound[1], nil)
	case "update":
		r.update(d, args)
		return nil
	case "copy":
		args.bind(0)
		return r.update(r.newDict(), arguments{values: []any{d}})
	case "keys":
		show = func(key any) any { return key }
	case "values":
		show = func(key any) any { return d.values[r.key(key)] }
	case "items":
		show = func(key any) any { return r.newList(tuple, key, d.values[r.key(key)]) }
	default:
		panic(unsupportedMethod(name))
	}
	args.bind(0)
	shown := r.newList(dictView, mapSlice(d.keys, show)...)
	shown.owner = d
	shown.changes = d.changes
	return shown
}

func (r *renderer) textMethod(text, name string, args arguments) any {
	switch name {
	case "format":
		return r.braceFormat(text, args)
	case "upper", "lower", "capitalize":
		args.bind(0)
		return r.changeCase(text, name)
	case "strip", "lstrip", "rstrip":
		return r.strip(text, name, argOr(args.bind(0, "")[0], nil))
	case "startswith":
		return strings.HasPrefix(text, r.text(args.bind(1, "")[0]))
	case "endswith":
		return strings.HasSuffix(text, r.text(args.bind(1, "")[0]))
	case "replace":
		bound := args.bind(2, "", "", "")
		return r.replace(text, r.text(bound[0]), r.text(bound[1]), integer(argOr(bound[2], -1)))
	case "join":
		return r.join(text, mapSlice(r.items(args.bind(1, "")[0]), r.text)...)
	case "split":
		bound := args.bind(0, "sep", "maxsplit")
		return r.split(text, argOr(bound[0], nil), integer(argOr(bound[1], -1)))
	case "zfill":
		digits := text
		if strings.HasPrefix(text, "-") || strings.HasPrefix(text, "+") {
			digits = text[1:]
		}
		sign := text[:len(text)-len(digits)]
		width := max(integer(args.bind(1, "")[0]), 0)
		return r.join("", sign, r.repeat("0", width-r.length(text)), digits)
	}
	panic(unsupportedMethod(name))
}

func (r *renderer) changeCase(text, how string) string {
	r.chargeMemory(len(text), 3)
	r.chargeSteps(len(text) / 8)
	switch {
	case how == "upper":
		return cases.Upper(language.Und).String(text)
	case how == "lower", text == "":
		return cases.Lower(language.Und).String(text)
	case text[0] > unicode.MaxASCII:
		panic(refuse("only a word that starts with an ASCII character can be capitalized"))
	}
	return strings.ToUpper(text[:1]) + cases.Lower(language.Und).String(text)[1:]
}

// isSpace is Python's str.isspace, which includes four separators that unicode.IsSpace
// does not.
func isSpace(c rune) bool { return unicode.IsSpace(c) || c >= 0x1c && c <= 0x1f }

func (r *renderer) strip(text, how string, characters any) string {
	unwanted := isSpace
	if characters != nil {
		unwanted = func(c rune) bool { return strings.ContainsRune(r.text(characters), c) }
	}
	if how != "rstrip" {
		text = strings.TrimLeftFunc(text, unwanted)
	}
	if how != "lstrip" {
		text = strings.TrimRightFunc(text, unwanted)
	}
	return text
}

func (r *renderer) replace(text, old, replacement string, count int) string {
	r.chargeMemory(len(text), 1)
	r.chargeMemory(strings.Count(text, old), len(replacement))
	return strings.Replace(text, old, replacement, count)
}

func (r *renderer) split(text string, separator any, limit int) *list {
	r.chargeMemory(len(text), itemSize/2)
	var parts []string
	switch {
	case separator == nil && limit < 0:
		parts = strings.FieldsFunc(text, isSpace)
	case separator == nil, separator == "":
		panic(badArguments())
	case limit < 0:
		parts = strings.Split(text, r.text(separator))
	default:
		parts = strings.SplitN(text, r.text(separator), min(limit, len(text))+1)
	}
	return r.newList(plainList, mapSlice(parts, func(part string) any { return part })...)
}
