// Package suggest finds what a mistyped name was probably meant to be. Most
// callers need only Hint.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the quadratic comparison; no real name is longer.
const longest = 300

// Nearest returns the candidate closest to typed, if one is close enough to be
// a typo. Among equals the first in alphabetical order wins.
func Nearest(typed string, candidates []string) (string, bool) {
	if len(typed) > longest {
		return "", false
	}
	best := ""
	bestDistance := max(2, len(typed)/3) + 1
	for _, candidate := range candidates {
		if len(candidate) > longest {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(candidate))
		if distance >= max(len(typed), len(candidate)) {
			continue // nothing in common
		}
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best = candidate
			bestDistance = distance
		}
	}
	return best, best != ""
}

// Hint returns `; did you mean "x"?` to end a message with, or "".
func Hint(typed string, candidates []string) string {
	if nearest, ok := Nearest(typed, candidates); ok {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
