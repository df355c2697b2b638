package saltcloud

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"example.com/muster/internal/display"
)

// WriteNested lays document out as Salt's default outputter does, without colour.
func WriteNested(w io.Writer, document any) error {
	text, err := json.Marshal(document)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	nest(w, value, "", "")
	return nil
}

// nest writes value at a margin. The bullet goes before the first line of a scalar.
func nest(w io.Writer, value any, margin, bullet string) {
	switch value := value.(type) {
	case map[string]any:
		if margin != "" {
			fmt.Fprintln(w, margin+"----------")
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			fmt.Fprintln(w, margin+display.OneLine(key)+":")
			nest(w, value[key], margin+"    ", "")
		}
	case []any:
		for _, item := range value {
			switch item.(type) {
			case map[string]any, []any:
				fmt.Fprintln(w, margin+"|_")
				nest(w, item, margin+"  ", "")
			default:
				nest(w, item, margin, "- ")
			}
		}
	default:
		for line := range strings.Lines(display.Clean(pythonText(value))) {
			fmt.Fprintln(w, margin+bullet+strings.TrimSuffix(line, "\n"))
			bullet = strings.Repeat(" ", len(bullet))
		}
	}
}

func pythonText(scalar any) string {
	switch scalar {
	case nil:
		return "None"
	case true:
		return "True"
	case false:
		return "False"
	}
	return fmt.Sprint(scalar)
}
