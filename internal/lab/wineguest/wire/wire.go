// Package wire is the protocol between the lab and its programs inside a Wine prefix.
// Every connection is on loopback, and opens with a line of JSON that carries the token
// of the current boot.
//
// Start with [Call], by which a guest's program calls the lab, and [Command], by which
// the lab runs a command in the guest.
package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"
)

// EndpointFile is where a guest's programs find the lab.
const EndpointFile = `C:\lab\bridge.json`

// Endpoint is the content of EndpointFile.
type Endpoint struct {
	Port  uint16 `json:"port"`
	Token string `json:"token"`
}

// Request is one call from the guest to the lab.
type Request struct {
	Token     string          `json:"token"`
	Operation string          `json:"operation"`
	Arguments json.RawMessage `json:"arguments"`
}

// Response answers a Request.
type Response struct {
	Error  string          `json:"error,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
}

// MaxLine bounds one line of JSON.
const MaxLine = 1 << 20

// Conn is a connection that carries lines of JSON, and frames.
type Conn struct {
	net.Conn
	reader *bufio.Reader
}

// NewConn wraps a connection that nothing has been read from.
func NewConn(c net.Conn) *Conn {
	return &Conn{Conn: c, reader: bufio.NewReader(c)}
}

// Dial connects to a port on loopback.
func Dial(port uint16) (*Conn, error) {
	address := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	c, err := net.DialTimeout("tcp4", address.String(), time.Minute)
	if err != nil {
		return nil, err
	}
	return NewConn(c), nil
}

// Send writes one line.
func (c *Conn) Send(v any) error {
	return json.NewEncoder(c.Conn).Encode(v)
}

// Receive reads one line.
func (c *Conn) Receive(v any) error {
	var line []byte
	for len(line) <= MaxLine {
		part, err := c.reader.ReadSlice('\n')
		line = append(line, part...)
		if err == nil {
			return json.Unmarshal(line, v)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return fmt.Errorf("a line is longer than %d bytes", MaxLine)
}

// AwaitClose returns when either side has closed the connection.
func (c *Conn) AwaitClose() {
	for {
		if _, err := c.reader.ReadByte(); err != nil {
			return
		}
	}
}

// ReadEndpoint finds the lab from inside a guest.
func ReadEndpoint() (Endpoint, error) {
	var e Endpoint
	text, err := os.ReadFile(EndpointFile)
	if err != nil {
		return e, err
	}
	return e, json.Unmarshal(text, &e)
}

// Call makes one request from inside a guest; result may be nil.
func Call(operation string, arguments, result any) error {
	c, err := Hold(operation, arguments, result)
	if err != nil {
		return err
	}
	return c.Close()
}

// Hold is Call for a request whose effect lasts as long as its connection.
func Hold(operation string, arguments, result any) (*Conn, error) {
	endpoint, err := ReadEndpoint()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return nil, err
	}
	c, err := Dial(endpoint.Port)
	if err != nil {
		return nil, err
	}
	if err := c.exchange(Request{endpoint.Token, operation, encoded}, result); err != nil {
		c.Close()
		return nil, fmt.Errorf("asking the lab for %s: %w", operation, err)
	}
	return c, nil
}

func (c *Conn) exchange(request Request, result any) error {
	if err := c.Send(request); err != nil {
		return err
	}
	var response Response
	if err := c.Receive(&response); err != nil {
		return err
	}
	if response.Error != "" {
		return errors.New(response.Error)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(response.Result, result)
}
