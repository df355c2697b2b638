// Package reply reads what a guest's script answers, and makes its text fit to show.
//
// Start with Decoder.Decode.
package reply

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
)

const (
	frameBegin = "MUSTER-BEGIN"
	frameEnd   = "MUSTER-END"
)

// Frame is a script's answer: a result, or an error.
type Frame struct {
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
}

// Error is the error that a script reports in its frame.
type Error struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	// Number is a Win32 error or an HTTP status, or 0.
	Number int `json:"number"`
}

// IsPermanentStatus reports whether a download that got this HTTP status would get it again.
func IsPermanentStatus(status int) bool {
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// Parse finds the answer among whatever else was printed.
func Parse(stdout []byte) (r Frame, ok bool) {
	begin := bytes.LastIndex(stdout, []byte(frameBegin))
	if begin < 0 {
		return r, false
	}
	body, _, ended := bytes.Cut(stdout[begin+len(frameBegin):], []byte(frameEnd))
	text, err := base64.StdEncoding.AppendDecode(nil, bytes.Join(bytes.Fields(body), nil))
	if !ended || err != nil || json.Unmarshal(text, &r) != nil {
		return r, false
	}
	return r, r.Error != nil || bytes.HasPrefix(r.Result, []byte("{"))
}
