package linux

import (
	"bytes"
	"embed"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"example.com/muster/internal/guest/reply"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

//go:embed scripts/*.sh scripts/lib/*.sh
var scripts embed.FS

// commandLine never varies, and means the same to every login shell.
const commandLine = `/bin/sh -c 'read -r muster && eval "$(printf %s "$muster" | base64 -d)"'`

// echoedValue is a line of the request that may hold a secret, as a shell repeats it.
var echoedValue = regexp.MustCompile(`(arg|command|content|env|url)=\S+`)

// arguments are names and values, in order. A list repeats its name.
type arguments [][2]string

// with adds a single value, unless it is empty.
func (a arguments) with(name, value string) arguments {
	if value == "" {
		return a
	}
	return a.list(name, value)
}

func (a arguments) list(name string, values ...string) arguments {
	for _, value := range values {
		a = append(a, [2]string{name, value})
	}
	return a
}

// encode returns the stdin for c.
func encode(c call, expect machine.Identity) (io.Reader, error) {
	script, err := assemble(c.operation)
	if err != nil {
		return nil, machine.Fail(machine.Internal, "preparing the guest script %s: %v", c.operation, err).
			WithRemedy("This is a fault in Muster: please report it.")
	}
	request := bytes.NewBufferString(base64.StdEncoding.EncodeToString(script) + "\n")
	header := arguments{}.with("operation", c.operation).with("uuid", strings.ToLower(expect.UUID))
	for _, mac := range expect.MACs {
		header = header.with("mac", strings.ToLower(mac))
	}
	for _, argument := range slices.Concat(header, c.arguments) {
		name := argument[0]
		value := argument[1]
		if strings.ContainsRune(value, 0) {
			return nil, machine.Fail(machine.BadInput, "a value for the guest (%s of %s) has a NUL character, which a shell cannot hold", name, c.operation).
				WithRemedy("Remove it from the profile.")
		}
		fmt.Fprintf(request, "%s=%s\n", name, base64.StdEncoding.EncodeToString([]byte(value)))
	}
	request.WriteByte('\n')
	if c.payload == nil {
		return request, nil
	}
	return io.MultiReader(request, c.payload), nil
}

// assemble joins what every script shares and last the operation, as that one runs.
func assemble(operation string) ([]byte, error) {
	shared, err := fs.Glob(scripts, "scripts/lib/*.sh")
	if err != nil {
		return nil, err
	}
	var script []byte
	for _, name := range slices.Concat([]string{"scripts/common.sh"}, shared, []string{"scripts/" + operation + ".sh"}) {
		part, err := scripts.ReadFile(name)
		if err != nil {
			return nil, err
		}
		script = append(script, part...)
	}
	return script, nil
}

// decoder reads the replies of the shell scripts.
func decoder() reply.Decoder {
	return reply.Decoder{
		Classify:    classify,
		ShellErrors: shellErrors,
		NoReplyRemedy: "A restart of the guest can cause this once. If it persists, put right what the message names, and check that " +
			"ssh_username has a working shell and an unexpired password, and that the guest's disk is not full.",
		MalformedRemedy: "Please report this as a fault in Muster, with the guest's distribution and release.",
	}
}

// shellErrors returns both output streams, without any request that the shell echoed.
func shellErrors(output transport.Output, secrets []string) string {
	printed := string(output.Stderr) + " " + string(output.Stdout)
	return reply.ScrubStderr(echoedValue.ReplaceAllString(printed, "$1=[hidden]"), secrets)
}
