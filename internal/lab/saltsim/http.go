package saltsim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const maxRequestSize = 1 << 20

type object = map[string]any

// command is one "lowstate" of a request: a client, a function and arguments.
type command object

func (c command) text(name string) string {
	text, _ := c[name].(string)
	return text
}

func (c command) flag(name string) bool { return c[name] == true }

func (c command) positional() []any {
	if list, ok := c["arg"].([]any); ok {
		return list
	}
	if single, ok := c["arg"].(string); ok {
		return []any{single}
	}
	return []any{}
}

// httpError is a response with a status other than 200.
type httpError struct {
	status int
	text   string
}

func (r *httpError) Error() string { return r.text }

func newHTTPError(status int, format string, args ...any) error {
	return &httpError{status, fmt.Sprintf(format, args...)}
}

func notModelled(what string) error {
	return newHTTPError(http.StatusNotImplemented, "The simulated master does not model %s.", what)
}

// ServeHTTP is salt-api.
func (m *Master) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// net/http notices that a client has given up only after the body has been read.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestSize))
	if err != nil {
		writeErrorPage(w, newHTTPError(http.StatusRequestEntityTooLarge, "The request could not be read."))
		return
	}
	m.mu.Lock()
	m.requests++
	m.mu.Unlock()
	if !m.isUp(r.Context()) {
		panic(http.ErrAbortHandler)
	}
	reply, err := m.route(r, body)
	if err == nil {
		body, err = json.Marshal(reply)
	}
	if err != nil {
		writeErrorPage(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // a client that has left needs no answer
}

// writeErrorPage answers in HTML, whatever the client said that it accepts.
func writeErrorPage(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if r, ok := errors.AsType[*httpError](err); ok {
		status = r.status
	}
	w.Header().Set("Content-Type", "text/html;charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<!DOCTYPE html>\n<html>\n<head>\n    <title>%[1]d %[2]s</title>\n</head>\n"+
		"    <body>\n        <h2>%[1]d %[2]s</h2>\n        <p>%[3]s</p>\n        <pre id=\"traceback\"></pre>\n    </body>\n</html>\n",
		status, http.StatusText(status), strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(err.Error()))
}

func (m *Master) route(r *http.Request, body []byte) (any, error) {
	if r.Method == http.MethodGet {
		return m.get(r)
	}
	if r.Method != http.MethodPost {
		return nil, newHTTPError(http.StatusMethodNotAllowed, "Specified method is invalid for this resource")
	}
	commands, err := parseCommands(r.Header.Get("Content-Type"), body)
	if err != nil {
		return nil, err
	}
	switch r.URL.Path {
	case "/login":
		return m.login(commands[0])
	case "/run":
		return m.runAll(r.Context(), commands, m.authenticate)
	case "/":
		return m.runAll(r.Context(), commands, func(command) (*session, error) { return m.sessionOf(r) })
	}
	return nil, newHTTPError(http.StatusNotFound, "The path '%s' was not found.", r.URL.Path)
}

func (m *Master) get(r *http.Request) (any, error) {
	s, err := m.sessionOf(r)
	if err != nil || s.expired() {
		return nil, noPermission()
	}
	if jid, ok := strings.CutPrefix(r.URL.Path, "/jobs/"); ok {
		return m.jobPage(s, jid)
	}
	return nil, notModelled("GET " + r.URL.Path)
}

func parseCommands(contentType string, body []byte) ([]command, error) {
	switch mediaType, _, _ := mime.ParseMediaType(contentType); mediaType {
	case "application/json":
		var many []command
		if json.Unmarshal(body, &many) == nil && len(many) > 0 {
			return many, nil
		}
		var one command
		if json.Unmarshal(body, &one) != nil {
			return nil, newHTTPError(http.StatusBadRequest, "Invalid JSON document")
		}
		return []command{one}, nil
	case "application/x-www-form-urlencoded":
		form, err := url.ParseQuery(string(body))
		if err != nil {
			return nil, newHTTPError(http.StatusBadRequest, "Invalid form")
		}
		one := command{}
		for name := range form {
			one[name] = form.Get(name)
		}
		return []command{one}, nil
	}
	return nil, newHTTPError(http.StatusNotAcceptable, "Content type not supported")
}

func (m *Master) runAll(ctx context.Context, commands []command, identify func(command) (*session, error)) (any, error) {
	var results []any
	for _, c := range commands {
		s, err := identify(c)
		if err != nil {
			return nil, err
		}
		m.runHooks(c.text("fun"))
		result, err := m.run(ctx, s, c)
		if err != nil {
			return nil, err
		}
		m.dropIfAsked(c.text("fun"))
		results = append(results, result)
	}
	return object{"return": results}, nil
}

func (m *Master) run(ctx context.Context, s *session, c command) (any, error) {
	client := c.text("client")
	if !slices.Contains(m.config.Clients, client) {
		return nil, newHTTPError(http.StatusBadRequest,
			"Client disabled: '%s'. Add to 'netapi_enable_clients' master config option to enable.", client)
	}
	switch client {
	case "wheel":
		return m.wheel(s, c)
	case "runner":
		return m.runner(s, c)
	case "local":
		return m.local(ctx, s, c)
	case "local_async":
		return m.localAsync(s, c)
	}
	return nil, notModelled("the client " + client)
}
