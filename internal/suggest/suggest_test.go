package suggest_test

import (
	"strings"
	"testing"

	"example.com/muster/internal/suggest"
)

func TestNearest(t *testing.T) {
	long := strings.Repeat("a", 301)
	candidates := []string{"web2", "web1", "db", "desktop.example.com", long}
	for typed, want := range map[string]string{
		"desktops.example.com": "desktop.example.com",
		"WEB2":                 "web2",
		"web3":                 "web1",
		"xy":                   "",
		"mailserver":           "",
		"":                     "",
		long:                   "",
		long[1:]:               "",
	} {
		if got, ok := suggest.Nearest(typed, candidates); got != want || ok != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", typed, got, ok, want)
		}
	}
}

func TestHint(t *testing.T) {
	if got := suggest.Hint("wbe", []string{"web"}); got != `; did you mean "web"?` {
		t.Errorf("got %q", got)
	}
	if got := suggest.Hint("web", nil); got != "" {
		t.Errorf("without candidates, got %q", got)
	}
}

func TestEditDistance(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want int
	}{
		{"destroy", "destroy", 0}, {"destory", "destroy", 1}, {"destry", "destroy", 1}, {"desttroy", "destroy", 1},
		{"distroy", "destroy", 1}, {"distory", "destroy", 2}, {"", "up", 2}, {"pu", "up", 1}, {"web", "lab", 2},
	} {
		if got := suggest.EditDistance(c.a, c.b); got != c.want || suggest.EditDistance(c.b, c.a) != got {
			t.Errorf("%q and %q: got %d, want %d both ways", c.a, c.b, got, c.want)
		}
	}
}
