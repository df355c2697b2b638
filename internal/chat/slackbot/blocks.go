package slackbot

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/slack-go/slack"
	"github.com/slack-go/slack/slackutilsx"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

// maxSection is Block Kit's limit on a section's text. chat.Render keeps a message
// within the other limits.
const maxSection = 3000

// actionPrefix begins the action id of each button that carries a command.
const actionPrefix = "muster-"

// memberID matches the ids that Slack gives people.
var memberID = regexp.MustCompile(`^[UW][A-Z0-9]{2,}$`)

// content sends the title as the text of notifications.
func content(m chat.Message) slack.MsgOption {
	return slack.MsgOptionCompose(slack.MsgOptionText(fallback(m), false), slack.MsgOptionBlocks(blocks(m)...), slack.MsgOptionParse(false))
}

func fallback(m chat.Message) string {
	text := slackutilsx.EscapeMessage(m.Title)
	if mention, ok := mentionOf(m.Notify); ok {
		return mention + " " + text
	}
	return text
}

// blocks has all that a user or a guest wrote as plain_text, in which Slack makes
// no mention and no link.
func blocks(m chat.Message) []slack.Block {
	all := []slack.Block{slack.NewHeaderBlock(plain(m.Title))}
	for _, part := range m.Parts {
		for _, text := range sections(part.Text) {
			all = append(all, slack.NewSectionBlock(plain(text), nil, nil))
		}
		if elements := footnotes(part); len(elements) > 0 {
			all = append(all, slack.NewContextBlock("", elements...))
		}
		if len(part.Buttons) > 0 {
			all = append(all, slack.NewActionBlock("", buttons(part.Buttons)...))
		}
	}
	if mention, ok := mentionOf(m.Notify); ok {
		all = append(all, slack.NewSectionBlock(markup(mention), nil, nil))
	}
	return all
}

// sections cuts a long text, between lines where that wastes little room.
func sections(text string) (all []string) {
	for text != "" {
		start, rest := chat.Cut(text, maxSection)
		if i := strings.LastIndexByte(start, '\n'); rest != "" && i > len(start)/2 {
			start = text[:i]
			rest = text[i+1:]
		}
		all = append(all, start)
		text = rest
	}
	return all
}

func footnotes(part chat.Part) (elements []slack.MixedElement) {
	for _, credit := range part.People {
		if mention, ok := mentionOf(credit.Person); ok {
			elements = append(elements, markup(credit.Role+" "+mention))
		} else {
			text, _ := chat.Cut(credit.Role+" "+credit.String(), maxSection)
			elements = append(elements, plain(text))
		}
	}
	if part.Link != "" {
		elements = append(elements, markup("<"+slackutilsx.EscapeMessage(part.Link)+"|Open in Temporal>"))
	}
	return elements
}

// mentionOf returns a mention of p, and false unless p has a valid id that came from
// Slack.
func mentionOf(p machine.Person) (string, bool) {
	return "<@" + p.ID + ">", p.Origin == machine.SlackOrigin && memberID.MatchString(p.ID)
}

func buttons(all []chat.Button) (elements []slack.BlockElement) {
	for i, button := range all {
		elements = append(elements, slack.NewButtonBlockElement(actionPrefix+strconv.Itoa(i), button.Command, plain(button.Label)).WithStyle(slack.Style(button.Style)))
	}
	return elements
}

func plain(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, slackutilsx.EscapeMessage(text), false, false)
}

// markup is verbatim, so that Slack adds nothing to what it is given.
func markup(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.MarkdownType, text, false, true)
}
