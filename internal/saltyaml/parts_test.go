package saltyaml

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// parsesInParts cuts text wherever it can be cut, and checks that any result is that
// of the whole text, lines included. It reports whether there was a result.
func parsesInParts(t *testing.T, text string) bool {
	t.Helper()
	got := parseInParts("f", text, 1)
	if got == nil {
		return false
	}
	want, err := parseWhole("f", text)
	if err != nil {
		t.Fatalf("%q parses in parts, but as a whole: %v", text, err)
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(Node{}), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%q (-whole +parts):\n%s", text, diff)
	}
	return true
}

func TestUsualMapsAreParsedInParts(t *testing.T) {
	for _, text := range []string{
		"win:\n  - a\n  - b:\n      cores: 2\n\n  # a comment\n  - c:\n  - d",
		"---\nwin: # a comment\n- a\n- b\nlinux:\n- c\n- d\n",
		"win:\n  a: {cores: 2}\n  b:\n  - x\n  - y\n  'c':\nother: one\n",
		"win:\n  - a: &shared {cores: 2}\n  - b: *shared\n  - c:\n      <<: *shared\n",
		"win:\n  - a: |+\n      - text\n\n  - b\n",
	} {
		if !parsesInParts(t, text) {
			t.Errorf("%q was not parsed in parts", text)
		}
	}
}

// The lines are those that could mislead a search that goes by indentation.
func TestPartsGiveTheResultOfTheWhole(t *testing.T) {
	usual := []string{"  - a", "  - b:", "      c: 1", "  d:", "  e: 1", "  f: 2", "- g", "q:", "r:"}
	awkward := []string{
		"", "# c", "---", "...", "p:", "s: 1", "t: &x", "u: *x", "<<: {v: 1}", "  <<: {e: 3}", "  &x", "  !!seq", "  - &x h",
		"  - *x", "  - \"i", "  - j\"", "w: 'k", "  - l'", "  - [m,", "  - n]", "  o: {", "  }", "  - |+", "  |", "  word",
		"  ? y", "  : z", "  -", " - a", "\t- a", "  \t", "%YAML 1.1", "  - a\u2028", "  &x k: 1", "&x", "--- &x", "{}",
	}
	random := rand.New(rand.NewPCG(1, 2))
	parsed := 0
	for range 30_000 {
		lines := []string{"p:"}
		for range 2 + random.IntN(6) {
			from := usual
			if random.IntN(3) == 0 {
				from = awkward
			}
			lines = append(lines, from[random.IntN(len(from))])
		}
		if parsesInParts(t, strings.Join(lines[random.IntN(5)/4:], "\n")+"\n") {
			parsed++
		}
	}
	if parsed < 300 {
		t.Errorf("only %d texts were parsed in parts", parsed)
	}
}

func FuzzParts(f *testing.F) {
	f.Add("p:\n  - a: &x {b: 1}\n  - 'c\n  - d'\nq:\n  e: *x\n  f: |\n    g\n")
	f.Add("p:\n- a\n- b\nq:\n  c: 1\n  d: [2]\n")
	f.Fuzz(func(t *testing.T, text string) { parsesInParts(t, text) })
}
