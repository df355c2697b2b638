package reply

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const (
	hidden = "[hidden]"
	// maxQuoted bounds the guest's own text in an error.
	maxQuoted = 1000
)

var (
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|$)`)
	base64Run  = regexp.MustCompile(`[A-Za-z0-9+/]{40,}(\s+[A-Za-z0-9+/]{40,})*\s*[A-Za-z0-9+/]*=*`)
)

// ScrubStderr is Scrub for a shell's own complaints. One that takes stdin for
// commands echoes the request, secrets and all.
func ScrubStderr(text string, secrets []string) string {
	return Scrub(base64Run.ReplaceAllString(text, hidden), secrets)
}

// LogTail returns the last n lines that are not blank, each scrubbed.
func LogTail(lines []string, n int, secrets ...string) []string {
	var tail []string
	for _, line := range lines {
		line = Scrub(line, secrets)
		if line != "" {
			tail = append(tail, line)
		}
	}
	return tail[max(0, len(tail)-n):]
}

// Scrub makes a guest's text fit for an error: one bounded line without secrets.
func Scrub(text string, secrets []string) string {
	text = privateKey.ReplaceAllString(text, hidden)
	var forms []string
	for _, secret := range secrets {
		if strings.TrimSpace(secret) != "" {
			quoted, _ := json.Marshal(secret) // a string always encodes
			forms = append(forms, secret, string(quoted[1:len(quoted)-1]))
		}
	}
	// Longest first, or a secret that contains another would be left in part.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, form := range forms {
		text = wrapped(form).ReplaceAllLiteralString(text, hidden)
	}
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > maxQuoted {
		text = text[:maxQuoted] + "..."
	}
	return strings.ToValidUTF8(text, "?")
}

// wrapped matches secret even where PowerShell has broken the line inside it.
func wrapped(secret string) *regexp.Regexp {
	var letters []string
	for _, r := range strings.Join(strings.Fields(secret), "") {
		letters = append(letters, regexp.QuoteMeta(string(r)))
	}
	return regexp.MustCompile(strings.Join(letters[:min(len(letters), 4096)], `\s*`))
}
