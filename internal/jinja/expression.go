package jinja

import (
	"slices"
	"strings"

	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/nodes"
	"github.com/nikolalohinski/gonja/v2/parser"
	"github.com/nikolalohinski/gonja/v2/tokens"
)

// A test is parsed as a filter whose name has one of these in front.
const testPrefix, negatedTestPrefix = "is ", "is not "

func badSyntax() refusal {
	return refuse("this tag is not valid, or not in a form that Muster reads; check its operators, commas and brackets")
}

// parseExpression parses words with gonja. gonja's error is dropped, because it quotes
// the source, which may hold a password.
func parseExpression(words []*tokens.Token) nodes.Expression {
	if len(words) == 0 {
		panic(refuse("an expression is missing in this tag"))
	}
	// The parentheses make a tuple of values with commas between them.
	all := slices.Concat([]*tokens.Token{symbolToken("(")}, retypeKeywords(words), []*tokens.Token{symbolToken(")")})
	checkAdjacentTokens(all)
	p := parser.NewParser("", tokens.NewStream(all), config.New(), nil, nil)
	expression, err := p.ParseExpression()
	if err != nil || expression == nil || !p.Stream().EOF() {
		panic(badSyntax())
	}
	return expression
}

func symbolToken(text string) *tokens.Token { return &tokens.Token{Type: symbols[text], Val: text} }

func isWord(words []*tokens.Token, i int, names ...string) bool {
	return i < len(words) && words[i].Type == tokens.Name && slices.Contains(names, words[i].Val)
}

func isKind(words []*tokens.Token, i int, kinds ...tokens.Type) bool {
	return i >= 0 && i < len(words) && slices.Contains(kinds, words[i].Type)
}

// retypeKeywords gives each keyword the token type that makes gonja apply Jinja2's precedence:
// "in" becomes a comparison, "is" a filter, and "if" and "else" the loosest operators.
func retypeKeywords(words []*tokens.Token) []*tokens.Token {
	var out []*tokens.Token
	for i := 0; i < len(words); i++ {
		token := *words[i]
		switch {
		case token.Type == tokens.String:
			var joined strings.Builder
			joined.WriteString(token.Val)
			for ; isKind(words, i+1, tokens.String); i++ {
				joined.WriteString(words[i+1].Val)
			}
			token.Val = strings.ReplaceAll(joined.String(), `\`, `\\`) // gonja unescapes once more
		case token.Type == tokens.Comma && isKind(words, i+1, tokens.RightBrace):
			continue
		case token.Type != tokens.Name, isKind(words, i-1, tokens.Dot):
		case token.Val == "is":
			test, length := testAsFilter(words[i+1:])
			out = append(out, test...)
			i += length
			continue
		case token.Val == "not" && isWord(words, i+1, "in"):
			token.Type = tokens.Equals
			token.Val = "not in"
			i++
		case token.Val == "in":
			token.Type = tokens.Equals
		case token.Val == "not":
			token.Type = tokens.Not
		case token.Val == "and":
			token.Type = tokens.And
		case isWord(words, i, "or", "if", "else"):
			token.Type = tokens.Or
		case token.Val == "none":
			token.Val = "None"
		}
		out = append(out, &token)
	}
	return out
}

// testAsFilter turns the words after "is" into a call of a filter, and returns how many
// words it used.
func testAsFilter(words []*tokens.Token) ([]*tokens.Token, int) {
	prefix := testPrefix
	i := 0
	if isWord(words, 0, "not") {
		prefix = negatedTestPrefix
		i = 1
	}
	if !isKind(words, i, tokens.Name) {
		panic(badSyntax())
	}
	out := []*tokens.Token{symbolToken("|"), {Type: tokens.Name, Val: prefix + words[i].Val}}
	i++
	if isKind(words, i, tokens.Name, tokens.String, tokens.Integer, tokens.Float) && !isWord(words, i, "else", "or", "and") {
		return slices.Concat(out, []*tokens.Token{symbolToken("(")}, retypeKeywords(words[i:i+1]), []*tokens.Token{symbolToken(")")}), i + 1
	}
	return out, i
}

// checkAdjacentTokens refuses adjacent tokens that gonja accepts and Jinja2 does not, such
// as two values with no comma between them.
func checkAdjacentTokens(words []*tokens.Token) {
	for i := range words {
		afterValue := isKind(words, i-1, tokens.Name, tokens.String, tokens.Integer, tokens.Float,
			tokens.RightParenthesis, tokens.RightBracket, tokens.RightBrace)
		startsValue := isKind(words, i, tokens.Name, tokens.String, tokens.Integer, tokens.Float, tokens.LeftBrace, tokens.Not)
		afterKeyword := isKind(words, i-1, tokens.Name) && isKind(words, i-2, tokens.LeftParenthesis, tokens.Comma)
		misplacedAssign := isKind(words, i, tokens.Assign) && !afterKeyword
		leadingComma := isKind(words, i, tokens.Comma) && isKind(words, i-1, tokens.LeftParenthesis)
		if afterValue && startsValue || misplacedAssign || leadingComma {
			panic(badSyntax())
		}
	}
}
