package cloudconfig

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"example.com/muster/internal/chat/access"
	"example.com/muster/internal/filecache"
	"example.com/muster/internal/saltyaml"
	"example.com/muster/internal/suggest"
	"example.com/muster/machine"
)

const (
	defaultChatListen  = "127.0.0.1:8090"
	defaultSlackAPI    = "https://slack.com/api/"
	defaultMaxMachines = 5
)

// Chat is the muster: chat: block.
type Chat struct {
	Listen string
	// UIURL is the Temporal UI's address as readers reach it, or empty.
	UIURL string
	Slack Slack
	Bots  []Bot
	Rules access.Rules
}

// Slack is the app's side of a workspace. Without a BotToken there is none.
type Slack struct {
	APIURL                            string
	BotToken, AppToken, SigningSecret machine.SecretRef
}

// Bot is a client of the HTTP API.
type Bot struct {
	Name  string
	Token machine.SecretRef
	// Users are the ids that it may vouch for. Where there are none, it may for all.
	Users []string
}

// ChatFolder reads the chat gateway's settings, and again only when a file has
// changed. It opens no provider, profile or master file, and is safe for concurrent use.
type ChatFolder struct {
	Dir    string
	loaded filecache.Cache[string, Chat]
}

// Load fails with Problems.
func (f *ChatFolder) Load() (Chat, error) {
	return f.loaded.Get(f.Dir, func(sources *filecache.Sources) (Chat, error) { return loadChat(f.Dir, sources) })
}

func loadChat(dir string, sources *filecache.Sources) (Chat, error) {
	l, err := newLoader(dir, systemDir, sources)
	if err != nil {
		return Chat{}, err
	}
	l.readWithIncludes(filepath.Join(l.dir, "cloud"), "cloud.conf.d", "SALT_CLOUD_CONFIG", 0)
	if err := l.report.err(); err != nil {
		return Chat{}, err
	}
	muster := section{node: l.muster, dir: l.dir, report: &l.report}.child("muster")
	if !muster.has("chat") {
		return Chat{}, Problems{{File: l.dir, Message: "neither cloud nor cloud.conf.d has a chat: block under muster:; docs/chat.md has an example"}}
	}
	chat := readChat(muster.child("chat"))
	return chat, l.report.err()
}

func readChat(s section) Chat {
	s.allowOnly("listen", "ui_url", "slack", "api", "access")
	chat := Chat{
		Listen: cmp.Or(s.line("listen"), defaultChatListen), UIURL: strings.TrimRight(readWebAddress(s, "ui_url"), "/"),
		Slack: readSlack(s.child("slack")), Bots: readBots(s.child("api")), Rules: readAccess(s),
	}
	if _, _, err := net.SplitHostPort(chat.Listen); err != nil {
		s.fail("listen", "must be HOST:PORT, such as %s", defaultChatListen)
	}
	if !s.has("slack") && len(chat.Bots) == 0 {
		s.fail("slack", "is missing, and so is api.tokens; set at least one, or nobody can reach the gateway")
	}
	return chat
}

func readWebAddress(s section, key string) string {
	text := s.line(key)
	address, err := url.Parse(text)
	isWeb := err == nil && address.Host != "" && (address.Scheme == "https" || address.Scheme == "http")
	if text != "" && (!isWeb || strings.ContainsAny(text, "<>|@?# ")) {
		s.fail(key, "must be an address such as https://example.com/, with no login or query")
		return ""
	}
	return text
}

func readSlack(s section) Slack {
	if s.node == nil {
		return Slack{}
	}
	s.allowOnly("bot_token", "app_token", "signing_secret", "api_url")
	s.require("bot_token", "the app's Bot User OAuth Token")
	if !s.has("signing_secret") {
		s.require("app_token", "an app-level token for Socket Mode, or else set signing_secret for signed HTTP")
	}
	return Slack{
		APIURL:   strings.TrimRight(cmp.Or(readWebAddress(s, "api_url"), defaultSlackAPI), "/") + "/",
		BotToken: s.secret("bot_token"), AppToken: s.secret("app_token"), SigningSecret: s.secret("signing_secret"),
	}
}

func readBots(s section) (bots []Bot) {
	s.allowOnly("tokens", "users")
	tokens := s.child("tokens")
	users := s.child("users")
	var names []string
	for _, field := range tokens.fields() {
		tokens.require(field.Key, "the bot's token")
		bot := Bot{Name: field.Key, Token: tokens.secret(field.Key), Users: users.list(field.Key)}
		if _, limited := users.node.Field(field.Key); limited && len(bot.Users) == 0 {
			users.fail(field.Key, "is empty; list the ids that the bot may vouch for, or remove its token")
		}
		bots = append(bots, bot)
		names = append(names, field.Key)
	}
	users.allowOnly(names...)
	return bots
}

func readAccess(s section) (rules access.Rules) {
	list := s.node.Get("access")
	if list.IsNull() {
		return nil
	}
	if !list.Is(saltyaml.List) {
		s.fail("access", `must be a list of rules, each starting with "- users:"`)
		return nil
	}
	for i, item := range list.Items {
		rule := s
		rule.node = item
		rule.at = item.At
		rule.prefix = fmt.Sprintf("%saccess[%d].", s.prefix, i+1)
		if !item.Is(saltyaml.Mapping) {
			s.fail("access", "has an entry that is no rule; each needs users, verbs, profiles and names")
			continue
		}
		rules = append(rules, readAccessRule(rule))
	}
	return rules
}

func readAccessRule(s section) access.Rule {
	s.allowOnly("users", "verbs", "profiles", "names", "max_machines")
	s.require("users", "a list of user ids")
	s.require("verbs", "a list of commands, such as [up, status]")
	rule := access.Rule{
		Users: s.list("users"), Profiles: readPatterns(s, "profiles"), Names: readPatterns(s, "names"),
		MaxMachines: s.integer("max_machines", defaultMaxMachines, 1, access.MaxMachines),
	}
	if slices.ContainsFunc(rule.Users, func(user string) bool { return strings.ContainsAny(user, "*?") }) {
		s.fail("users", "takes no patterns; list each person's id, which `/muster help` tells them")
	}
	var known []string
	for _, verb := range access.Verbs() {
		known = append(known, string(verb))
	}
	for _, verb := range s.list("verbs") {
		rule.Verbs = append(rule.Verbs, access.Verb(verb))
		if !slices.Contains(known, verb) && verb != "help" {
			s.fail("verbs", "has %.40q, which is none of %s%s", verb, strings.Join(known, ", "), suggest.Hint(verb, known))
		}
	}
	return rule
}

func readPatterns(s section, key string) []string {
	s.require(key, `a list of patterns, or ["*"] for all`)
	patterns := s.list(key)
	for _, pattern := range patterns {
		if !access.ValidPattern(pattern) {
			s.fail(key, "has the malformed pattern %.100q", pattern)
		}
	}
	return patterns
}
