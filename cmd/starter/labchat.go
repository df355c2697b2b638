package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/muster/internal/badinput"
	"example.com/muster/internal/display"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/slacksim"
)

const (
	// gatewayTimeout lets a gateway that has just been started connect.
	gatewayTimeout = 5 * time.Second
	// firstReplyTimeout is how long a gateway may take to say anything at all.
	firstReplyTimeout = 30 * time.Second
	// Replies have settled once none has changed for settleAfter, which is longer
	// than the three seconds that Slack wants between edits. Those that keep changing
	// are printed as they stand after settleLimit.
	settleAfter = 4 * time.Second
	settleLimit = 20 * time.Second
)

// labChatCommand is `starter lab chat`.
type labChatCommand struct {
	out *output

	dir     string
	action  lab.ChatAction
	follow  bool
	until   string
	timeout time.Duration
}

func newLabChatCommand(out *output) *cobra.Command {
	c := &labChatCommand{out: out}
	command := &cobra.Command{
		Use:   `chat --dir D --user U ("TEXT" | --click LABEL)`,
		Short: "Send a slash command through the lab's Slack, and print the replies",
		Long: `Sends "/muster TEXT" to the gateway that runs as "chatops -c D/etc", and prints
the replies once they have settled. The gateway knows the users requester and
approver; any other name is a user without access.

With --follow or --until, each edit is printed to stderr as it comes.`,
		Example: `  starter lab chat --dir /tmp/lab --user requester "up guarded-windows win01"
  starter lab chat --dir /tmp/lab --user approver --click Approve --follow
  starter lab chat --dir /tmp/lab --slack down`,
		RunE: runWith(c.run),
	}
	addLabDir(command, &c.dir)
	flags := command.Flags()
	flags.StringVar(&c.action.User, "user", "", "the Slack user's `id`")
	flags.StringVar((*string)(&c.action.Via), "via", string(slacksim.Socket), "the `way` to the gateway: socket for Socket Mode, or http for signed HTTP")
	flags.StringVar(&c.action.Click, "click", "", "press the newest button with this `label`")
	flags.BoolVar(&c.follow, "follow", false, "wait until the message has no button left to press, as when its machines are ready or have failed")
	flags.StringVar(&c.until, "until", "", "wait until a reply has this `text`")
	flags.DurationVar(&c.timeout, "timeout", 10*time.Minute, "give up on --follow or --until after this `time`")
	flags.StringVar((*string)(&c.action.Condition), "slack", "", "send nothing, and put Slack in this `condition`: down, up or edits-closed")
	completeWords(command, "user", slacksim.Requester, slacksim.Approver)
	completeWords(command, "via", string(slacksim.Socket), string(slacksim.HTTP))
	completeWords(command, "slack", string(lab.SlackDown), string(lab.SlackUp), string(lab.SlackEditsClosed))
	return command
}

func (c *labChatCommand) run(ctx context.Context, args []string) error {
	c.action.Text = strings.Join(args, " ")
	if err := c.check(len(args) > 0); err != nil {
		return err
	}
	replies, err := c.sendAndWait(ctx)
	if len(replies) == 0 {
		return err
	}
	return errors.Join(err, c.writeReplies(replies))
}

func (c *labChatCommand) check(hasText bool) error {
	action := c.action
	given := slices.DeleteFunc([]bool{hasText, action.Click != "", action.Condition != ""}, func(is bool) bool { return !is })
	switch {
	case len(given) != 1:
		return badinput.Errorf(`give one of a command's text, such as "help", --click and --slack`)
	case !slices.Contains([]lab.SlackCondition{"", lab.SlackDown, lab.SlackUp, lab.SlackEditsClosed}, action.Condition):
		return badinput.Errorf("--slack must be down, up or edits-closed, not %q", action.Condition)
	case action.Condition == "" && action.User == "":
		return badinput.Errorf("--user is needed: requester, approver, or any other name for a user without access")
	case action.Via != slacksim.Socket && action.Via != slacksim.HTTP:
		return badinput.Errorf("--via must be socket or http, not %q", action.Via)
	case c.timeout <= 0:
		return badinput.Errorf("--timeout must be above zero")
	}
	return nil
}

// sendAndWait returns the replies so far, even with an error.
func (c *labChatCommand) sendAndWait(ctx context.Context) ([]slacksim.Message, error) {
	if _, err := lab.ReadChat(ctx, c.dir); err != nil {
		return nil, badinput.Mark(err)
	}
	delivery, err := c.send(ctx)
	if err != nil || c.action.Condition != "" {
		return nil, err
	}
	replies := &lab.Replies{Dir: c.dir, Action: c.action, Delivery: delivery}
	if c.follow || c.until != "" {
		err = c.awaitEnd(ctx, replies)
	} else {
		err = awaitSettled(ctx, replies)
	}
	return replies.Messages, err
}

func (c *labChatCommand) send(ctx context.Context) (slacksim.Delivery, error) {
	for deadline := time.Now().Add(gatewayTimeout); ; time.Sleep(100 * time.Millisecond) {
		delivery, err := lab.Chat(ctx, c.dir, c.action)
		if !errors.Is(err, slacksim.ErrNoApp) {
			return delivery, err
		}
		if time.Now().After(deadline) {
			return delivery, fmt.Errorf("no gateway is connected to the lab's Slack (--via %s). "+
				"Start one, with the state folder of `starter serve`:\n  chatops -c %s --state-dir S",
				c.action.Via, filepath.Join(c.dir, "etc"))
		}
	}
}

func awaitSettled(ctx context.Context, replies *lab.Replies) error {
	began := time.Now()
	err := replies.Watch(ctx, func(slacksim.Message) {}, func(quiet time.Duration) bool {
		if len(replies.Messages) == 0 {
			return quiet > firstReplyTimeout
		}
		return quiet > settleAfter || time.Since(began) > settleLimit
	})
	if err == nil && len(replies.Messages) == 0 {
		return fmt.Errorf("the gateway acknowledged it, but has said nothing for %s", firstReplyTimeout)
	}
	return err
}

func (c *labChatCommand) awaitEnd(ctx context.Context, replies *lab.Replies) error {
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	show := func(message slacksim.Message) { writeReply(os.Stderr, message) }
	err := replies.Watch(limited, show, func(quiet time.Duration) bool {
		if c.until != "" {
			return replies.Contain(c.until)
		}
		return quiet > settleAfter && replies.Ended()
	})
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("the replies have not come to that end after %s", c.timeout)
	}
	return err
}

func (c *labChatCommand) writeReplies(replies []slacksim.Message) error {
	document := struct {
		Replies []slacksim.Message `json:"replies"`
	}{replies}
	return c.out.write(document, func(w io.Writer) {
		for _, reply := range replies {
			writeReply(w, reply)
		}
	})
}

func writeReply(w io.Writer, reply slacksim.Message) {
	heading := "Muster"
	if reply.OnlyFor != "" {
		heading += " (only visible to " + reply.OnlyFor + ")"
	}
	if len(reply.Earlier) > 0 {
		heading += " (edited)"
	}
	fmt.Fprintln(w, display.Clean(heading+":\n  "+strings.ReplaceAll(reply.Text, "\n", "\n  ")))
}
