package saltsim

import (
	"context"
	_ "embed" // for the stand-in
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"go.yaml.in/yaml/v3"
)

//go:embed standin.sh
var standIn []byte

// WriteCommands puts salt, salt-key and salt-run in dir. They are small bash scripts
// that call Commands, which must be served by plain HTTP at that host and port.
func WriteCommands(dir, host string, port int) error {
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "address"), fmt.Appendln(nil, host, port), 0o600))
	for _, name := range []string{"salt", "salt-key", "salt-run"} {
		// Nothing may start a program while its file is open for writing.
		syscall.ForkLock.RLock()
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), standIn, 0o700))
		syscall.ForkLock.RUnlock()
	}
	return err
}

// CommandStarts counts the runs of each command, which on a real master are starts
// of Python.
func (m *Master) CommandStarts() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.commandStarts)
}

// Commands returns the handler that the scripts from WriteCommands call. Before and
// DropReply apply to a command under the name of the equivalent Salt function.
func (m *Master) Commands() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestSize))
		if err != nil {
			return
		}
		name := strings.TrimPrefix(r.URL.Path, "/")
		m.mu.Lock()
		m.commandStarts[name]++
		m.mu.Unlock()
		if m.containsSecret(string(body)) {
			m.config.Violations.Addf("salt: a secret is on the command line of %s", name)
		}
		run := &invocation{ctx: r.Context(), out: w, options: map[string]string{}}
		status, err := m.runCommand(name, run, strings.Split(strings.TrimSuffix(string(body), "\x00"), "\x00"))
		if err != nil {
			m.config.Violations.Addf("salt: %s: %v", name, err)
			run.print("err", err.Error())
			status = 64
		}
		run.print("exit", fmt.Sprint(status))
	})
}

func (m *Master) runCommand(name string, run *invocation, arguments []string) (status int, err error) {
	flags := []string{}
	valued := []string{"-c", "--out", "--out-indent"}
	var program func(*invocation) (int, error)
	switch name {
	case "salt":
		program = m.saltCommand
		flags = []string{"-L", "--static", "--async", "--show-jid"}
		valued = append(valued, "-t")
	case "salt-key":
		program = m.keyCommand
		flags = []string{"-L", "-y"}
		valued = append(valued, "-p", "-f", "-a", "-d")
	case "salt-run":
		program = m.runnerCommand
	default:
		return 0, notModelled("this command")
	}
	if err := run.parse(arguments, flags, valued); err != nil {
		return 0, err
	}
	if run.options["--out"] != "json" && !run.has("--async") {
		return 0, notModelled("any output but --out=json")
	}
	if m.config.ConfigDir != "" && run.options["-c"] != m.config.ConfigDir {
		return 0, fmt.Errorf("without -c %s, it would work on another master", m.config.ConfigDir)
	}
	return program(run)
}

// invocation is one run of a command.
type invocation struct {
	ctx      context.Context
	out      http.ResponseWriter
	options  map[string]string
	operands []string
}

func (i *invocation) parse(arguments, flags, valued []string) error {
	for len(arguments) > 0 {
		argument := arguments[0]
		arguments = arguments[1:]
		option, value, joined := strings.Cut(argument, "=")
		switch {
		case !strings.HasPrefix(argument, "-"):
			i.operands = append(i.operands, argument)
		case slices.Contains(flags, argument), slices.Contains(valued, option) && joined:
			i.options[option] = value
		case slices.Contains(valued, option) && len(arguments) > 0:
			i.options[option] = arguments[0]
			arguments = arguments[1:]
		default:
			return notModelled("the option " + option)
		}
	}
	return nil
}

func (i *invocation) has(option string) bool {
	_, ok := i.options[option]
	return ok
}

func (i *invocation) print(stream, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(i.out, stream, line)
	}
	_ = http.NewResponseController(i.out).Flush() // a command that was killed needs no output
}

// printJSON prints a value as Salt's json outputter does.
func (i *invocation) printJSON(value any) {
	text, _ := json.MarshalIndent(value, "", "    ") // the values are plain data
	if i.options["--out-indent"] == "-1" {
		text, _ = json.Marshal(value)
	}
	i.print("out", string(text))
}

// parseArguments reads a function's arguments as Salt does: NAME=VALUE is a named
// one, and each value is YAML if it can be.
func parseArguments(operands []string) (positional []any, named object) {
	positional = []any{}
	named = object{}
	for _, operand := range operands {
		if found := regexp.MustCompile(`^([A-Za-z_][\w.-]*)=(.*)$`).FindStringSubmatch(operand); found != nil {
			named[found[1]] = yamlValue(found[2])
		} else {
			positional = append(positional, yamlValue(operand))
		}
	}
	return positional, named
}

func yamlValue(text string) any {
	var value any
	// Salt parses a job id as a number, and then turns it back into a string.
	if regexp.MustCompile(`^\d{20}$`).MatchString(text) || yaml.Unmarshal([]byte(text), &value) != nil {
		return text
	}
	return value
}
