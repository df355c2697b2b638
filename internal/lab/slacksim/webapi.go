package slacksim

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const maxBody = 1 << 20

type object = map[string]any

func (w *Workspace) serveMethod(reply http.ResponseWriter, request *http.Request) {
	method := request.PathValue("method")
	d, err := readCall(request)
	token := cmp.Or(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "), request.PostForm.Get("token"))

	w.mu.Lock()
	defer w.mu.Unlock()
	reply.Header().Set("Content-Type", "application/json; charset=utf-8")
	var answer object
	refused := authorize(method, token)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		refused = "request_timeout" // the caller died in mid-request
	case err != nil:
		refused = w.refusef("invalid_arguments", "%s: %v", method, err)
	case refused == "":
		if wait := w.admit(method, d); wait > 0 {
			reply.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
			reply.WriteHeader(http.StatusTooManyRequests)
			refused = "ratelimited"
		} else {
			answer, refused = w.call(method, d)
		}
	}
	if refused != "" {
		answer = object{"error": refused}
	}
	answer["ok"] = refused == ""
	_ = json.NewEncoder(reply).Encode(answer)
}

// readCall takes the arguments from JSON or from a form.
func readCall(request *http.Request) (d draft, err error) {
	if strings.HasPrefix(request.Header.Get("Content-Type"), "application/json") {
		err = json.NewDecoder(request.Body).Decode(&d)
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return d, err
	}
	err = request.ParseForm()
	get := request.Form.Get
	return draft{
		Channel: get("channel"), TS: get("ts"), ThreadTS: get("thread_ts"), User: get("user"), Text: get("text"),
		Blocks: json.RawMessage(get("blocks")), Attachments: json.RawMessage(get("attachments")),
		Parse: get("parse"), LinkNames: get("link_names"),
	}, err
}

func authorize(method, token string) errorCode {
	switch {
	case token == "":
		return "not_authed"
	case token != BotToken && token != AppToken:
		return "invalid_auth"
	case (token == AppToken) != (method == "apps.connections.open"):
		return "not_allowed_token_type"
	}
	return ""
}

func (w *Workspace) call(method string, d draft) (object, errorCode) {
	if strings.HasPrefix(method, "chat.") && d.Channel != Channel {
		return nil, "channel_not_found"
	}
	switch method {
	case "auth.test":
		return object{"url": w.url + "/", "team": "Lab", "team_id": teamID, "user": "muster", "user_id": botUserID, "bot_id": botID}, ""
	case "apps.connections.open":
		return object{"url": w.socketURL()}, ""
	case "chat.postMessage":
		message, refused := w.post(d, "")
		return describe(message), refused
	case "chat.postEphemeral":
		return w.postEphemeral(d)
	case "chat.update":
		return w.update(d)
	}
	return nil, w.refusef("unknown_method", "the lab has no method %s", method)
}

func (w *Workspace) postEphemeral(d draft) (object, errorCode) {
	if !w.userInput.users[d.User] && !slices.Contains([]string{Requester, Approver}, d.User) {
		return nil, "user_not_in_channel"
	}
	message, refused := w.post(d, d.User)
	if refused != "" {
		return nil, refused
	}
	return object{"message_ts": message.TS}, ""
}

func (w *Workspace) update(d draft) (object, errorCode) {
	switch message := w.find(d.TS); {
	case message == nil, message.OnlyFor != "":
		return nil, "message_not_found"
	case message.editWindowClosed:
		return nil, "edit_window_closed"
	default:
		refused := w.edit(message, d)
		return describe(message), refused
	}
}

func describe(message *Message) object {
	if message == nil {
		return nil
	}
	return object{"channel": Channel, "ts": message.TS, "text": message.Fallback, "message": wireMessage(*message)}
}

func wireMessage(message Message) object {
	wire := object{"type": "message", "user": botUserID, "bot_id": botID, "ts": message.TS, "text": message.Fallback}
	if message.Blocks != nil {
		wire["blocks"] = message.Blocks
	}
	return wire
}
