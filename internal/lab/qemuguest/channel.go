package qemuguest

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

var (
	errTimeout = errors.New("got timeout")
	errClosed  = errors.New("the VM has stopped")
)

// channel is a client of QEMU's JSON protocol, which both the monitor (QMP) and the
// guest agent speak. It is safe for concurrent use.
type channel struct {
	conn net.Conn
	// closed is closed when QEMU has hung up.
	closed chan struct{}

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan message
}

// message is a reply, or an event of the monitor.
type message struct {
	ID     int             `json:"id"`
	Return json.RawMessage `json:"return"`
	Error  *commandError   `json:"error"`

	Event string `json:"event"`
	Data  struct {
		// ID and Open belong to VSERPORT_CHANGE.
		ID   string `json:"id"`
		Open bool   `json:"open"`
	} `json:"data"`
}

// commandError is an error reply from the monitor or the agent.
type commandError struct {
	Description string `json:"desc"`
}

func (e *commandError) Error() string { return e.Description }

// openChannel starts reading conn. onEvent must not call the channel.
func openChannel(conn net.Conn, onEvent func(message)) *channel {
	c := &channel{conn: conn, closed: make(chan struct{}), waiting: map[int]chan message{}}
	go c.read(onEvent)
	return c
}

func (c *channel) read(onEvent func(message)) {
	defer close(c.closed)
	defer c.conn.Close()
	reader := bufio.NewReader(c.conn)
	for {
		line, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		var m message
		if json.Unmarshal(line, &m) != nil {
			continue // a restart of the guest has cut off a reply
		}
		if m.Event != "" {
			onEvent(m)
			continue
		}
		c.mu.Lock()
		reply := c.waiting[m.ID]
		delete(c.waiting, m.ID)
		c.mu.Unlock()
		if reply != nil {
			reply <- m
		}
	}
}

// call runs one command, and decodes what it returns into result unless that is nil.
func (c *channel) call(timeout time.Duration, command string, arguments, result any) error {
	reply := make(chan message, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = reply
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, id)
	}()

	if err := c.send(timeout, id, command, arguments); err != nil {
		return fmt.Errorf("sending %s: %w", command, err)
	}
	select {
	case m := <-reply:
		if m.Error != nil {
			return m.Error
		}
		if result == nil {
			return nil
		}
		return json.Unmarshal(m.Return, result)
	case <-c.closed:
		return errClosed
	case <-time.After(timeout):
		return fmt.Errorf("qmp command '%s' failed - %w", command, errTimeout)
	}
}

// send writes a command and does not wait for a reply.
func (c *channel) send(timeout time.Duration, id int, command string, arguments any) error {
	request, err := json.Marshal(struct {
		ID        int    `json:"id"`
		Execute   string `json:"execute"`
		Arguments any    `json:"arguments,omitempty"`
	}{id, command, arguments})
	if err != nil {
		return err
	}
	if err := c.conn.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	_, err = c.conn.Write(append(request, '\n'))
	return err
}
