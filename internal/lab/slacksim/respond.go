package slacksim

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"
)

// The limits of a response_url.
const (
	maxResponsePosts = 5
	responseLifetime = 30 * time.Minute
)

// responseURL lets the app reply to the user who sent a command or a click.
type responseURL struct {
	user    string
	expires time.Time
	posts   int
	// original is the ts of the message that was clicked, or of a command's first reply.
	original string
}

func (w *Workspace) newResponseURL(user, original string) (string, *responseURL) {
	id := rand.Text()
	w.responses[id] = &responseURL{user: user, expires: w.now().Add(responseLifetime), original: original}
	return w.url + "/respond/" + id, w.responses[id]
}

func (w *Workspace) serveResponseURL(reply http.ResponseWriter, request *http.Request) {
	var d draft
	err := json.NewDecoder(request.Body).Decode(&d)

	w.mu.Lock()
	defer w.mu.Unlock()
	var refused errorCode
	status := http.StatusNotFound
	switch r := w.responses[request.PathValue("id")]; {
	case r == nil:
		refused = "invalid_token"
	case errors.Is(err, io.ErrUnexpectedEOF):
		status = http.StatusBadRequest
		refused = "invalid_payload" // the caller died in mid-request
	case err != nil:
		status = http.StatusBadRequest
		refused = w.refusef("invalid_payload", "a post to a response_url: %v", err)
	case w.now().After(r.expires):
		refused = w.refusef("expired_url", "a response_url was used after 30 minutes")
	case r.posts >= maxResponsePosts:
		refused = w.refusef("used_url", "a response_url was used more than %d times", maxResponsePosts)
	default:
		r.posts++
		status = http.StatusBadRequest
		refused = w.respond(r, d)
	}
	if refused != "" {
		http.Error(reply, string(refused), status)
		return
	}
	_, _ = io.WriteString(reply, "ok")
}

func (w *Workspace) respond(r *responseURL, d draft) errorCode {
	original := w.find(r.original)
	switch {
	case d.DeleteOriginal:
		w.messages = slices.DeleteFunc(w.messages, func(m *Message) bool { return m == original })
		return ""
	case d.ReplaceOriginal && original != nil:
		return w.edit(original, d)
	}
	onlyFor := r.user
	if d.ResponseType == "in_channel" {
		onlyFor = ""
	}
	message, refused := w.post(d, onlyFor)
	if refused == "" && r.original == "" {
		r.original = message.TS
	}
	return refused
}
