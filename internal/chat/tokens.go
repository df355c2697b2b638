package chat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"example.com/muster/machine"
)

// maxKeyParts bounds the depth of an override's key.
const maxKeyParts = 8

// split cuts text at spaces outside double quotes. Chat clients turn those into curly
// quotes, and put backticks round what is copied from a code span.
func split(text string) (words []string, _ *machine.Failure) {
	var word strings.Builder
	begun := false
	quoted := false
	for _, r := range strings.Trim(strings.TrimSpace(text), "`") + " " {
		switch {
		case r == '"', r == '“', r == '”':
			begun = true
			quoted = !quoted
		case quoted || !unicode.IsSpace(r):
			begun = true
			word.WriteRune(r)
		case begun:
			words = append(words, word.String())
			begun = false
			word.Reset()
		}
	}
	if quoted {
		return nil, misuse("a quotation mark is not closed").WithRemedy(`Write a value with spaces as KEY="two words".`)
	}
	return words, nil
}

// cutDashes also takes the long dash that some keyboards make of two hyphens.
func cutDashes(word string) (option string, found bool) {
	for _, dashes := range []string{"--", "—", "–"} {
		option, found = strings.CutPrefix(word, dashes)
		if found {
			break
		}
	}
	return option, found && option != ""
}

// quote shows a word in a refusal, less any value, which may be a secret.
func quote(word string) string {
	if key, _, isSetting := strings.Cut(word, "="); isSetting {
		word = key + "=..."
	}
	return fmt.Sprintf("%.80q", word)
}

// overridesOf makes a JSON object of KEY=VALUE words. Dots in a key lead into blocks.
func overridesOf(settings []string) (json.RawMessage, *machine.Failure) {
	if len(settings) == 0 {
		return nil, nil
	}
	root := map[string]any{}
	for _, setting := range settings {
		key, text, _ := strings.Cut(setting, "=")
		path := strings.Split(key, ".")
		if slices.Contains(path, "") || len(path) > maxKeyParts || text == "" {
			return nil, misuse("%s is not of the form KEY=VALUE, or BLOCK.KEY=VALUE with at most %d parts", quote(setting), maxKeyParts)
		}
		if !setPath(root, path, valueOf(text)) {
			return nil, misuse("%s sets what an earlier word has set", quote(setting))
		}
	}
	encoded, _ := json.Marshal(root) // maps, lists and scalars
	return encoded, nil
}

// setPath puts value at path in block. It returns false if something is already there.
func setPath(block map[string]any, path []string, value any) bool {
	present, taken := block[path[0]]
	if len(path) == 1 {
		block[path[0]] = value
		return !taken
	}
	if !taken {
		present = map[string]any{}
		block[path[0]] = present
	}
	inner, isBlock := present.(map[string]any)
	return isBlock && setPath(inner, path[1:], value)
}

// valueOf reads a whole number, a boolean or [a,list]. All else is text.
func valueOf(text string) any {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		items := []any{}
		for item := range strings.FieldsFuncSeq(text[1:len(text)-1], func(r rune) bool { return r == ',' }) {
			items = append(items, scalarOf(strings.TrimSpace(item)))
		}
		return items
	}
	return scalarOf(text)
}

func scalarOf(text string) any {
	if number, err := strconv.Atoi(text); err == nil && strconv.Itoa(number) == text {
		return number
	}
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		return lower == "true"
	}
	return text
}
