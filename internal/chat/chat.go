// Package chat holds the commands that people type and the messages that answer
// them, apart from any platform and from Temporal.
//
// An adapter turns what its platform delivers into a Delivery for a Receiver, and
// shows each Message. A button only sends a command. Start with Parse in command.go and
// Render in render.go. Package gateway carries the commands out.
package chat

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"time"

	"example.com/muster/machine"
)

// MaxBody bounds an HTTP request or a socket's frame. A click carries the whole
// message that was clicked.
const MaxBody = 256 << 10

// The failures that only chat has.
const (
	NotAllowed  machine.Code = "not-allowed"
	RateLimited machine.Code = "rate-limited"
)

// Delivery is one command, from a person whom the platform has authenticated.
type Delivery struct {
	// Key is the same each time that the platform delivers this command.
	Key string
	Source
	Text string
	// Click is set for a button, which may be pressed again if it was refused.
	Click bool
}

// Source is who sent a command, and where the answer belongs.
type Source struct {
	From    machine.Person `json:"from"`
	Channel string         `json:"channel,omitempty"`
	// Bot is the client of the HTTP API that sent the command in the name of From.
	Bot string `json:"bot,omitempty"`
}

// RequestID names the request that d makes. Nobody can choose a Key that gives
// the id of another person's request.
func (d Delivery) RequestID() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", d.From.Origin, d.Bot, d.From.ID, d.Key))
	return hex.EncodeToString(sum[:10])
}

// requestID matches what RequestID gives.
var requestID = regexp.MustCompile(`^[0-9a-f]{20}$`)

// IsRequestID reports whether text has the form of a request's id.
func IsRequestID(text string) bool { return requestID.MatchString(text) }

// Receipt is the answer that comes within a platform's deadline.
type Receipt struct {
	// ID is set if the command has become a request, whose answer follows.
	ID string
	// Reply is for the sender alone. It is set unless the request is safely stored.
	Reply *Message
	// Failure is set if the command was refused.
	Failure *machine.Failure
}

// Receiver takes commands. Receive returns within about two seconds.
type Receiver interface {
	Receive(ctx context.Context, d Delivery) Receipt
}

// Posted is a message that can be edited.
type Posted struct {
	Channel string `json:"channel"`
	ID      string `json:"id"`
}

// Platform shows messages. Each call is one attempt.
type Platform interface {
	// Post shows a message to all who can read the source's channel.
	Post(ctx context.Context, to Source, m Message) (Posted, error)
	Edit(ctx context.Context, posted Posted, m Message) error
	// PostPrivately shows a message to the source's person alone.
	PostPrivately(ctx context.Context, to Source, m Message) error
}

// ErrUneditable means that a message is too old to edit, or has been deleted.
var ErrUneditable = errors.New("the message can no longer be edited")

// Throttled means that the platform takes no such call for a while.
type Throttled struct{ For time.Duration }

func (t Throttled) Error() string { return "rate limited for " + t.For.String() }
