package hypervisorcontract

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
)

// Kind classifies a request by what it does.
type Kind int

// The kinds of request. Housekeeping is logging in and out, and destroying the views and
// collectors that a lookup made.
const (
	Lookup Kind = iota
	Change
	Housekeeping
)

// FaultInjector sits between a driver and its simulator, so that the same faults can be
// injected into any request of any hypervisor.
type FaultInjector struct {
	mu     sync.Mutex
	counts [Housekeeping + 1]int
	// failAt holds, for each kind, the number of the request that is to fail.
	failAt [Housekeeping + 1]int
}

// Wrap returns a handler that passes requests on to api. A failed change takes effect and
// loses its reply; a failed lookup is answered with 503.
func (w *FaultInjector) Wrap(api http.Handler, kindOf func(*http.Request, []byte) Kind) http.Handler {
	return http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		switch kind := kindOf(r, body); {
		case !w.countRequest(kind):
			api.ServeHTTP(reply, r)
		case kind == Change:
			api.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			http.Error(reply, "Service Unavailable", http.StatusServiceUnavailable)
		}
	})
}

// countRequest counts a request, and reports whether it is to fail.
func (w *FaultInjector) countRequest(kind Kind) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts[kind]++
	return w.counts[kind] == w.failAt[kind]
}

func (w *FaultInjector) count(kind Kind) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[kind]
}

// failNth makes the nth request of that kind from now fail. The function that it returns
// cancels the fault, and reports whether it fired.
func (w *FaultInjector) failNth(kind Kind, nth int) (fired func() bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failAt[kind] = w.counts[kind] + nth
	return func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		fired := w.counts[kind] >= w.failAt[kind]
		w.failAt[kind] = 0
		return fired
	}
}
