package fastguest

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	bootstrapPrefix = "powershell.exe -NoLogo -NoProfile -NonInteractive -ExecutionPolicy Bypass -EncodedCommand "
	maxCommandLine  = 8191
	maxPayloadLine  = 196_608
	// progress is what PowerShell puts on stderr even when all is well.
	progress = `#< CLIXML` + "\r\n" + `<Objs Version="1.1.0.1" xmlns="http://schemas.microsoft.com/powershell/2004/04">` +
		`<Obj S="progress" RefId="0"><MS><PR N="Record"><AV>Preparing modules for first use.</AV></PR></MS></Obj></Objs>`
)

type request struct {
	Operation string `json:"operation"`
	Expect    struct {
		UUID string   `json:"uuid"`
		MACs []string `json:"macs"`
	} `json:"expect"`
	Arguments json.RawMessage `json:"arguments"`

	payload []byte
}

// refusal is a script's coded error.
type refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Number  int    `json:"number,omitempty"`
}

// object is a script's result.
type object = map[string]any

// script is the model of one operation. It runs under the guest's lock.
type script struct {
	readOnly bool
	run      func(*Guest, request) (object, *refusal)
}

func findScript(operation string) (script, bool) {
	s, ok := map[string]script{
		"inspect":        {true, taking((*Guest).inspect)},
		"service":        {true, taking((*Guest).sampleService)},
		"diagnose":       {true, taking((*Guest).diagnose)},
		"read-config":    {true, taking((*Guest).readConfig)},
		"setup-log":      {true, taking((*Guest).setupLog)},
		"stop-inherited": {false, taking((*Guest).stopInherited)},
		"set-network":    {false, taking((*Guest).setNetwork)},
		"customize":      {false, taking((*Guest).customize)},
		"reboot":         {false, taking((*Guest).reboot)},
		"seed-key":       {false, taking((*Guest).seedKey)},
		"install-status": {false, taking((*Guest).installStatus)},
		"upload":         {false, (*Guest).upload},
		"download":       {false, taking((*Guest).download)},
		"install-start":  {false, taking((*Guest).installStart)},
		"install-finish": {false, taking((*Guest).installFinish)},
		"configure":      {false, taking((*Guest).configure)},
		"remove-staging": {false, taking((*Guest).removeStaging)},
		"start-minion":   {false, taking((*Guest).startMinion)},
		"restore-minion": {false, taking((*Guest).restoreMinion)},
		"stop-minion":    {false, taking((*Guest).stopMinion)},
	}[operation]
	return s, ok
}

// none is the arguments of a script that has none.
type none struct{}

// taking decodes a script's arguments, refusing any that the protocol lacks.
func taking[A any](run func(*Guest, A) (object, *refusal)) func(*Guest, request) (object, *refusal) {
	return func(g *Guest, r request) (object, *refusal) {
		var arguments A
		if err := decodeStrictly(r.Arguments, &arguments); err != nil {
			return nil, g.misuse("the arguments of %s break the protocol: %v", r.Operation, err)
		}
		return run(g, arguments)
	}
}

func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

func (g *Guest) misuse(format string, args ...any) *refusal {
	g.config.Violations.Addf(format, args...)
	return &refusal{Code: "script-failed", Message: fmt.Sprintf(format, args...)}
}

// Execute runs a command line. The only program is Muster's bootstrap.
func (g *Guest) Execute(ctx context.Context, commandLine string, stdin io.Reader, stdout, stderr io.Writer) int {
	g.mu.Lock()
	started := g.boot
	g.mu.Unlock()
	if !g.checkCommandLine(commandLine) {
		fmt.Fprint(stderr, "The command is not recognized as an internal or external command.\r\n")
		return 1
	}
	r, err := readRequest(stdin)
	if err != nil {
		if errors.Is(err, errBadInput) {
			g.config.Violations.Addf("%v", err)
		}
		return 1
	}

	g.mu.Lock()
	if ctx.Err() != nil || started == nil || g.boot != started || !started.up {
		g.mu.Unlock()
		return 1 // the process went with its shell or its boot
	}
	reply := object{}
	switch result, refused := g.dispatch(r); {
	case refused != nil:
		reply["error"] = refused
	case result == nil:
		reply["result"] = object{}
	default:
		reply["result"] = result
	}
	text, _ := json.Marshal(reply) // results hold only plain values
	g.mu.Unlock()

	fmt.Fprint(stderr, progress)
	fmt.Fprintf(stdout, "MUSTER-BEGIN %s MUSTER-END\r\n", base64.StdEncoding.EncodeToString(text))
	return 0
}

func (g *Guest) checkCommandLine(commandLine string) bool {
	encoded, isBootstrap := strings.CutPrefix(commandLine, bootstrapPrefix)
	wide, err := base64.StdEncoding.DecodeString(encoded)
	var units []uint16
	for ; len(wide) >= 2; wide = wide[2:] {
		units = append(units, binary.LittleEndian.Uint16(wide))
	}
	visible := commandLine + "\n" + string(utf16.Decode(units))
	if slices.ContainsFunc(g.secrets(), func(secret string) bool { return strings.Contains(visible, secret) }) {
		g.config.Violations.Addf("a secret is on a command line")
	}
	if len(commandLine) > maxCommandLine {
		g.config.Violations.Addf("a command line has %d characters, more than cmd.exe takes", len(commandLine))
		return false
	}
	return isBootstrap && err == nil && len(units) > 0
}

var errBadInput = errors.New("a script's stdin breaks the protocol")

// readRequest reads up to the empty line. Input that is cut short is no violation.
func readRequest(stdin io.Reader) (request, error) {
	var r request
	reader := bufio.NewReader(stdin)
	for number := 1; ; number++ {
		line, err := reader.ReadString('\n')
		if err != nil {
			return r, err
		}
		content, err := base64.StdEncoding.DecodeString(line)
		switch {
		case err != nil || (len(content) == 0 && number <= 2) || (len(content) > maxPayloadLine && number > 2):
			return r, fmt.Errorf("%w: line %d is empty, too long or not base64", errBadInput, number)
		case len(content) == 0:
			return r, nil
		case number == 1:
			if err := decodeStrictly(content, &r); err != nil {
				return r, fmt.Errorf("%w: %w", errBadInput, err)
			}
		case number > 2:
			r.payload = append(r.payload, content...)
		}
	}
}

func (g *Guest) dispatch(r request) (object, *refusal) {
	s, ok := findScript(r.Operation)
	if !ok {
		return nil, g.misuse("there is no guest script %q", r.Operation)
	}
	if !g.isExpected(r) {
		return nil, &refusal{Code: "wrong-guest", Message: fmt.Sprintf("this is %s with %s", g.hardware.UUID, strings.Join(g.hardware.MACs, ", "))}
	}
	if !s.readOnly && !g.ownsRecord() {
		g.registry.remove(recordKey)
		g.disk.remove(staging)
		g.setRecord("Uuid", g.hardware.UUID)
	}
	return s.run(g, r)
}

func (g *Guest) isExpected(r request) bool {
	uuid := r.Expect.UUID
	macs := r.Expect.MACs
	if uuid == "" && len(macs) == 0 {
		return r.Operation == "inspect"
	}
	return (uuid == "" || containsFold([]string{g.hardware.UUID, swapped(g.hardware.UUID)}, uuid)) &&
		(len(macs) == 0 || slices.ContainsFunc(macs, func(mac string) bool { return containsFold(g.hardware.MACs, mac) }))
}

// swapped reverses the bytes in each of a UUID's first three fields.
func swapped(uuid string) string {
	fields := strings.Split(uuid, "-")
	for i, field := range fields[:min(3, len(fields))] {
		pairs := slices.Collect(slices.Chunk([]byte(field), 2))
		slices.Reverse(pairs)
		fields[i] = string(bytes.Join(pairs, nil))
	}
	return strings.Join(fields, "-")
}

const (
	recordKey = `HKLM\SOFTWARE\Muster`
	staging   = `C:\Program Files\Muster`
)

func (g *Guest) ownsRecord() bool {
	return g.registry.has(recordKey+`\Uuid`) && g.registry.get(recordKey+`\Uuid`) == g.hardware.UUID
}

// record reads a value of Muster's record, unless that came with a template.
func (g *Guest) record(name string) string {
	if !g.ownsRecord() {
		return ""
	}
	return g.registry.get(recordKey + `\` + name)
}

func (g *Guest) setRecord(name, value string) { g.registry.set(recordKey+`\`+name, value) }
