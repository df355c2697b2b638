package jinja

import (
	"slices"
	"strconv"
	"strings"
)

func (r *renderer) listFilter(name string, value any, args arguments) any {
	switch name {
	case "list":
		args.bind(0)
		return r.newList(plainList, r.items(value)...)
	case "first", "last", "reverse":
		args.bind(0)
		return r.fromEnd(name, value)
	case "join":
		bound := args.bind(0, "d", "attribute")
		return r.join(r.str(argOr(bound[0], "")), mapSlice(r.pluck(r.items(value), bound[1]), r.str)...)
	case "sum":
		bound := args.bind(0, "attribute", "start")
		total := integer(argOr(bound[1], 0))
		for _, item := range r.pluck(r.items(value), bound[0]) {
			total = intArithmetic("+", total, integer(item))
		}
		return total
	case "sort":
		bound := args.bind(0, "reverse", "case_sensitive", "attribute")
		return r.newList(plainList, r.sorted(r.items(value), bound[0], bound[1], bound[2])...)
	case "min", "max":
		bound := args.bind(0, "case_sensitive", "attribute")
		return r.item(r.newList(plainList, r.sorted(r.items(value), name == "max", bound[0], bound[1])...), 0)
	case "items":
		return r.newList(generator, r.items(r.dictMethod(as[*dict](value, "a dict"), name, args))...)
	case "dictsort":
		bound := args.bind(0, "case_sensitive", "by", "reverse")
		by := slices.Index([]string{"key", "value"}, r.text(argOr(bound[1], "key")))
		if by < 0 {
			panic(badArguments())
		}
		pairs := r.items(r.dictMethod(as[*dict](value, "a dict"), "items", arguments{}))
		return r.newList(plainList, r.sorted(pairs, bound[2], bound[0], by)...)
	case "unique":
		args.bind(0)
		return r.unique(r.items(value))
	case "map":
		return r.newList(generator, r.mapItems(r.items(value), args)...)
	case "select", "reject", "selectattr", "rejectattr":
		return r.newList(generator, r.selectItems(name, r.items(value), args)...)
	}
	panic(refuseName("%s is not a filter that Muster supports", name))
}

// fromEnd implements the filters first, last and reverse.
func (r *renderer) fromEnd(name string, value any) any {
	if is[string](value) && name == "reverse" {
		return r.slice(value, nil, nil, -1)
	}
	items := r.items(value)
	if name != "first" {
		slices.Reverse(items)
	}
	if name == "reverse" {
		return r.newList(generator, items...)
	} else if len(items) == 0 {
		return undefined{}
	}
	return items[0]
}

// pluck returns the attribute at path, such as "a.b" or 0, of each item.
func (r *renderer) pluck(items []any, path any) []any {
	if argOr(path, nil) == nil {
		return items
	}
	steps := []any{path}
	if text, ok := path.(string); ok {
		if strings.Contains(text, ",") {
			panic(badArguments())
		}
		steps = r.split(text, ".", -1).items
	}
	return mapSlice(items, func(item any) any {
		for _, step := range steps {
			if index, err := strconv.ParseUint(r.str(step), 10, 31); err == nil {
				step = int(index)
			}
			item = r.item(item, step)
		}
		return item
	})
}

func (r *renderer) sortKeys(items []any, caseSensitive, path any) []any {
	return mapSlice(r.pluck(items, path), func(key any) any {
		if text, ok := key.(string); ok && !r.isTruthy(argOr(caseSensitive, false)) {
			return r.changeCase(text, "lower")
		}
		return key
	})
}

func (r *renderer) sorted(items []any, reverse, caseSensitive, path any) []any {
	keys := r.sortKeys(items, caseSensitive, path)
	direction := 1
	if r.isTruthy(argOr(reverse, false)) {
		direction = -1
	}
	order := make([]int, len(items))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return direction * r.compare(keys[a], keys[b]) })
	return mapSlice(order, func(i int) any { return items[i] })
}

// unique refuses values that differ only in case: Jinja2 takes them as one, and
// Salt's own filter of that name as two.
func (r *renderer) unique(items []any) *list {
	var kept []any
	seen := map[any]any{}
	for i, key := range r.sortKeys(items, false, nil) {
		if first, repeated := seen[r.key(key)]; !repeated {
			seen[key] = items[i]
			kept = append(kept, items[i])
		} else if first != items[i] {
			panic(refuse("unique is given values that differ only in case; add |map('lower') before it"))
		}
	}
	return r.newList(generator, kept...)
}

func (r *renderer) mapItems(items []any, args arguments) []any {
	if len(args.values) > 0 {
		name := r.text(args.values[0])
		args.values = args.values[1:]
		return mapSlice(items, func(item any) any { return r.filter(name, item, args) })
	}
	bound := args.bind(1, "attribute", "default")
	return mapSlice(r.pluck(items, bound[0]), func(item any) any {
		if is[undefined](item) && argOr(bound[1], nil) != nil {
			return bound[1]
		}
		return item
	})
}

func (r *renderer) selectItems(name string, items []any, args arguments) []any {
	subjects := items
	if strings.HasSuffix(name, "attr") {
		if len(args.values) == 0 {
			panic(badArguments())
		}
		subjects = r.pluck(items, args.values[0])
		args.values = args.values[1:]
	}
	passes := r.isTruthy
	if len(args.values) > 0 {
		test := r.text(args.values[0])
		args.values = args.values[1:]
		passes = func(subject any) bool { return r.test(test, subject, args) }
	}
	var kept []any
	for i, subject := range subjects {
		if passes(subject) == strings.HasPrefix(name, "select") {
			kept = append(kept, items[i])
		}
	}
	return kept
}
