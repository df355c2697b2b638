package jinja

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// eval returns the value of an expression.
func (r *renderer) eval(s *scope, node nodes.Node) any {
	r.enter()
	defer r.leave()
	switch n := node.(type) {
	case *nodes.String:
		return n.Val
	case *nodes.Integer:
		return n.Val
	case *nodes.Float:
		return n.Val
	case *nodes.Bool:
		return n.Val
	case *nodes.None:
		if n.Location.Val == "nil" { // a keyword in gonja, but an ordinary name in Jinja2
			return r.lookUp(s, "nil")
		}
		return nil
	case *nodes.Name:
		return r.lookUp(s, n.Name.Val)
	case *nodes.List:
		return r.newList(plainList, r.evalAll(s, n.Val)...)
	case *nodes.Tuple:
		return r.newList(tuple, r.evalAll(s, n.Val)...)
	case *nodes.Dict:
		d := r.newDict()
		for _, pair := range n.Pairs {
			r.put(d, r.eval(s, pair.Key), r.eval(s, pair.Value))
		}
		return d
	case *nodes.GetAttribute:
		if n.Attribute == "" {
			return r.item(r.eval(s, n.Node), n.Index)
		}
		return r.attribute(r.eval(s, n.Node), n.Attribute)
	case *nodes.GetItem:
		return r.item(r.eval(s, n.Node), r.eval(s, n.Arg))
	case *nodes.GetSlice:
		return r.slice(r.eval(s, n.Node), r.evalOptional(s, n.Start), r.evalOptional(s, n.End), r.evalOptional(s, n.Step))
	case *nodes.Call:
		return as[function](r.eval(s, n.Func), "a function")(r.evalArguments(s, n.Args, n.Kwargs))
	case *nodes.FilteredExpression:
		value := r.eval(s, n.Expression)
		for _, call := range n.Filters {
			value = r.filter(call.Name, value, r.evalArguments(s, call.Args, call.Kwargs))
		}
		return value
	case *nodes.Negation:
		return !r.isTruthy(r.eval(s, n.Term))
	case *nodes.UnaryExpression:
		if n.Negative {
			return arithmetic("*", -1, r.eval(s, n.Term))
		}
		return arithmetic("*", 1, r.eval(s, n.Term))
	case *nodes.BinaryExpression:
		return r.evalBinary(s, n)
	}
	panic(badSyntax())
}

func (r *renderer) evalOptional(s *scope, node nodes.Node) any {
	if node == nil {
		return nil
	}
	return r.eval(s, node)
}

func (r *renderer) evalAll(s *scope, expressions []nodes.Expression) []any {
	values := make([]any, len(expressions))
	for i, expression := range expressions {
		values[i] = r.eval(s, expression)
	}
	return values
}

func (r *renderer) evalArguments(s *scope, values []nodes.Expression, named map[string]nodes.Expression) arguments {
	args := arguments{values: r.evalAll(s, values), names: keywordNames(named)}
	for _, name := range args.names {
		args.named = append(args.named, r.eval(s, named[name]))
	}
	return args
}

// keywordNames returns the names of keyword arguments in the order in which they were
// written.
func keywordNames(named map[string]nodes.Expression) []string {
	return slices.SortedFunc(maps.Keys(named), func(a, b string) int {
		return cmp.Compare(named[a].Position().Pos, named[b].Position().Pos)
	})
}

func (r *renderer) evalBinary(s *scope, n *nodes.BinaryExpression) any {
	switch operator := n.Operator.Token; {
	case operator.Type == tokens.Or:
		operands, operators := r.chain(n, func(t *tokens.Token) bool { return t.Type == tokens.Or })
		return r.evalChoice(s, operands, operators)
	case operator.Type == tokens.And:
		if left := r.eval(s, n.Left); !r.isTruthy(left) {
			return left
		}
		return r.eval(s, n.Right)
	case isComparison(operator):
		operands, operators := r.chain(n, isComparison)
		left := r.eval(s, operands[0])
		for i, comparison := range operators {
			right := r.eval(s, operands[i+1])
			if !r.comparisonHolds(comparison, left, right) {
				return false
			}
			left = right
		}
		return true
	default:
		return r.applyOperator(operator.Val, r.eval(s, n.Left), r.eval(s, n.Right))
	}
}

func isComparison(operator *tokens.Token) bool {
	return slices.Contains([]tokens.Type{
		tokens.Equals, tokens.Ne, tokens.LowerThan, tokens.LowerThanOrEqual, tokens.GreaterThan, tokens.GreaterThanOrEqual,
	}, operator.Type)
}

// chain flattens a run of related operators, such as a < b < c, which gonja nests to the
// left. An operator in parentheses is not part of the run; its token's Col, which holds
// the bracket depth, tells it apart.
func (r *renderer) chain(n *nodes.BinaryExpression, belongs func(*tokens.Token) bool) (operands []nodes.Expression, operators []string) {
	for {
		r.chargeSteps(1)
		operands = append(operands, n.Right)
		operators = append(operators, n.Operator.Token.Val)
		left, ok := n.Left.(*nodes.BinaryExpression)
		if !ok || !belongs(left.Operator.Token) || left.Operator.Token.Col != n.Operator.Token.Col {
			break
		}
		n = left
	}
	operands = append(operands, n.Left)
	slices.Reverse(operands)
	slices.Reverse(operators)
	return operands, operators
}

// evalChoice evaluates a chain of "or", "if" and "else".
func (r *renderer) evalChoice(s *scope, operands []nodes.Expression, operators []string) any {
	r.enter()
	defer r.leave()
	when := slices.Index(operators, "if")
	otherwise := slices.Index(operators, "else")
	if when < 0 && otherwise < 0 {
		for _, operand := range operands[:len(operands)-1] {
			if value := r.eval(s, operand); r.isTruthy(value) {
				return value
			}
		}
		return r.eval(s, operands[len(operands)-1])
	}
	end := otherwise
	if otherwise < 0 {
		end = len(operators)
	}
	switch {
	case when < 0 || end < when || slices.Contains(operators[when+1:end], "if"):
		panic(badSyntax())
	case r.isTruthy(r.evalChoice(s, operands[when+1:end+1], operators[when+1:end])):
		return r.evalChoice(s, operands[:when+1], operators[:when])
	case otherwise < 0:
		return undefined{blank: true}
	}
	return r.evalChoice(s, operands[end+1:], operators[end+1:])
}

// arguments holds the arguments of one call: values by position, and named[i] for
// names[i].
type arguments struct {
	values []any
	names  []string
	named  []any
}

// absent stands for an argument that was not given.
type absent struct{}

// argOr returns value, or fallback if the argument was not given.
func argOr(value, fallback any) any {
	if value == (absent{}) {
		return fallback
	}
	return value
}

func badArguments() refusal {
	return refuse("a call, filter or test here has too few or too many arguments, or one that Muster does not support")
}

// bind matches the arguments to parameters by position and by name. The first required
// parameters must be given, and any other that is not is absent{}.
func (a arguments) bind(required int, parameters ...string) []any {
	if len(a.values) > len(parameters) {
		panic(badArguments())
	}
	bound := slices.Repeat([]any{absent{}}, len(parameters))
	copy(bound, a.values)
	for i, name := range a.names {
		position := slices.Index(parameters, name)
		if position < len(a.values) {
			panic(badArguments())
		}
		bound[position] = a.named[i]
	}
	if slices.Contains(bound[:required], any(absent{})) {
		panic(badArguments())
	}
	return bound
}
