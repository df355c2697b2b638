package gateway

import (
	"log/slog"
	"testing"

	"example.com/muster/internal/chat"
	"example.com/muster/internal/chat/access"
	"example.com/muster/internal/cloudconfig"
	"example.com/muster/machine"
)

func TestAnAdapterCannotSendACommandAsAnAdministrator(t *testing.T) {
	rules := access.Rules{{Users: []string{"U1"}, Verbs: access.Verbs(), Profiles: []string{"*"}, Names: []string{"*"}, MaxMachines: 1}}
	g := New(Options{
		Settings: func() (cloudconfig.Chat, error) { return cloudconfig.Chat{Rules: rules}, nil },
		Log:      slog.New(slog.DiscardHandler),
	})
	for _, origin := range []machine.Origin{"", machine.CLIOrigin, machine.LeaseOrigin, "teams"} {
		source := chat.Source{From: machine.Person{ID: "U1", Origin: origin}}
		receipt := g.Receive(t.Context(), chat.Delivery{Source: source, Text: "up small web"})
		if receipt.Failure == nil || receipt.Failure.Code != chat.NotAllowed {
			t.Errorf("the origin %q got %v", origin, receipt.Failure)
		}
	}
}
