package slacksim

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// control matches <@U1>, <!channel>, <#C1> and <url|label>.
	control  = regexp.MustCompile(`<([@#!][^<>|]+|[a-zA-Z][\w+.-]*:[^<>|\s]+)(?:\|([^<>]*))?>`)
	bareLink = regexp.MustCompile(`(?i)\b(?:https?://|www\.)[^\s<>|&*"'` + "`" + `]*[\w/]`)
	bareName = regexp.MustCompile(`\B@[\w-]+`)
)

// markup is a text that Slack parses.
type markup struct {
	text string
	// bareLinks and bareNames are set where a URL or an @name needs no brackets.
	bareLinks, bareNames bool
}

// targets lists what the text links to or mentions.
func (m markup) targets() (targets []string) {
	for _, match := range control.FindAllStringSubmatch(m.text, -1) {
		targets = append(targets, unescape(match[1]))
	}
	rest := control.ReplaceAllString(m.text, " ")
	if m.bareLinks {
		targets = append(targets, bareLink.FindAllString(rest, -1)...)
	}
	if m.bareNames {
		targets = append(targets, bareName.FindAllString(rest, -1)...)
	}
	return targets
}

// userInput records what users have written, to detect it in the app's messages.
type userInput struct {
	// users are those who have sent something, so the app has a reason to mention them.
	users map[string]bool
	texts []string
}

// Distrust registers a text that reaches the app from outside chat, such as a line of a
// guest's log. As with a command, it is a violation if the app posts any of it as a
// working link or mention.
func (w *Workspace) Distrust(text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.userInput.texts = append(w.userInput.texts, text)
}

// injected describes each @channel, @here or @everyone, and each link or mention that
// comes from a user's text.
func (a userInput) injected(markups []markup, buttons []Button) (found []string) {
	var targets []string
	for _, m := range markups {
		targets = append(targets, m.targets()...)
	}
	for _, button := range buttons {
		if button.URL != "" {
			targets = append(targets, button.URL)
		}
	}
	for _, target := range targets {
		name := strings.TrimLeft(target, "@#!")
		switch {
		case name != target && slices.Contains([]string{"channel", "here", "everyone"}, name):
			found = append(found, "mention of @"+name)
		case a.users[name] || !a.wrote(target):
		case name != target:
			found = append(found, "mention from a user's text: "+target)
		default:
			found = append(found, "link from a user's text: "+target)
		}
	}
	return found
}

func (a userInput) wrote(target string) bool {
	return slices.ContainsFunc(a.texts, func(text string) bool {
		return strings.Contains(strings.ToLower(text), strings.ToLower(target))
	})
}

// readable renders mentions and links as a Slack client would, and leaves the rest as it
// is.
func readable(text string) string {
	return unescape(control.ReplaceAllStringFunc(text, func(whole string) string {
		match := control.FindStringSubmatch(whole)
		target := match[1]
		label := match[2]
		switch {
		case strings.HasPrefix(target, "!date"):
			return label
		case target[0] == '!':
			return "@" + target[1:]
		case target[0] == '@', target[0] == '#', label == "":
			return target
		default:
			return label + " (" + target + ")"
		}
	}))
}

func unescape(text string) string {
	return strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(text)
}
