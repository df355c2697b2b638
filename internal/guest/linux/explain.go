package linux

import (
	"slices"
	"strings"

	"example.com/muster/internal/guest"
)

// Explain names what keeps a minion from staying up, if the evidence shows it.
func Explain(e guest.Evidence) (cause, remedy string, ok bool) {
	for _, line := range slices.Backward(e.MinionLog) {
		cause, remedy = explainLine(line)
		if cause != "" {
			return cause + `; its log says "` + strings.TrimSpace(line) + `"`, remedy, true
		}
	}
	return "", "", false
}

func explainLine(line string) (cause, remedy string) {
	has := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(line, text) })
	}
	switch {
	case has("fingerprint in the master configuration", "Does not match the authenticating master"):
		return "the minion exits because master_finger does not match the master's key",
			`Set master_finger under minion: to the value of master.pub in "salt-key -F" on the master, made with the minion's hash_type.`
	case has("The master key has changed", "Invalid master key"):
		return "the minion has cached the key of another master",
			"Check master under minion:. If it is right, delete /etc/salt/pki/minion/minion_master.pub in the guest."
	case has("has rejected this minion's public key"):
		return "the master refuses the minion's key",
			"The master has rejected this key, or holds another for this id. Look with salt-key, then run again with --replace-key if the other key is stale."
	case has("Error parsing configuration file"):
		return "the minion cannot read its configuration", "Correct the file that the log names, in the profile or in file_map."
	case has("User not found", "Failed to prepare the Salt environment for user"):
		return "the minion's user does not exist in the guest", "Create it in the template or in preflight_cmds, or remove user under minion:."
	}
	return "", ""
}
