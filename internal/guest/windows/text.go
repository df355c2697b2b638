package windows

import (
	"html"
	"regexp"
	"strconv"
	"strings"

	"example.com/muster/internal/guest/reply"
	"example.com/muster/internal/transport"
)

var (
	clixmlError  = regexp.MustCompile(`(?s)<S S="[Ee]rror">(.*?)</S>`)
	clixmlRest   = regexp.MustCompile(`(?s)#< CLIXML|<Objs .*?(</Objs>|$)`)
	clixmlEscape = regexp.MustCompile(`_x[0-9A-Fa-f]{4}_`)
)

// stderrText returns what PowerShell complained of, on one line. Under
// -EncodedCommand it writes errors as CLIXML, among progress records.
func stderrText(output transport.Output, secrets []string) string {
	stderr := output.Stderr
	var text strings.Builder
	for _, match := range clixmlError.FindAllSubmatch(stderr, -1) {
		text.WriteString(clixmlEscape.ReplaceAllStringFunc(html.UnescapeString(string(match[1])), func(escape string) string {
			code, _ := strconv.ParseUint(escape[2:6], 16, 16) // the pattern admits only hex
			return string(rune(code))
		}))
	}
	text.Write(clixmlRest.ReplaceAll(stderr, nil))
	return reply.ScrubStderr(text.String(), secrets)
}
