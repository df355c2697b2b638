package chat

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"example.com/muster/internal/chat/access"
	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// Message is what a platform shows. Every string in it is plain text, which may
// quote a user or a guest, and must never be read as markup.
type Message struct {
	Title string `json:"title"`
	Parts []Part `json:"parts"`
	// Notify is a person who should be told of the message.
	Notify machine.Person `json:"notify,omitzero"`
	// Plans has the digest of each plan that is shown, whole, for approval.
	Plans []string `json:"-"`
}

// Part is a paragraph, and what belongs to it.
type Part struct {
	Text   string   `json:"text,omitempty"`
	People []Credit `json:"people,omitempty"`
	// Link leads to the Temporal UI. It is made from the configuration and ids alone.
	Link    string   `json:"link,omitempty"`
	Buttons []Button `json:"buttons,omitempty"`
}

// Credit says what somebody did, as "Approved by".
type Credit struct {
	Role string `json:"role"`
	machine.Person
}

// Button sends Command in the name of whoever presses it.
type Button struct {
	Label   string `json:"label"`
	Command string `json:"command"`
	// Style is "primary", "danger" or empty.
	Style string `json:"style,omitempty"`
}

// String lays the message out for a platform that has only text.
func (m Message) String() string {
	lines := []string{m.Title}
	for _, part := range m.Parts {
		lines = append(lines, part.Text)
		for _, credit := range part.People {
			lines = append(lines, credit.Role+" "+credit.String())
		}
		lines = append(lines, part.Link)
		for _, button := range part.Buttons {
			lines = append(lines, button.Label+": "+button.Command)
		}
	}
	text := strings.Join(lines, "\n")
	nonEmpty := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	return strings.Join(nonEmpty, "\n")
}

// Notice is a message of one paragraph.
func Notice(title, text string) Message {
	return Message{Title: clip(title, maxTitleSize), Parts: []Part{{Text: clip(text, maxFailureSize)}}}
}

// Refused is the message for a command that was refused.
func Refused(failure *machine.Failure) Message {
	return Message{Title: "Refused", Parts: []Part{{Text: explain(failure, maxFailureSize)}}}
}

// HelpFor lists the commands, and says which of them user may use.
func HelpFor(rules access.Rules, user string) Message {
	var lines, allowed []string
	for _, s := range syntaxes() {
		lines = append(lines, s.String()+" — "+s.does)
		if rules.Grant(user, s.verb).Any() {
			allowed = append(allowed, string(s.verb))
		}
	}
	if len(allowed) == 0 {
		allowed = []string{"only help, until an administrator lists that id under muster: chat: access"}
	}
	return Message{Title: "Muster's commands", Parts: []Part{
		{Text: strings.Join(lines, "\n")},
		{Text: fmt.Sprintf("Your user id is %s. You may use %s.", display.OneLine(user), strings.Join(allowed, ", "))},
	}}
}

// explain formats a failure within limit. It shortens the cause to leave room for the
// remedy.
func explain(failure *machine.Failure, limit int) string {
	remedy := clip(failure.Remedy, limit/2)
	if remedy != "" {
		remedy = "\nRemedy: " + remedy
	}
	return clip(failure.Error(), limit-Size(remedy)) + remedy
}

// Size is the length of text on a platform that must escape &, < and >.
func Size(text string) int {
	return utf8.RuneCountInString(text) + 4*(strings.Count(text, "&")+strings.Count(text, "<")+strings.Count(text, ">"))
}

// Cut splits text after the longest start whose Size is at most limit.
func Cut(text string, limit int) (start, rest string) {
	size := 0
	for i, r := range text {
		size += Size(string(r))
		if size > limit {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// clip cleans text, and shortens it to a Size of limit.
func clip(text string, limit int) string {
	text = display.Clean(text)
	if Size(text) > limit {
		start, _ := Cut(text, limit-1)
		return start + "…"
	}
	return text
}
