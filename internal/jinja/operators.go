package jinja

import (
	"math"
	"math/big"
	"slices"
	"strings"
)

func tooLarge() refusal { return refuse("a number here is too large") }

// comparisonHolds reports whether a comparison, such as "<=" or "not in", is true of a and b.
func (r *renderer) comparisonHolds(comparison string, a, b any) bool {
	switch comparison {
	case "==":
		return r.equal(a, b)
	case "!=":
		return !r.equal(a, b)
	case "in":
		return r.contains(b, a)
	case "not in":
		return !r.contains(b, a)
	}
	order := r.compare(a, b)
	switch comparison {
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case ">":
		return order > 0
	}
	return order >= 0
}

// applyOperator applies a binary operator other than a comparison.
func (r *renderer) applyOperator(operator string, a, b any) any {
	if operator == "*" && isNumber(a) && !isNumber(b) {
		a, b = b, a
	}
	text, isText := a.(string)
	items, isList := a.(*list)
	isList = isList && (items.kind == plainList || items.kind == tuple)
	switch {
	case operator == "~":
		return r.join("", r.str(a), r.str(b))
	case isText && operator == "+":
		return r.join("", text, as[string](b, "text after +; join with ~ instead"))
	case isText && operator == "%":
		return r.percentFormat(text, b)
	case isText && operator == "*":
		return r.repeat(text, integer(b))
	case isList && operator == "+":
		if other, ok := b.(*list); ok && other.kind == items.kind {
			return r.newList(items.kind, slices.Concat(items.items, other.items)...)
		}
		panic(typeError(b, "something to add to "+typeName(a)))
	case isList && operator == "*":
		count := max(integer(b), 0)
		r.chargeMemory(count, len(items.items)*itemSize)
		return &list{kind: items.kind, items: slices.Repeat(items.items, count)}
	}
	return arithmetic(operator, a, b)
}

func (r *renderer) repeat(text string, count int) string {
	r.chargeMemory(count, len(text))
	return strings.Repeat(text, max(count, 0))
}

func (r *renderer) join(separator string, parts ...string) string {
	for _, part := range parts {
		r.chargeMemory(len(part)+len(separator), 1)
	}
	return strings.Join(parts, separator)
}

func arithmetic(operator string, a, b any) any {
	x, xWhole := boolToInt(a).(int)
	y, yWhole := boolToInt(b).(int)
	if slices.Contains([]string{"/", "//", "%"}, operator) && isNumber(a) && (yWhole && y == 0 || b == 0.0) {
		panic(refuse("this divides by zero"))
	}
	if xWhole && yWhole && operator != "/" {
		return intArithmetic(operator, x, y)
	}
	var result float64
	left := number(a)
	right := number(b)
	switch operator {
	case "+":
		result = left + right
	case "-":
		result = left - right
	case "*":
		result = left * right
	case "/":
		result = left / right
	default:
		panic(refuse("%s is supported only for whole numbers; add |int", operator))
	}
	return finite(result)
}

func finite(value float64) float64 {
	if math.IsInf(value, 0) || math.IsNaN(value) {
		panic(tooLarge())
	}
	return value
}

func intArithmetic(operator string, a, b int) int {
	x := big.NewInt(int64(a))
	y := big.NewInt(int64(b))
	switch operator {
	case "+":
		x.Add(x, y)
	case "-":
		x.Sub(x, y)
	case "*":
		x.Mul(x, y)
	case "**":
		if b < 0 || b > 64 {
			panic(refuse("a power must be from 0 to 64"))
		}
		x.Exp(x, y, nil)
	default:
		// Python rounds the quotient down, where Go rounds it towards zero.
		_, remainder := x.QuoRem(x, y, new(big.Int))
		if remainder.Sign()*y.Sign() < 0 {
			x.Sub(x, big.NewInt(1))
			remainder.Add(remainder, y)
		}
		if operator == "%" {
			x = remainder
		}
	}
	if !x.IsInt64() {
		panic(tooLarge())
	}
	return int(x.Int64())
}

// attribute evaluates value.name, where a method takes precedence over a key.
func (r *renderer) attribute(value any, name string) any {
	if method := r.method(value, name); method != nil {
		return method
	}
	var field any
	var found bool
	switch holder := value.(type) {
	case undefined:
		panic(typeError(value, ""))
	case *loopState:
		return holder.field(name)
	case *object:
		field, found = holder.fields[name]
	case *dict:
		field, found = holder.values[r.key(name)]
	}
	if !found {
		return undefined{name: name}
	}
	return field
}

// item evaluates value[key], where a key takes precedence over a method. A missing key
// is not named in errors, because it is a value and might be secret.
func (r *renderer) item(value, key any) any {
	if d, ok := value.(*dict); ok {
		if field, found := d.values[r.key(key)]; found {
			return field
		}
	}
	if name, ok := key.(string); ok {
		field := r.attribute(value, name)
		if _, missing := field.(undefined); missing {
			return undefined{}
		}
		return field
	}
	if _, ok := value.(*dict); ok {
		return undefined{}
	}
	items := r.sequence(value)
	index := integer(key)
	if index < 0 {
		index += len(items)
	}
	if index < 0 || index >= len(items) {
		return undefined{}
	}
	return items[index]
}

func (r *renderer) sequence(value any) []any {
	if l, ok := value.(*list); ok && l.indexable() {
		return l.items
	}
	return r.items(as[string](value, "something to index"))
}

func (r *renderer) slice(value, start, end, step any) any {
	items := r.sequence(value)
	stride := 1
	if step != nil {
		stride = max(min(integer(step), math.MaxInt32), math.MinInt32)
	}
	first := 0
	last := len(items)
	if stride == 0 {
		panic(refuse("a slice's step cannot be zero"))
	} else if stride < 0 {
		first = len(items) - 1
		last = -1
	}
	clamp := func(given any, fallback int) int {
		if given == nil {
			return fallback
		}
		index := integer(given)
		if index < 0 {
			index += len(items)
		}
		return max(min(index, max(first, last)), min(first, last))
	}
	var taken []any
	for i, stop := clamp(start, first), clamp(end, last); stride > 0 && i < stop || stride < 0 && i > stop; i += stride {
		taken = append(taken, items[i])
	}
	if l, ok := value.(*list); ok {
		return r.newList(l.kind, taken...)
	}
	return r.join("", mapSlice(taken, r.text)...)
}

func mapSlice[From, To any](items []From, change func(From) To) []To {
	changed := make([]To, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}
