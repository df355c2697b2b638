package step

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"example.com/muster/machine"
)

// shortestScrubbed keeps a one-letter password from blanking half of a message,
// which would also give it away.
const shortestScrubbed = 4

// AddSecrets has Scrub hide those secrets from now on.
func (s *Step) AddSecrets(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) >= shortestScrubbed && !slices.Contains(s.secrets, secret) {
			s.secrets = append(s.secrets, secret)
		}
	}
	// Longest first, or a secret that begins with another would keep its tail.
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
}

// Scrub hides every secret that the step has resolved so far.
func (s *Step) Scrub(text string) string {
	for _, secret := range s.secrets {
		text = strings.ReplaceAll(text, secret, "********")
	}
	return text
}

// ScrubOutput is Scrub for text that comes from a guest, which may repeat any private
// setting. Muster's own messages get only Scrub, since a grain's value may be an
// ordinary word.
func (s *Step) ScrubOutput(text string) string { return s.Private.Apply(s.Scrub(text)) }

// ScrubQuotedLog applies ScrubOutput to the lines of err after the first, which quote a log.
func (s *Step) ScrubQuotedLog(err error) error {
	var failure *machine.Failure
	if final, ok := errors.AsType[*machine.Failure](err); ok {
		failure = final
	} else if wait, ok := errors.AsType[*machine.Wait](err); ok {
		failure = &wait.Expiry
	} else if outage, ok := errors.AsType[*machine.Outage](err); ok {
		failure = &outage.Expiry
	} else {
		return err
	}
	if first, log, quotes := strings.Cut(failure.Message, "\n"); quotes {
		failure.Message = first + "\n" + s.ScrubOutput(log)
	}
	return err
}

// quotedLines and quotedLineLength keep a failure readable, and its history small.
const (
	quotedLines      = 12
	quotedLineLength = 400
)

// QuoteLog returns the end of a log. Of lines that differ only in their digits, as
// a loop's do, it keeps the last.
func QuoteLog(lines []string, scrub func(string) string) string {
	var quoted []string
	seen := map[string]bool{}
	for _, line := range slices.Backward(lines) {
		line = scrub(line) // before the cut, which could halve a secret
		shape := strings.Join(strings.FieldsFunc(line, unicode.IsDigit), "")
		if seen[shape] || len(quoted) == quotedLines {
			continue
		}
		seen[shape] = true
		if len(line) > quotedLineLength {
			line = strings.ToValidUTF8(line[:quotedLineLength], "") + "..."
		}
		quoted = append(quoted, line)
	}
	slices.Reverse(quoted)
	return strings.Join(quoted, "\n")
}
