package winrm

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/masterzen/winrm"
	"github.com/masterzen/winrm/soap"

	"example.com/muster/internal/transport"
)

// ntlmSession uses masterzen/winrm for the NTLM logon and for sealing.
//
// The library's own HTTP client takes no context, obeys HTTP_PROXY, follows
// redirects, reads without limit, logs on again unasked and reports statuses as
// text. So it never gets a socket: it talks into a pipe, and relay passes each
// request to the wire and judges the answer before the library sees it.
type ntlmSession struct {
	wire    *wire
	library *winrm.ClientNTLM
	client  *winrm.Client
	pipe    net.Conn
	// failure is why relay stopped. It may be read once stopped is closed.
	failure error
	stopped chan struct{}
}

func newNTLMSession(w *wire, username, password string) (*ntlmSession, error) {
	near, far := net.Pipe()
	s := &ntlmSession{wire: w, pipe: far, stopped: make(chan struct{})}
	var dialled atomic.Bool
	s.library = winrm.NewClientNTLMWithDial(func(_, _ string) (net.Conn, error) {
		if dialled.Swap(true) {
			return nil, net.ErrClosed
		}
		return near, nil
	})
	parameters := &winrm.Parameters{TransportDecorator: func() winrm.Transporter { return s.library }}
	// This name is never dialled or sent. It is the one that no proxy setting applies to.
	placeholder := &winrm.Endpoint{Host: "localhost", Port: 5985}
	var err error
	if s.client, err = winrm.NewClientWithParameters(placeholder, username, password, parameters); err != nil {
		return nil, err
	}
	go func() {
		defer close(s.stopped)
		defer far.Close()
		s.failure = s.relay()
	}()
	return s, nil
}

func (s *ntlmSession) post(message *soap.SoapMessage) ([]byte, error) {
	envelope, err := s.library.Post(s.client, message)
	if err != nil {
		s.close()
		// The library's errors come wrapped in one that names the placeholder.
		return nil, cmp.Or(s.failure, errors.Unwrap(errors.Unwrap(err)), err)
	}
	return []byte(envelope), nil
}

func (s *ntlmSession) close() {
	_ = s.pipe.Close()
	<-s.stopped
}

// relay returns nil when the pipe closes, and otherwise what the guest did wrong.
func (s *ntlmSession) relay() error {
	requests := bufio.NewReader(s.pipe)
	for step := 0; ; step++ {
		header, body, ok := nextRequest(requests)
		if !ok {
			return nil
		}
		answer, err := s.wire.post(header, body)
		if err != nil {
			return err
		}
		if err := checkResponse(step, answer); err != nil {
			return err
		}
		var text bytes.Buffer
		fmt.Fprintf(&text, "HTTP/1.1 %d\r\nContent-Length: %d\r\n", answer.status, len(answer.body))
		_ = http.Header{"Www-Authenticate": answer.header.Values("WWW-Authenticate")}.Write(&text)
		text.WriteString("\r\n")
		text.Write(answer.body)
		_, _ = text.WriteTo(s.pipe) // a closed pipe shows at the next read
	}
}

func nextRequest(requests *bufio.Reader) (header http.Header, body []byte, ok bool) {
	request, err := http.ReadRequest(requests)
	if err != nil {
		return nil, nil, false
	}
	body, err = io.ReadAll(request.Body)
	header = http.Header{"Content-Type": {cmp.Or(request.Header.Get("Content-Type"), soapType)}}
	if token := request.Header.Get("Authorization"); strings.HasPrefix(token, "Negotiate ") {
		header.Set("Authorization", token)
	}
	return header, body, err == nil
}

// checkResponse checks the answer to a connection's nth request. The first asks for a
// challenge, the second proves the password, and the rest are sealed messages.
func checkResponse(step int, answer response) error {
	unauthorized := answer.status == http.StatusUnauthorized
	switch {
	case step == 0 && unauthorized, step == 1 && answer.status == http.StatusOK, step > 1 && answer.carries("multipart/"):
		return nil
	case step == 1 && unauthorized:
		return transport.ErrLogonRefused
	case step > 1 && (unauthorized || answer.status == http.StatusBadRequest):
		return errSessionLost
	}
	return statusError(answer.status)
}
