package attempt_test

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/muster/internal/attempt"
)

// monitor is an attempt whose Check always passes, as it did just before a freeze.
type monitor struct{ lapsed atomic.Bool }

func (*monitor) Check(context.Context) error { return nil }
func (*monitor) Report(string)               {}

func (m *monitor) LiveUntil() time.Time {
	if m.lapsed.Load() {
		return time.Now().Add(-time.Second)
	}
	return time.Now().Add(time.Hour)
}

func TestNoRequestIsWrittenOnceItsAttemptHasLapsed(t *testing.T) {
	for name, start := range map[string]func(*httptest.Server){"HTTP": (*httptest.Server).Start, "HTTPS": (*httptest.Server).StartTLS} {
		t.Run(name, func(t *testing.T) {
			var served atomic.Int32
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			start(server)
			defer server.Close()
			client := &http.Client{Transport: attempt.NewTransport(server.Client().Transport.(*http.Transport).Clone())}
			defer client.CloseIdleConnections()
			post := func(ctx context.Context) error {
				request, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader("stop"))
				if err != nil {
					t.Fatal(err)
				}
				response, err := client.Do(request)
				if err != nil {
					return err
				}
				return response.Body.Close()
			}

			// The first late request gets a new connection, and the second a used one.
			for round := range int32(2) {
				late := &monitor{}
				// The freeze comes when the request lies ready in the transport's buffer.
				freeze := &httptrace.ClientTrace{WroteHeaders: func() { late.lapsed.Store(true) }}
				if err := post(httptrace.WithClientTrace(attempt.With(t.Context(), late), freeze)); !errors.Is(err, attempt.ErrLapsed) {
					t.Errorf("a late request got %v", err)
				}
				if err := post(attempt.With(t.Context(), &monitor{})); err != nil {
					t.Errorf("a live attempt's request got %v", err)
				}
				if got := served.Load(); got != round+1 {
					t.Errorf("the server got %d requests, want %d", got, round+1)
				}
			}

			// A connection does not stay tied to the attempt that used it last.
			finished := &monitor{}
			err := post(attempt.With(t.Context(), finished))
			finished.lapsed.Store(true)
			if err := errors.Join(err, post(t.Context())); err != nil {
				t.Error(err)
			}
		})
	}
}
