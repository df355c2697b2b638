package slacksim

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Sign gives a request the headers with which Slack would send that body at that time.
func Sign(header http.Header, secret string, at time.Time, body string) {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + timestamp + ":" + body))
	header.Set("Content-Type", "application/x-www-form-urlencoded")
	header.Set("X-Slack-Request-Timestamp", timestamp)
	header.Set("X-Slack-Signature", fmt.Sprintf("v0=%x", mac.Sum(nil)))
}

func (d *Delivery) form() (path, body string, err error) {
	form := url.Values{}
	if d.kind == commandKind {
		for key, value := range d.payload {
			form.Set(key, fmt.Sprint(value))
		}
		return "/slack/commands", form.Encode(), nil
	}
	payload, err := json.Marshal(d.payload)
	form.Set("payload", string(payload))
	return "/slack/interactions", form.Encode(), err
}

func (w *Workspace) deliverByHTTP(ctx context.Context, d *Delivery) (json.RawMessage, error) {
	w.mu.Lock()
	appURL := w.config.AppURL
	w.mu.Unlock()
	path, body, err := d.form()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, appURL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	Sign(request.Header, SigningSecret, time.Now(), body)
	if d.Retries > 0 {
		request.Header.Set("X-Slack-Retry-Num", strconv.Itoa(d.Retries))
		request.Header.Set("X-Slack-Retry-Reason", "http_timeout")
	}
	// Keep-alives are off, because a pooled connection would be dead after the app
	// restarts.
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%w by HTTP: %w", ErrNoApp, err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the app answered %s: %s", response.Status, strings.TrimSpace(string(answer)))
	case len(answer) == 0, strings.HasPrefix(response.Header.Get("Content-Type"), "application/json"):
		return answer, nil
	}
	return json.Marshal(object{"text": string(answer)})
}
