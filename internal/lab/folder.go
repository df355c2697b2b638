package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The files that the lab keeps in its folder, next to etc.
const (
	// readyFile holds the address that serves the state.
	readyFile     = "ready"
	lastStateFile = "last-state.json"
	lockFile      = "lab.lock"
)

// lockFolder locks the lab's folder against a second lab. It refuses a folder that holds
// a real configuration, whose files the lab would overwrite.
func (l *Lab) lockFolder() error {
	if err := os.MkdirAll(l.options.Dir, 0o700); err != nil {
		return err
	}
	if _, err := os.Stat(l.path(lockFile)); errors.Is(err, fs.ErrNotExist) {
		for _, dir := range []string{l.ConfigDir(), l.PKIDir(), l.commandDir()} {
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				return fmt.Errorf("%s has files that no lab wrote", dir)
			}
		}
	}
	lock, err := os.OpenFile(l.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	l.onClose(func() { _ = lock.Close() })
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another lab is running there: %w", err)
	}
	return errors.Join(
		os.RemoveAll(l.path(readyFile)),
		os.RemoveAll(l.path(lastStateFile)),
		os.RemoveAll(filepath.Join(l.ConfigDir(), "master")))
}

// publishState serves the state and the chat over HTTP, and writes the server's URL to
// the ready file.
func (l *Lab) publishState() error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(l.State()) })
	routes.HandleFunc("GET /chat", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(l.Slack.Messages()) })
	routes.HandleFunc("POST /chat", l.serveChat)
	port, err := l.serve(http.NewCrossOriginProtection().Handler(routes), nil)
	if err != nil {
		return err
	}
	draft := l.path(readyFile + ".new")
	if err := os.WriteFile(draft, fmt.Appendf(nil, "http://%s:%d\n", MasterHost, port), 0o600); err != nil {
		return err
	}
	return os.Rename(draft, l.path(readyFile))
}

func (l *Lab) saveState() error {
	text, err := json.Marshal(l.State())
	if err != nil {
		return err
	}
	return os.WriteFile(l.path(lastStateFile), text, 0o600)
}

// ReadState returns the state of the lab in dir. If that lab has stopped, it is the state
// that the lab saved then.
func ReadState(ctx context.Context, dir string) (state State, err error) {
	if last, err := os.ReadFile(filepath.Join(dir, lastStateFile)); err == nil {
		err = json.Unmarshal(last, &state)
		return state, err
	}
	err = callLab(ctx, dir, http.MethodGet, "/", nil, &state)
	return state, err
}

// callLab sends body as JSON to the lab that is running in dir, and decodes the response
// into result.
func callLab(ctx context.Context, dir, method, path string, body, result any) error {
	address, err := os.ReadFile(filepath.Join(dir, readyFile))
	if err != nil {
		return fmt.Errorf("no lab is running in %s: %w", dir, err)
	}
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSpace(string(address))+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("the lab in %s does not answer: %w", dir, err)
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(result)
}
