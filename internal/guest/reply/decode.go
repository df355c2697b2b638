package reply

import (
	"encoding/json"
	"fmt"

	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

// Decoder turns the output of a guest's script into a result or an error. Its fields
// are the parts that differ between guest systems.
type Decoder struct {
	// Classify makes a script's own error final, a wait or retryable.
	Classify func(operation string, e Error) error
	// ShellErrors returns what the shell printed instead of a reply, without secrets.
	ShellErrors func(output transport.Output, secrets []string) string
	// NoReplyRemedy is for output without a frame, and MalformedRemedy for a result
	// that cannot be used.
	NoReplyRemedy, MalformedRemedy string
}

// Decode stores the script's result in result, which may be nil. It ignores the exit
// code: PowerShell exits 0 after some errors, and a restart of the guest can end a
// script with any code after a good reply.
func (d Decoder) Decode(operation string, output transport.Output, secrets []string, result any) error {
	frame, ok := Parse(output.Stdout)
	switch {
	case !ok:
		return d.noReply(operation, output, secrets)
	case frame.Error != nil:
		frame.Error.Message = Scrub(frame.Error.Message, secrets)
		return d.Classify(operation, *frame.Error)
	case result == nil:
		return nil
	}
	if err := json.Unmarshal(frame.Result, result); err != nil {
		return d.Malformed(operation, Scrub(err.Error(), secrets))
	}
	return nil
}

func (d Decoder) noReply(operation string, output transport.Output, secrets []string) error {
	message := fmt.Sprintf("the guest script %s ended with exit code %d and no reply", operation, output.ExitCode)
	if text := d.ShellErrors(output, secrets); text != "" {
		message += ": " + text
	}
	return machine.Fail(machine.GuestScriptFailed, "%s", message).WithRemedy("%s", d.NoReplyRemedy).Retry()
}

// Malformed returns the retryable error for a result that cannot be used.
func (d Decoder) Malformed(operation, why string) error {
	return machine.Fail(machine.GuestScriptFailed, "the reply of the guest script %s is not usable: %s", operation, why).
		WithRemedy("%s", d.MalformedRemedy).Retry()
}

// ClassifyCommon classifies the error codes that read the same on every guest system,
// and any unknown code. detail is the script's message.
func ClassifyCommon(operation, code, detail string) error {
	switch code {
	case "key-missing":
		return machine.Fail(machine.InstallFailed, "the minion's key pair is no longer in the guest: %s", detail).
			WithRemedy("Run the command again to make a new pair, with --replace-key if the master holds the old one.")
	case "not-configured":
		return machine.Fail(machine.InstallFailed, "%s came before the minion had its key and configuration: %s", operation, detail).
			WithRemedy("Run the command again.")
	}
	// A guest that is shutting down fails in many ways, so an unknown error is retried.
	return machine.Fail(machine.GuestScriptFailed, "the guest script %s failed: %s", operation, detail).
		WithRemedy("Put right what the message names in the guest or its template, then run the command again.").Retry()
}
