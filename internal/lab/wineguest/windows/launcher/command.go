//go:build windows

package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/windows"

	"example.com/muster/internal/lab/wineguest/wire"
)

// queuedFrames is how much input may wait for a command that is not reading. The
// connection must be read regardless, to notice that the lab has closed it.
const queuedFrames = 1 << 16

// serve runs one command and reports its whole 32-bit exit code, which would
// shrink to 8 bits on leaving Wine.
func (s *starter) serve(conn *wire.Conn, command wire.Command) {
	p, err := s.start(command)
	if err != nil {
		code := windows.ERROR_GEN_FAILURE
		errors.As(err, &code)
		_ = conn.SendFrame(wire.Stderr, fmt.Appendln(nil, err)) // The lab may be gone.
		sendExit(conn, uint32(code))
		return
	}
	var output sync.WaitGroup
	for stream, pipe := range map[wire.Stream]*os.File{wire.Stdout: p.stdout, wire.Stderr: p.stderr} {
		if command.Task {
			go discard(pipe)
			continue
		}
		output.Go(func() {
			conn.Forward(stream, pipe)
			pipe.Close()
		})
	}
	exited := make(chan struct{})
	released := make(chan struct{})
	go func() {
		defer close(released)
		feed(conn, p.stdin)
		select {
		case <-exited:
		default:
			p.kill()
		}
	}()
	code := p.wait()
	close(exited)
	if !command.Task {
		p.kill()
		// Only a task's job stays open, so that what it started lives on.
		defer release(p.job)
	}
	output.Wait()
	sendExit(conn, code)
	// Closing first, with input unread, could reset the connection and lose the code.
	<-released
}

func sendExit(conn *wire.Conn, code uint32) {
	_ = conn.SendFrame(wire.Exit, binary.BigEndian.AppendUint32(nil, code)) // The lab may be gone.
}

// feed passes input on until the lab closes the connection.
func feed(conn *wire.Conn, stdin *os.File) {
	queue := make(chan []byte, queuedFrames)
	defer close(queue)
	go func() {
		defer stdin.Close()
		for data := range queue {
			if _, err := stdin.Write(data); err != nil || len(data) == 0 {
				stdin.Close()
			}
		}
	}()
	for {
		_, data, err := conn.ReceiveFrame()
		if err != nil {
			return
		}
		queue <- data
	}
}

func discard(pipe *os.File) {
	_, _ = io.Copy(io.Discard, pipe) // Nobody reads a task's output.
	pipe.Close()
}
