package activities

import (
	"testing"

	"example.com/muster/machine"
)

func TestASpecThatSpelledOutItsPrivateSettingsIsComparedByThem(t *testing.T) {
	const stored = `{"name": "web", "profile": "linux", "minion": {"id": "web", "config": {"yaml": "id: web\n"}},
		"guest": {"linux": {"install": {"args": ["stable"]}, "inline_script": ["approved"]}}}`
	for command, want := range map[string]bool{"approved": true, "edited": false} {
		private := machine.Private{MinionConfig: machine.Document{YAML: "id: web\n"}, ScriptArgs: []string{"stable"}, InlineScript: []string{command}}
		now := machine.Spec{
			Name: "web", Profile: "linux", Minion: machine.Minion{ID: "web"}, Guest: machine.Guest{Linux: &machine.Linux{Commands: 1}},
			Source: machine.Source{Dir: "/etc/salt", Digests: private.Digests("web")},
		}
		if got := sameSettings([]byte(stored), now); got != want {
			t.Errorf("with the command %q: %v, want %v", command, got, want)
		}
	}
}
