package windows

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/muster/internal/guest"
)

// groupLookupError is the last line of Python's traceback, such as
// pywintypes.error: (1722, 'NetUserGetLocalGroups', 'The RPC server is unavailable.')
var groupLookupError = regexp.MustCompile(`\((\d+), u?['"]NetUserGetLocalGroups['"]`)

const skipLookupRemedy = `set "verify_env: False" under minion:, which should skip the lookup, or run the minion as LocalSystem`

// Explain names what keeps a minion from staying up, if the evidence shows it.
func Explain(e guest.Evidence) (cause, remedy string, ok bool) {
	account := cmp.Or(e.Service.Account, "its account")
	if e.Service.StartError == errServiceLogon || e.Service.StartError == errInvalidAccount {
		return fmt.Sprintf("Windows could not log the service on as %s (error %d)", account, e.Service.StartError), logonRemedy(account), true
	}
	for _, line := range slices.Backward(e.MinionLog) {
		cause, remedy = explainLine(line, account, e.Version)
		if cause != "" {
			return cause + `; its log says "` + strings.TrimSpace(line) + `"`, remedy, true
		}
	}
	return "", "", false
}

func explainLine(line, account, version string) (cause, remedy string) {
	if match := groupLookupError.FindStringSubmatch(line); match != nil {
		number, _ := strconv.Atoi(match[1]) // out of range is just another unknown error
		return fmt.Sprintf("the minion exits at start because Windows cannot list the groups of %s (error %s from NetUserGetLocalGroups)", account, match[1]),
			groupLookupRemedy(number, version)
	}
	switch {
	case strings.Contains(line, "fingerprint in the master configuration"), strings.Contains(line, "Does not match the authenticating master"):
		return "the minion exits because master_finger does not match the master's key",
			`Set master_finger under minion: to the value of master.pub in "salt-key -F" on the master, made with the minion's hash_type.`
	case strings.Contains(line, "The master key has changed"), strings.Contains(line, "Invalid master key"):
		return "the minion has cached the key of another master",
			`Check master under minion:. If it is right, delete conf\pki\minion\minion_master.pub under Salt's root in the guest.`
	case strings.Contains(line, "has rejected this minion's public key"):
		return "the master refuses the minion's key",
			"The master has rejected this key, or holds another for this id. Look with salt-key, then run again with --replace-key if the other key is stale."
	}
	return "", ""
}

func logonRemedy(account string) string {
	const right = `that no domain policy takes "Log on as a service" away from it.`
	if strings.HasSuffix(account, "$") {
		return "Check that this computer may fetch the gMSA's password (PrincipalsAllowedToRetrieveManagedPassword), and " + right
	}
	return "Check the password of the profile's service account, that the account is neither disabled nor locked out, and " + right
}

func groupLookupRemedy(number int, version string) string {
	access := "let the guest reach a domain controller of the account's domain"
	if number == errAccessDenied {
		access = "let the account read its own group memberships in its domain"
	}
	var fixed int
	var upgrade string
	switch number {
	case errAccessDenied, errRPCUnavailable, errNoController:
		fixed = 3000
		upgrade = "Salt 3000 or later, which survives this error"
	case errNoSuchDomain:
		fixed = 3006
		upgrade = "Salt 3006 or later (3003 probably survives this error too)"
	}
	if v := parseRelease(version); upgrade != "" && (v == nil || v.before(fixed)) {
		return fmt.Sprintf("Set win_installer to %s. Otherwise %s, %s.", upgrade, access, skipLookupRemedy)
	}
	return fmt.Sprintf("A newer Salt is not known to help here: %s, %s.", access, skipLookupRemedy)
}

// AccountRisk warns when a minion of that version is known to restart for ever
// under such an account whenever the account's domain does not answer.
func AccountRisk(version, account string, skipsVerifyEnv bool) (warning string, ok bool) {
	v := parseRelease(version)
	if skipsVerifyEnv || !isDomainAccount(account) || !v.before(3003) {
		return "", false
	}
	numbers := "error 1355"
	if v.before(3000) {
		numbers = "errors 5, 1355, 1722 and 2453"
	}
	return fmt.Sprintf("Salt %s restarts for ever under %s if that account's domain cannot be asked for its groups (%s from NetUserGetLocalGroups): "+
		"set win_installer to Salt 3006 or later, %s", version, account, numbers, skipLookupRemedy), true
}

func isDomainAccount(account string) bool {
	domain, _, qualified := strings.Cut(strings.ToUpper(account), `\`)
	if qualified {
		return !slices.Contains([]string{".", "NT AUTHORITY", "NT SERVICE"}, domain)
	}
	return strings.Contains(account, "@") || strings.HasSuffix(account, "$")
}
