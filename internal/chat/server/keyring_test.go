package server

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/internal/cloudconfig"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTokensAreReplacedAndWithdrawnWithoutARestart(t *testing.T) {
	dir := t.TempDir()
	cloud := filepath.Join(dir, "cloud")
	token := filepath.Join(dir, "token")
	write(t, cloud, `muster: {chat: {api: {tokens: {irc: "secret-file:`+token+`"}}}}`)
	keys := newKeyring(&cloudconfig.ChatFolder{Dir: dir}, cloudconfig.Slack{}, slog.New(slog.DiscardHandler))
	defer keys.close()
	if err := keys.open(t.Context()); err == nil || !strings.Contains(err.Error(), token) || keys.ready() == nil {
		t.Errorf("a missing file gives %v", err)
	}
	write(t, token, "hunter2\n")
	if err := keys.open(t.Context()); err == nil || !strings.Contains(err.Error(), "shorter than 16") || strings.Contains(err.Error(), "hunter2") || keys.bots()[0].Token != "" {
		t.Errorf("a short token gives %v", err)
	}
	for _, want := range []string{"the-first-long-token", "another-token-that-is-long"} {
		write(t, token, want+"\n")
		if err := keys.reread(t.Context()); err != nil || keys.ready() != nil || keys.bots()[0].Token != want {
			t.Errorf("the bots are %+v, %v", keys.bots(), err)
		}
	}
	write(t, cloud, `muster: {chat: {api: {tokens: {other: a-token-not-read-yet}}}}`)
	if bots := keys.bots(); len(bots) != 1 || bots[0].Name != "other" || bots[0].Token != "" {
		t.Errorf("the bots are %+v", bots)
	}
}

func TestSlacksNewTokenIsNotForItsOldAddress(t *testing.T) {
	dir := t.TempDir()
	configure := func(host, token string) {
		write(t, filepath.Join(dir, "cloud"), `muster: {chat: {slack: {api_url: "https://`+host+`/api", bot_token: `+token+`, app_token: app}}}`)
	}
	configure("old.example.com", "for-the-old")
	folder := &cloudconfig.ChatFolder{Dir: dir}
	settings, err := folder.Load()
	if err != nil {
		t.Fatal(err)
	}
	keys := newKeyring(folder, settings.Slack, slog.New(slog.DiscardHandler))
	defer keys.close()
	if err := keys.open(t.Context()); err != nil {
		t.Fatal(err)
	}
	configure("new.example.com", "for-the-new")
	err = keys.reread(t.Context())
	if token := keys.secret(settings.Slack.BotToken)(); err == nil || token != "for-the-old" {
		t.Errorf("the old address is sent %q, and the log gets %v", token, err)
	}
}
