package lab

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"example.com/muster/internal/lab/slacksim"
)

const replyPollInterval = 100 * time.Millisecond

// Replies follows what the gateway answers to one action.
type Replies struct {
	Dir      string
	Action   ChatAction
	Delivery slacksim.Delivery
	// Messages are the replies in their current state, oldest first.
	Messages []slacksim.Message

	// subject is the newest public message that concerns the action, changed or not.
	subject slacksim.Message
}

// Watch calls changed for each reply that is new or edited, until done returns true. The
// argument of done is the time since the last change.
func (r *Replies) Watch(ctx context.Context, changed func(slacksim.Message), done func(quiet time.Duration) bool) error {
	latest := r.Delivery.Serial
	lastChange := time.Now()
	for {
		all, err := ReadChat(ctx, r.Dir)
		if err != nil {
			return err
		}
		r.selectReplies(all)
		seen := latest
		for _, message := range r.Messages {
			if message.Changed > seen {
				latest = max(latest, message.Changed)
				lastChange = time.Now()
				changed(message)
			}
		}
		if done(time.Since(lastChange)) {
			return nil
		}
		select {
		case <-time.After(replyPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// selectReplies sets r.Messages and r.subject from all the messages in the workspace.
func (r *Replies) selectReplies(all []slacksim.Message) {
	r.Messages = nil
	for _, message := range all {
		if !message.VisibleTo(r.Delivery.User) || !r.concerns(message) {
			continue
		}
		if message.OnlyFor == "" {
			r.subject = message
		}
		if message.Changed > r.Delivery.Serial {
			r.Messages = append(r.Messages, message)
		}
	}
}

// concerns reports whether a message is new, was clicked, or names the command's object.
func (r *Replies) concerns(message slacksim.Message) bool {
	if message.Posted > r.Delivery.Serial || message.TS == r.Delivery.Clicked {
		return true
	}
	command := words(strings.TrimPrefix(strings.TrimSpace(r.Action.Text), slacksim.SlashCommand))
	// The object of up and plan is a profile, which other people's requests name too.
	return len(command) > 1 && command[0] != "up" && command[0] != "plan" && slices.Contains(words(message.Text), command[1])
}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(text), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-'
	})
}

// Contain reports whether any reply contains text, ignoring case.
func (r *Replies) Contain(text string) bool {
	return slices.ContainsFunc(r.Messages, func(message slacksim.Message) bool {
		return strings.Contains(strings.ToLower(message.Text), strings.ToLower(text))
	})
}

// Ended reports whether the action has run its course: there are replies, and the newest
// public message about it has no buttons left other than links.
func (r *Replies) Ended() bool {
	return len(r.Messages) > 0 && !slices.ContainsFunc(r.subject.Buttons, func(button slacksim.Button) bool { return button.URL == "" })
}
