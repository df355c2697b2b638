package telemetry

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"regexp"
)

const mask = "********"

// LogFormatUsage describes the flag whose value goes to NewLogger.
const LogFormatUsage = "the `format` of log lines: text or json (MUSTER_LOG_FORMAT)"

// DefaultLogFormat is the default of that flag.
func DefaultLogFormat() string { return cmp.Or(getenv("MUSTER_LOG_FORMAT"), "text") }

// NewLogger returns a logger that writes text or json, and masks the login and the
// query of each URL in what it is given.
func NewLogger(w io.Writer, format string, level slog.Level) (*slog.Logger, error) {
	login := regexp.MustCompile(`(://)[^\s/?#"]*@`)
	query := regexp.MustCompile(`(://[^\s?"]*\?)[^\s"]+`)
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		if _, isError := attr.Value.Any().(error); isError || attr.Value.Kind() == slog.KindString {
			text := login.ReplaceAllString(attr.Value.String(), "${1}"+mask+"@")
			attr.Value = slog.StringValue(query.ReplaceAllString(text, "${1}"+mask))
		}
		return attr
	}}
	switch format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format (MUSTER_LOG_FORMAT) must be text or json, not %.60q", format)
}
