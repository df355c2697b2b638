package saltyaml

import (
	"regexp"
	"strings"
)

var (
	// pemLine allows for the dashes that a word processor or a typo has changed.
	pemLine = regexp.MustCompile(`[-–—] ?(?:BEGIN|END) [A-Z0-9 ]*(?:KEY|CERTIFICATE)|(?:KEY|CERTIFICATE) ?[-–—]{2}`)

	credential = regexp.MustCompile(strings.Join([]string{
		`(?:BEGIN|END) [A-Z0-9 ]*PRIVATE KEY|PRIVATE KEY ?[-–—]{2}|PuTTY-User-Key-File`,
		// A private key's first bytes in base64: OpenSSH, RSA, PKCS #8, Ed25519, P-256.
		`(?:^|\s)(?:b3BlbnNzaC1rZXktdjE|MII[A-Za-z0-9+/]{2}[AQgw]IBA[AD]|MC4CAQAwBQYDK2V|MHcCAQEE|MIGHAgEA)`,
		// The tokens of Vault, Slack and Proxmox.
		`(?:^|\s)(?:hv[sb]\.[\w-]{20}|xox[bp]-\d|xapp-\d)|PVEAPIToken=|![\w.-]+=[0-9a-f]{8}-[0-9a-f]{4}-`,
	}, "|"))
)

// shortestCredential is the length below which a value is not searched for credentials.
const shortestCredential = 20

// HasPEM reports whether text has the first or last line of a PEM block, even a damaged one.
func HasPEM(text string) bool { return pemLine.MatchString(text) }

// HasCredential reports whether text contains something in the format of a private key
// or a token.
func HasCredential(text string) bool {
	return len(text) >= shortestCredential && credential.MatchString(text)
}

// isGuestSetting reports whether Muster only passes the value of key on to a guest. Such a
// value may rightly hold a private key or a token, and is kept out of workflow history
// anyway.
func isGuestSetting(key string) bool {
	switch strings.TrimPrefix(key, "map_") {
	case "minion", "grains", "script_env", "script_args", "preflight_cmds", "inline_script", "win_run_once":
		return true
	}
	return false
}
