package display

import (
	"regexp"
	"strings"

	"example.com/muster/machine"
)

const blank = "\x00"

var (
	// incidental matches what differs between two reports of one thing.
	incidental = regexp.MustCompile(`(?i)` + strings.Join([]string{
		`UPID:\S+`, // a Proxmox task
		`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`,
		`\b[0-9a-f]{2}([:-][0-9a-f]{2}){5,}\b`, // a fingerprint or a MAC
		`\b[0-9a-f]{32,}\b`,
		`\b(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d([.,]\d+)?`,
		`\b(\d+(\.\d+)?(h|ms|m|s))+\b`,
		`\b\d+(\.\d+)?%`,
		`:\d+->`, // the local port of a connection
	}, "|"))
	vmID      = regexp.MustCompile(`(?i)\b(vm|vmid|id|pid|task|qemu|qemu-server|lock)[ /=-]\d+\b`)
	ipAddress = regexp.MustCompile(`(?i)\b\d{1,3}(\.\d{1,3}){3}\b|\b[0-9a-f]{1,4}(:[0-9a-f]{0,4}){2,7}\b`)
)

// normalize blanks out of a message what is particular to one machine, so that messages can be
// compared.
func normalize(text, name, address string) string {
	return vmID.ReplaceAllString(anonymous(text, name, address), blank)
}

// anonymous is like normalize, but keeps the ids of VMs.
func anonymous(text, name, address string) string {
	text = incidental.ReplaceAllString(strings.ToLower(text), blank)
	host, _, _ := strings.Cut(name, ".")
	for _, own := range []string{address, name, host} {
		text = blankWord(text, strings.ToLower(own))
	}
	return text
}

// blankWord blanks word where it stands alone: web1, but not the start of web10.
func blankWord(text, word string) string {
	if word == "" {
		return text
	}
	inWord := func(i int) bool {
		return i >= 0 && i < len(text) && strings.IndexByte("abcdefghijklmnopqrstuvwxyz0123456789-", text[i]) >= 0
	}
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		if strings.HasPrefix(text[i:], word) && !inWord(i-1) && !inWord(i+len(word)) {
			out.WriteString(blank)
			i += len(word) - 1
		} else {
			out.WriteByte(text[i])
		}
	}
	return out.String()
}

// cause is equal for failures that have one explanation.
type cause struct {
	code            machine.Code
	phase           machine.Phase
	message, remedy string
	// silent lists the masters that had no answer, where there are several.
	silent string
}

func causeOf(result machine.Result) cause {
	failure := result.Failure
	reduce := func(text string) string {
		switch failure.Code {
		case machine.TemplateMissing:
			// The id is the template's.
			return anonymous(text, result.Name, result.Address)
		case machine.AddressInUse, machine.NoAddress, machine.GuestUnreachable, machine.GuestLoginFailed,
			machine.GuestScriptFailed, machine.WrongGuest, machine.CustomizationFailed:
			// Any address is the guest's, though the result may not have it. Elsewhere it
			// is a server's, and tells two causes apart.
			return ipAddress.ReplaceAllString(normalize(text, result.Name, result.Address), blank)
		}
		return normalize(text, result.Name, result.Address)
	}
	c := cause{code: failure.Code, phase: result.Phase, message: reduce(statement(failure.Message)), remedy: reduce(failure.Remedy)}
	for _, master := range result.Masters {
		if !master.Answers {
			c.silent += master.Master + "\n"
		}
	}
	return c
}

// statement returns a message without the evidence under it, such as the ends of logs, which
// is never the same twice. If the first line ends in a colon, all of it is kept.
func statement(message string) string {
	first, _, _ := strings.Cut(message, "\n")
	if strings.HasSuffix(strings.TrimSpace(first), ":") {
		return message
	}
	return first
}
