package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/nikolalohinski/gonja/v2/tokens"

	"example.com/muster/internal/saltyaml"
)

// piece is literal text, or the tokens of one tag.
type piece struct {
	at saltyaml.Position
	// kind is tokens.Data, tokens.VariableBegin or tokens.BlockBegin.
	kind   tokens.Type
	text   string
	tokens []*tokens.Token
}

var (
	rawStart   = regexp.MustCompile(`^\s*raw\s*(-?)%\}`)
	rawEnd     = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*([-+]?)%\}`)
	wordToken  = regexp.MustCompile(`^[\pL_][\pL\pN_]*`)
	floatToken = regexp.MustCompile(`^\d+(?:_\d+)*(?:(?:\.\d+(?:_\d+)*)?[eE][+-]?\d+|\.\d+(?:_\d+)*)`)
	intToken   = regexp.MustCompile(`^(?i:0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*)`)
	escape     = regexp.MustCompile(`(?s)\\(?:[0-7]{1,3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`)

	symbols = map[string]tokens.Type{
		"+": tokens.Addition, "-": tokens.Subtraction, "*": tokens.Multiply, "/": tokens.Division, "%": tokens.Modulo,
		"//": tokens.FloorDivision, "**": tokens.Power, "~": tokens.Tilde, "=": tokens.Assign, "|": tokens.Pipe,
		"==": tokens.Equals, "!=": tokens.Ne, "<": tokens.LowerThan, "<=": tokens.LowerThanOrEqual,
		">": tokens.GreaterThan, ">=": tokens.GreaterThanOrEqual, ".": tokens.Dot, ",": tokens.Comma, ":": tokens.Colon,
		"(": tokens.LeftParenthesis, ")": tokens.RightParenthesis, "[": tokens.LeftBracket, "]": tokens.RightBracket,
		"{": tokens.LeftBrace, "}": tokens.RightBrace,
	}
)

// tagStart returns the offset of the first tag in text, or -1.
func tagStart(text string) int {
	for offset := 0; ; {
		i := strings.IndexByte(text[offset:], '{')
		offset += i + 1
		if i < 0 || offset == len(text) {
			return -1
		}
		if strings.IndexByte("{%#", text[offset]) >= 0 {
			return offset - 1
		}
	}
}

// scanner cuts a source into pieces. gonja's lexer is not used: it misreads line
// breaks in tags and backslashes in strings, and skips stray characters.
type scanner struct {
	*renderer
	rest   string
	here   saltyaml.Position
	pieces []piece
}

func (r *renderer) scan(file, source string) []piece {
	s := scanner{renderer: r, rest: source, here: saltyaml.Position{File: file, Line: 1}}
	for start := tagStart(s.rest); start >= 0; start = tagStart(s.rest) {
		s.data(start, strings.HasPrefix(s.rest[start+2:], "-"))
		s.at = s.here
		s.count()
		opener := s.take(2)
		if strings.HasPrefix(s.rest, "-") || strings.HasPrefix(s.rest, "+") {
			s.take(1)
		}
		switch {
		case opener == "{#":
			s.comment()
		case opener == "{{":
			s.tag(tokens.VariableBegin, "}}")
		case rawStart.MatchString(s.rest):
			s.raw()
		default:
			s.tag(tokens.BlockBegin, "%}")
		}
	}
	s.data(len(s.rest), false)
	return s.pieces
}

func (s *scanner) count() {
	s.tokenCount++
	if s.tokenCount > maxTokens {
		panic(refuse("the tags have more than the limit of %d words and signs", maxTokens))
	}
}

func (s *scanner) take(length int) string {
	taken := s.rest[:length]
	s.rest = s.rest[length:]
	s.here.Line += strings.Count(taken, "\n")
	return taken
}

func (s *scanner) skipSpace() {
	s.take(len(s.rest) - len(strings.TrimLeftFunc(s.rest, unicode.IsSpace)))
}

func (s *scanner) data(length int, trim bool) {
	data := piece{at: s.here, kind: tokens.Data}
	data.text = s.take(length)
	if trim {
		data.text = strings.TrimRightFunc(data.text, unicode.IsSpace)
	}
	if data.text != "" {
		s.pieces = append(s.pieces, data)
	}
}

// close consumes the end of a tag. After an end such as -%} it also consumes white
// space.
func (s *scanner) close(length int) {
	if end := s.take(length); len(end) > 2 && end[len(end)-3] == '-' {
		s.skipSpace()
	}
}

func unclosed(closer string) refusal {
	return refuse("a tag starts here and has no %s; if this is plain text, put it between {%% raw %%} and {%% endraw %%}", closer)
}

func (s *scanner) comment() {
	end := strings.Index(s.rest, "#}")
	if end < 0 {
		panic(unclosed("#}"))
	}
	s.close(end + 2)
}

func (s *scanner) raw() {
	s.close(len(rawStart.FindString(s.rest)))
	end := rawEnd.FindStringSubmatchIndex(s.rest)
	if end == nil {
		panic(refuse("raw has no endraw"))
	}
	s.data(end[0], s.rest[end[2]:end[3]] == "-")
	s.close(end[1] - end[0])
}

// tag scans the tokens of one tag. It stores each token's bracket depth in Col, and its
// order in Pos.
func (s *scanner) tag(kind tokens.Type, closer string) {
	tag := piece{at: s.at, kind: kind}
	depth := 0
	if !strings.Contains(s.rest, closer) {
		panic(unclosed(closer))
	}
	for s.skipSpace(); s.rest != ""; s.skipSpace() {
		for _, end := range []string{closer, "-" + closer, "+%}"} {
			if depth == 0 && strings.HasPrefix(s.rest, end) && strings.HasSuffix(end, closer) {
				s.close(len(end))
				s.pieces = append(s.pieces, tag)
				return
			}
		}
		s.count()
		token := s.token()
		switch token.Type {
		case tokens.LeftParenthesis, tokens.LeftBracket, tokens.LeftBrace:
			depth++
		case tokens.RightParenthesis, tokens.RightBracket, tokens.RightBrace:
			depth--
		default:
		}
		if depth < 0 {
			break
		} else if depth > saltyaml.MaxDepth {
			panic(refuse("brackets are nested deeper than the limit of %d levels", saltyaml.MaxDepth))
		}
		token.Col = depth
		token.Pos = s.tokenCount
		tag.tokens = append(tag.tokens, token)
	}
	panic(refuse("the brackets in this tag do not match, or it has no %s", closer))
}

func (s *scanner) token() *tokens.Token {
	if s.rest[0] == '"' || s.rest[0] == '\'' {
		return &tokens.Token{Type: tokens.String, Val: s.quoted()}
	}
	for length := min(2, len(s.rest)); length > 0; length-- {
		if kind, ok := symbols[s.rest[:length]]; ok {
			return &tokens.Token{Type: kind, Val: s.take(length)}
		}
	}
	if text := wordToken.FindString(s.rest); text != "" {
		return &tokens.Token{Type: tokens.Name, Val: s.take(len(text))}
	}
	if text := floatToken.FindString(s.rest); text != "" {
		return &tokens.Token{Type: tokens.Float, Val: s.take(len(text))}
	}
	if text := intToken.FindString(s.rest); text != "" {
		return &tokens.Token{Type: tokens.Integer, Val: s.take(len(text))}
	}
	panic(refuse("this tag has a character that belongs in no expression; check its quotes and its end"))
}

func (s *scanner) quoted() string {
	for i := 1; i < len(s.rest); i++ {
		switch s.rest[i] {
		case '\\':
			i++
		case s.rest[0]:
			return escape.ReplaceAllStringFunc(s.take(i + 1)[1:i], unescape)
		}
	}
	panic(refuse("a string in this tag has no closing quote"))
}

// unescape decodes one backslash escape as Python does, leaving an unknown one
// unchanged.
func unescape(sequence string) string {
	letter := sequence[1]
	if i := strings.IndexByte(`abfnrtv\'"`, letter); i >= 0 {
		return "\a\b\f\n\r\t\v\\'\""[i : i+1]
	}
	number := sequence[2:]
	base := 16
	switch {
	case letter == '\n':
		return ""
	case letter >= '0' && letter <= '7':
		number = sequence[1:]
		base = 8
	case letter < utf8.RuneSelf && strings.IndexByte("xuUN", letter) < 0:
		return sequence
	}
	code, err := strconv.ParseInt(number, base, 32)
	if err != nil || !utf8.ValidRune(rune(code)) {
		panic(refuse("a backslash in a string starts an escape that is invalid; double the backslash"))
	}
	return string(rune(code))
}
