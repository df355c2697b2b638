package transport

import (
	"strings"
	"unicode"

	"example.com/muster/machine"
)

// SplitWindowsUser splits a logon name as NTLM wants it. The domain is empty for
// user and .\user, and also for user@domain, which stays whole.
func SplitWindowsUser(name string) (domain, user string, err error) {
	domain, user, qualified := strings.Cut(name, `\`)
	if !qualified {
		domain = "."
		user = name
	}
	if domain == "" || user == "" || len(name) > 1024 || strings.Contains(user, `\`) ||
		strings.ContainsFunc(name, func(r rune) bool { return r == ':' || unicode.IsControl(r) }) {
		// The value is left out: a name with a colon may well hold a password.
		return "", "", machine.Fail(machine.BadInput, "the Windows user name is empty or malformed").
			WithRemedy(`Write win_username as user, .\user, DOMAIN\user or user@domain.`)
	}
	if domain == "." {
		domain = ""
	}
	return domain, user, nil
}
