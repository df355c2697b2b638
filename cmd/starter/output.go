package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"example.com/muster/internal/display"
	"example.com/muster/machine"
)

// The formats that come from salt-cloud.
const (
	nestedFormat display.Format = "nested"
	quietFormat  display.Format = "quiet"
)

// mostIndent bounds --out-indent, which multiplies the size of the output.
const mostIndent = 64

// output is how and where a command's result is written.
type output struct {
	// outputter is what --out says, and format what comes of it.
	outputter string
	format    display.Format
	// indent is nil unless --out-indent was given.
	indent *int

	path      string
	appending bool
	// file is nil where the result goes to stdout.
	file *os.File
	// written is set once the command has given a result.
	written bool

	// shape, if set, words results as salt-cloud does.
	shape func([]machine.Result) any
}

func (o *output) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&o.outputter, "out", "", "the result's `format`: text, json, yaml, nested or quiet")
	flags.StringVar(&o.path, "out-file", "", "write the result to this `file` rather than stdout")
	flags.BoolVar(&o.appending, "out-file-append", false, "add to --out-file rather than replace it")
	flags.Int("out-indent", 2, "indent JSON by `N` spaces; below 0, write it on one line")
	completeWords(root, "out", "text", "json", "yaml", "nested", "quiet")
}

// prepare finds, before anything is changed, whatever would keep the result from
// being written.
func (o *output) prepare(command *cobra.Command) (err error) {
	if o.format, err = formatOf(o.outputter); err != nil {
		return err
	}
	if flags := command.Flags(); flags.Changed("out-indent") {
		indent, _ := flags.GetInt("out-indent") // it was parsed as one
		o.indent = &indent
		if indent > mostIndent {
			return badInputf("--out-indent may be at most %d", mostIndent)
		}
		if o.format != display.JSON {
			warn("--out-indent applies only to output in JSON")
		}
	}
	if !command.Flags().Changed("out-file") {
		return nil
	}
	mode := os.O_TRUNC
	if o.appending {
		mode = os.O_APPEND
	}
	if o.file, err = os.OpenFile(o.path, os.O_WRONLY|os.O_CREATE|mode, 0o600); err != nil {
		return badInputf("--out-file cannot be written: %w", err)
	}
	return nil
}

func formatOf(outputter string) (display.Format, error) {
	switch format := display.Format(cmp.Or(outputter, string(display.Text))); {
	case slices.Contains([]display.Format{display.Text, display.JSON, display.YAML, nestedFormat, quietFormat}, format):
		return format, nil
	case slices.Contains([]string{"highstate", "key", "newline_values_only", "no_return", "progress", "table", "txt"}, outputter):
		warn(fmt.Sprintf("Muster does not have Salt's outputter %s, and writes nested instead", outputter))
		return nestedFormat, nil
	case outputter == "raw", outputter == "pprint":
		return "", badInputf("--out %s writes Python literals, which Muster does not: use --out json", outputter)
	}
	return "", badInputf("--out must be text, json, yaml, nested or quiet, not %q", outputter)
}

// write is the one way by which a command gives its result. A document that has
// no text form is written as JSON instead.
func (a *app) write(document any, text func(io.Writer)) error {
	a.written = true
	format := a.format
	if text == nil && format == display.Text {
		format = display.JSON
	}
	var result bytes.Buffer
	var err error
	switch {
	case format == quietFormat:
	case format == nestedFormat:
		err = writeNested(&result, document)
	case format == display.JSON && a.indent != nil:
		err = writeIndented(&result, document, *a.indent)
	default:
		err = format.Write(&result, document, text)
	}
	if err != nil {
		return err
	}
	if a.file == nil {
		return writeStdout(&result)
	}
	if _, err := a.file.Write(result.Bytes()); err != nil {
		// The work is done, so its result must not be lost with the disk full.
		_, fallback := result.WriteTo(os.Stdout)
		return errors.Join(fmt.Errorf("the result is on stdout instead of in --out-file: %w", err), fallback)
	}
	return nil
}

var errClosedPipe = errors.New("the result could not be written, as nothing reads stdout any more; what the command had done stands")

func writeStdout(result *bytes.Buffer) error {
	_, err := result.WriteTo(os.Stdout)
	if errors.Is(err, syscall.EPIPE) {
		return errClosedPipe
	}
	if err != nil {
		return fmt.Errorf("the result could not be written, though what the command had done stands: %w", err)
	}
	return nil
}

func writeIndented(result *bytes.Buffer, document any, indent int) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	if indent < 0 {
		_, err := line.WriteTo(result)
		return err
	}
	return json.Indent(result, line.Bytes(), "", strings.Repeat(" ", indent))
}

func (a *app) writeResults(results []machine.Result) error {
	var document any = struct {
		Machines []machine.Result `json:"machines"`
	}{append([]machine.Result{}, results...)}
	if a.shape != nil {
		document = a.shape(results)
	}
	return a.write(document, func(w io.Writer) { display.Results(w, results) })
}
