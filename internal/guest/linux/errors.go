package linux

import (
	"example.com/muster/internal/guest/reply"
	"example.com/muster/machine"
)

// classify turns a script's error into a final failure, a wait or a retryable outage.
func classify(operation string, e reply.Error) error {
	fail := func(code machine.Code, what, remedy string) *machine.Failure {
		return machine.Fail(code, "%s: %s", what, e.Message).WithRemedy("%s", remedy)
	}
	switch e.Code {
	case "wrong-guest":
		return fail(machine.WrongGuest, "another machine answers at this address, and was left alone",
			"Check ssh_host and ipconfig0, and that no other machine or stale DHCP lease has this address.")
	case "not-admin":
		return fail(machine.GuestLoginFailed, "the login is not root", "Set sudo: True, or log on as root.")
	case "unsupported":
		return fail(machine.GuestScriptFailed, "the guest lacks something that Muster needs", "Add it to the template.")
	case "locked":
		return fail(machine.TimedOut, "the guest stayed too busy for "+operation,
			"Let the other run or the install finish, or restart the guest, then run the command again.").
			Waiting("other work in the guest to finish")

	case "time-zone-unknown":
		return fail(machine.CustomizationFailed, "the time zone was refused", "Set the profile's time zone to one that `timedatectl list-timezones` lists in the guest.")
	case "rename-failed":
		return fail(machine.CustomizationFailed, "the host name could not be set", "Check that /etc/hostname and /etc/hosts can be written, or set computer_name: keep.")

	case "upload-corrupt":
		return fail(machine.InstallFailed, "a file did not arrive intact",
			"Check the guest's free disk space, and that the file on the worker does not change during a run.").Retry()
	case "file-refused":
		return fail(machine.InstallFailed, "a file of file_map could not be written", "Correct its path in file_map.")
	case "download-failed":
		failure := fail(machine.InstallFailed, "the guest could not fetch the script",
			"Check that the guest can reach the URL in script and trusts its certificate, or give a file on the worker.")
		if reply.IsPermanentStatus(e.Number) {
			return failure
		}
		return failure.Retry()
	case "hash-mismatch":
		return fail(machine.InstallerRejected, "the script does not have the required SHA-256, and was not run", "Check the URL in script against the SHA-256 in the profile.")

	case "not-installed":
		return fail(machine.InstallFailed, "Salt is not installed in the guest", "Give the profile a script or packages that install it, and run the command again.")
	case "id-overridden":
		return fail(machine.InstallFailed, "the minion would start under another id",
			"Remove id from that file in the guest, and from the file_map, preflight_cmds or script_args that put it there.")
	}
	return reply.ClassifyCommon(operation, e.Code, e.Message)
}
