package slacksim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Slack cuts a posted text at maxText, and refuses an edited one past maxEditedText.
const (
	maxText       = 40_000
	maxEditedText = 4_000
)

// Message is one of the app's messages, in its current state.
type Message struct {
	TS       string `json:"ts"`
	ThreadTS string `json:"thread_ts,omitempty"`
	// OnlyFor is the user who sees an ephemeral message.
	OnlyFor string `json:"only_for,omitempty"`
	// Text is what a reader sees, blocks and buttons included.
	Text    string   `json:"text"`
	Buttons []Button `json:"buttons,omitempty"`
	// Earlier has the Text before each edit, oldest first.
	Earlier []string `json:"earlier,omitempty"`
	// Posted and Changed are sequence numbers, comparable with Delivery.Serial.
	Posted  int `json:"posted"`
	Changed int `json:"changed"`

	// Fallback and Blocks are as the app sent them.
	Fallback string          `json:"-"`
	Blocks   json.RawMessage `json:"-"`

	editWindowClosed bool
}

// Button is a button in a message. A click on one with a URL only opens the URL.
type Button struct {
	Label    string `json:"label"`
	URL      string `json:"url,omitempty"`
	ActionID string `json:"-"`
	BlockID  string `json:"-"`
	Value    string `json:"-"`
}

// VisibleTo reports whether the user can see the message.
func (m Message) VisibleTo(user string) bool { return m.OnlyFor == "" || m.OnlyFor == user }

// Button finds a button by its label, in any case, or else by the label's start.
func (m Message) Button(label string) (Button, bool) {
	for _, matches := range []func(string, string) bool{strings.EqualFold, strings.HasPrefix} {
		for _, button := range m.Buttons {
			if matches(strings.ToLower(button.Label), strings.ToLower(label)) {
				return button, true
			}
		}
	}
	return Button{}, false
}

// draft is a message as the app sends it: through the Web API, a response_url or an
// acknowledgement.
type draft struct {
	Channel         string          `json:"channel"`
	TS              string          `json:"ts"`
	ThreadTS        string          `json:"thread_ts"`
	User            string          `json:"user"`
	Text            string          `json:"text"`
	Blocks          json.RawMessage `json:"blocks"`
	Attachments     json.RawMessage `json:"attachments"`
	Parse           string          `json:"parse"`
	LinkNames       any             `json:"link_names"`
	ResponseType    string          `json:"response_type"`
	ReplaceOriginal bool            `json:"replace_original"`
	DeleteOriginal  bool            `json:"delete_original"`
}

// errorCode is one of Slack's error codes, or "" for success.
type errorCode string

// refusef records a violation, and returns the code that Slack answers it with.
func (w *Workspace) refusef(code errorCode, format string, args ...any) errorCode {
	w.addViolation("%s: %s", code, fmt.Sprintf(format, args...))
	return code
}

// compose checks a draft, and lays it out as a reader would see it.
func (w *Workspace) compose(d draft, textLimit int) (Message, errorCode) {
	for _, secret := range w.config.Secrets {
		quoted, _ := json.Marshal(secret)
		if strings.Contains(d.Text, secret) || strings.Contains(string(d.Blocks), strings.Trim(string(quoted), `"`)) {
			w.addViolation("a message holds a secret")
		}
	}
	if !slices.Contains([]string{"", "null", "[]"}, string(d.Attachments)) {
		return Message{}, w.refusef("invalid_attachments", "the lab has no legacy attachments")
	}
	rendered, err := renderBlocks(d.Blocks)
	switch length := utf8.RuneCountInString(d.Text); {
	case err != nil:
		return Message{}, w.refusef("invalid_blocks", "%v", err)
	case length == 0 && len(rendered.lines) == 0:
		return Message{}, w.refusef("no_text", "a message has neither text nor blocks")
	case length > textLimit:
		return Message{}, w.refusef("msg_too_long", "a text has %d characters, and %d are allowed", length, textLimit)
	}
	// In a message with blocks, the text is used only for notifications, where no URL
	// becomes a link.
	top := markup{
		text: d.Text, bareLinks: len(rendered.lines) == 0,
		bareNames: d.Parse == "full" || slices.Contains([]string{"1", "true"}, fmt.Sprint(d.LinkNames)),
	}
	for _, live := range w.userInput.injected(append(rendered.markups, top), rendered.buttons) {
		w.addViolation("a message has a live %s", live)
	}
	message := Message{Text: strings.Join(rendered.lines, "\n"), Buttons: rendered.buttons, Fallback: d.Text, Blocks: d.Blocks}
	if len(rendered.lines) == 0 {
		message.Text = readable(d.Text)
		message.Blocks = nil
	}
	return message, ""
}

// post adds a message, which is ephemeral if onlyFor names a user.
func (w *Workspace) post(d draft, onlyFor string) (*Message, errorCode) {
	message, refused := w.compose(d, maxText)
	if refused != "" {
		return nil, refused
	}
	serial := w.nextSerial()
	message.TS = fmt.Sprintf("%d.%06d", w.now().Unix(), serial)
	message.ThreadTS = d.ThreadTS
	message.OnlyFor = onlyFor
	message.Posted = serial
	message.Changed = serial
	w.messages = append(w.messages, &message)
	return &message, ""
}

// edit replaces the whole message, so an edit without blocks removes the blocks.
func (w *Workspace) edit(message *Message, d draft) errorCode {
	edited, refused := w.compose(d, maxEditedText)
	if refused != "" {
		return refused
	}
	message.Earlier = append(slices.Clip(message.Earlier), message.Text)
	message.Text = edited.Text
	message.Buttons = edited.Buttons
	message.Fallback = edited.Fallback
	message.Blocks = edited.Blocks
	message.Changed = w.nextSerial()
	return ""
}

func (w *Workspace) find(ts string) *Message {
	for _, message := range w.messages {
		if message.TS == ts {
			return message
		}
	}
	return nil
}
