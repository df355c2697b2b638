package slacksim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Block Kit's limits, in items or characters.
const (
	maxBlocks      = 50
	maxSectionText = 3000
	maxFields      = 10
	maxFieldText   = 2000
	maxHeaderText  = 150
	maxContext     = 10
	maxActions     = 25
	maxLabel       = 75
	maxValue       = 2000
	maxID          = 255
	maxButtonURL   = 3000
)

type block struct {
	Type      string            `json:"type"`
	BlockID   string            `json:"block_id"`
	Text      *textObject       `json:"text"`
	Fields    []*textObject     `json:"fields"`
	Accessory json.RawMessage   `json:"accessory"`
	Elements  []json.RawMessage `json:"elements"`
}

type textObject struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Verbatim bool   `json:"verbatim"`
}

// layout is the result of rendering a message's blocks.
type layout struct {
	lines   []string
	buttons []Button
	markups []markup
	// problems are the rules that the current block breaks.
	problems []error
}

// renderBlocks renders blocks as text, and returns an error for any that Slack would
// refuse.
func renderBlocks(raw json.RawMessage) (layout, error) {
	var (
		l      layout
		blocks []block
		ids    []string
	)
	if len(raw) == 0 {
		return l, nil
	}
	if err := json.Unmarshal(raw, &blocks); err != nil {
		return l, err
	}
	if len(blocks) > maxBlocks {
		return l, fmt.Errorf("a message has %d blocks, and %d are allowed", len(blocks), maxBlocks)
	}
	for i, b := range blocks {
		l.checkLength("block_id", utf8.RuneCountInString(b.BlockID), 0, maxID)
		b.BlockID = cmp.Or(b.BlockID, fmt.Sprintf("auto%d", i))
		if slices.Contains(ids, b.BlockID) {
			l.failf("the block_id %q is used twice", b.BlockID)
		}
		ids = append(ids, b.BlockID)
		l.add(b)
		if err := errors.Join(l.problems...); err != nil {
			return l, fmt.Errorf("block %d (%s): %w", i, b.Type, err)
		}
	}
	return l, nil
}

func (l *layout) add(b block) {
	switch b.Type {
	case "section":
		l.addSection(b)
	case "header":
		l.lines = append(l.lines, l.plain("text", b.Text, maxHeaderText))
	case "divider":
		l.lines = append(l.lines, "---")
	case "context":
		l.checkLength("elements", len(b.Elements), 1, maxContext)
		l.addRow(b.Elements, func(raw json.RawMessage) string {
			var text *textObject
			l.decode(raw, &text)
			return l.text("text", text, maxSectionText)
		})
	case "actions":
		l.checkLength("elements", len(b.Elements), 1, maxActions)
		l.addRow(b.Elements, func(raw json.RawMessage) string { return l.button(b.BlockID, raw) })
	default:
		l.failf("the lab has no such block")
	}
}

func (l *layout) addSection(b block) {
	l.checkLength("fields", len(b.Fields), 0, maxFields)
	if b.Text != nil || len(b.Fields) == 0 {
		l.lines = append(l.lines, l.text("text", b.Text, maxSectionText))
	}
	for _, field := range b.Fields {
		l.lines = append(l.lines, l.text("field", field, maxFieldText))
	}
	if b.Accessory != nil {
		l.lines = append(l.lines, l.button(b.BlockID, b.Accessory))
	}
}

func (l *layout) addRow(elements []json.RawMessage, show func(json.RawMessage) string) {
	var row []string
	for _, element := range elements {
		row = append(row, show(element))
	}
	l.lines = append(l.lines, strings.Join(row, "  "))
}

func (l *layout) button(blockID string, raw json.RawMessage) string {
	var element struct {
		Type, Value, URL, Style string
		Text                    *textObject
		ActionID                string `json:"action_id"`
	}
	l.decode(raw, &element)
	if element.Type != "button" {
		l.failf("the lab has no element %q", element.Type)
	}
	if !slices.Contains([]string{"", "primary", "danger"}, element.Style) {
		l.failf("there is no style %q", element.Style)
	}
	l.checkLength("value", utf8.RuneCountInString(element.Value), 0, maxValue)
	l.checkLength("action_id", utf8.RuneCountInString(element.ActionID), 0, maxID)
	l.checkLength("url", utf8.RuneCountInString(element.URL), 0, maxButtonURL)
	button := Button{
		Label:    l.plain("label", element.Text, maxLabel),
		URL:      element.URL,
		ActionID: element.ActionID,
		BlockID:  blockID,
		Value:    element.Value,
	}
	sameID := func(b Button) bool { return b.BlockID == blockID && b.ActionID == button.ActionID }
	if button.ActionID != "" && slices.ContainsFunc(l.buttons, sameID) {
		l.failf("the action_id %q is used twice", button.ActionID)
	}
	l.buttons = append(l.buttons, button)
	if button.URL != "" {
		return fmt.Sprintf("[%s](%s)", button.Label, button.URL)
	}
	return "[" + button.Label + "]"
}

func (l *layout) plain(what string, text *textObject, most int) string {
	if text != nil && text.Type != "plain_text" {
		l.failf("%s must be plain_text", what)
	}
	return l.text(what, text, most)
}

func (l *layout) text(what string, text *textObject, most int) string {
	if text == nil {
		l.failf("%s is missing", what)
		return ""
	}
	l.checkLength(what, utf8.RuneCountInString(text.Text), 1, most)
	switch text.Type {
	case "mrkdwn":
		l.markups = append(l.markups, markup{text: text.Text, bareLinks: !text.Verbatim, bareNames: !text.Verbatim})
		return readable(text.Text)
	case "plain_text":
		return unescape(text.Text)
	}
	l.failf("%s has the type %q", what, text.Type)
	return ""
}

func (l *layout) decode(raw json.RawMessage, into any) {
	l.problems = append(l.problems, json.Unmarshal(raw, into))
}

func (l *layout) checkLength(what string, size, least, most int) {
	if size < least || size > most {
		l.failf("%s has a length of %d, and %d to %d is allowed", what, size, least, most)
	}
}

func (l *layout) failf(format string, args ...any) {
	l.problems = append(l.problems, fmt.Errorf(format, args...))
}
