package slackbot

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/slack-go/slack"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

const maxPrivatePosts = 64

// autoLink matches what Slack may make of a typed host name.
var autoLink = regexp.MustCompile(`<https?://([^<>|]+)\|([^<>|]+)>`)

// typed returns a command's text as its sender wrote it.
func typed(text string) string {
	return strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(autoLink.ReplaceAllString(text, "$2"))
}

func sourceOf(user, channel string) chat.Source {
	return chat.Source{From: machine.Person{ID: user, Origin: machine.SlackOrigin}, Channel: channel}
}

// acknowledgement is a reply that only the sender sees.
type acknowledgement struct {
	ResponseType string        `json:"response_type"`
	Text         string        `json:"text"`
	Blocks       []slack.Block `json:"blocks"`
}

// takeCommand returns the payload of the acknowledgement, or nil for none. The key
// identifies the delivery if Slack has given it no trigger id.
func (b *Bot) takeCommand(ctx context.Context, receiver chat.Receiver, command slack.SlashCommand, key string) any {
	receipt := receiver.Receive(ctx, chat.Delivery{
		Key: cmp.Or(command.TriggerID, key), Source: sourceOf(command.UserID, command.ChannelID), Text: typed(command.Text),
	})
	if receipt.Reply == nil {
		return nil
	}
	return acknowledgement{ResponseType: slack.ResponseTypeEphemeral, Text: fallback(*receipt.Reply), Blocks: blocks(*receipt.Reply)}
}

// takeClick keys a click by its message and button. Slack gives each half of a
// double click a trigger id of its own.
func (b *Bot) takeClick(ctx context.Context, receiver chat.Receiver, click slack.InteractionCallback) {
	actions := click.ActionCallback.BlockActions
	if click.Type != slack.InteractionTypeBlockActions || len(actions) == 0 || !strings.HasPrefix(actions[0].ActionID, actionPrefix) {
		return
	}
	source := sourceOf(click.User.ID, cmp.Or(click.Container.ChannelID, click.Channel.ID))
	receipt := receiver.Receive(ctx, chat.Delivery{
		Key: strings.Join([]string{source.Channel, click.Container.MessageTs, actions[0].Value}, " "), Source: source, Text: actions[0].Value, Click: true,
	})
	if receipt.Reply == nil {
		return
	}
	// A click's acknowledgement cannot carry a reply, and must not wait for one.
	select {
	case b.privatePosts <- struct{}{}:
	default:
		return
	}
	go func() {
		defer func() { <-b.privatePosts }()
		if err := b.PostPrivately(context.WithoutCancel(ctx), source, *receipt.Reply); err != nil {
			b.Log.Warn("the answer to a click could not be shown", "user", source.From.ID, "error", err)
		}
	}()
}
