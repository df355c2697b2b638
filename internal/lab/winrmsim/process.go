package winrmsim

import (
	"bytes"
	"context"
	"io"
	"sync"

	"example.com/muster/internal/lab/sim"
)

// Past these, the writing side blocks, as it does on a full pipe.
const (
	stdinBuffer  = 64 << 10
	outputBuffer = 1 << 20
)

// process is one command and its three pipes.
type process struct {
	ctx  context.Context
	kill context.CancelFunc

	mu sync.Mutex
	// changed is closed and replaced at each change of the fields below.
	changed               chan struct{}
	stdin, stdout, stderr bytes.Buffer
	stdinEnded, exited    bool
	exitCode              int
}

type output struct {
	stdout, stderr []byte
	done           bool
	exitCode       int
}

type clientKey struct{}

// Client returns the address and port that asked for the command whose context
// this is.
func Client(command context.Context) string {
	address, _ := command.Value(clientKey{}).(string)
	return address
}

func newProcess(shell context.Context) *process {
	p := &process{changed: make(chan struct{})}
	p.ctx, p.kill = context.WithCancel(shell)
	return p
}

func (p *process) run(host sim.WindowsHost, commandLine string) {
	p.exit(host.Execute(p.ctx, commandLine, stdinPipe{p}, outputPipe{p, &p.stdout}, outputPipe{p, &p.stderr}))
}

func (p *process) exit(code int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.exited = true
	p.exitCode = code
	p.broadcast()
}

func (p *process) running() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.exited
}

// broadcast wakes every await. The caller holds p.mu.
func (p *process) broadcast() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// await waits until ready returns true. It returns false if ctx ends or the process is
// killed first. The caller holds p.mu, which is released during the wait.
func (p *process) await(ctx context.Context, ready func() bool) bool {
	for p.ctx.Err() == nil {
		if ready() {
			return true
		}
		if ctx.Err() != nil {
			break
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		case <-p.ctx.Done():
		}
		p.mu.Lock()
	}
	return false
}

// interrupted returns the fault for an await that returned false.
func (p *process) interrupted() *fault {
	if p.ctx.Err() != nil {
		return systemError(995, "The I/O operation has been aborted because of either a thread exit or an application request.")
	}
	return timedOut()
}

// writeStdin queues data before it waits for room, so a Send that times out is still
// delivered.
func (p *process) writeStdin(ctx context.Context, data []byte, end bool) *fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.exited || p.stdinEnded {
		return systemError(232, "The pipe is being closed.")
	}
	p.stdin.Write(data)
	p.stdinEnded = end
	p.broadcast()
	if !p.await(ctx, func() bool { return p.exited || p.stdin.Len() <= stdinBuffer }) {
		return p.interrupted()
	}
	return nil
}

// readOutput waits for output or for the exit, and takes at most limit bytes. It is the
// long poll behind Receive.
func (p *process) readOutput(ctx context.Context, limit int) (output, *fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.await(ctx, func() bool { return p.exited || p.unread() > 0 }) {
		return output{}, p.interrupted()
	}
	out := output{stdout: bytes.Clone(p.stdout.Next(limit)), exitCode: p.exitCode}
	out.stderr = bytes.Clone(p.stderr.Next(limit - len(out.stdout)))
	out.done = p.exited && p.unread() == 0
	p.broadcast()
	return out, nil
}

func (p *process) unread() int { return p.stdout.Len() + p.stderr.Len() }

type stdinPipe struct{ *process }

func (p stdinPipe) Read(into []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.await(p.ctx, func() bool { return p.stdin.Len() > 0 || p.stdinEnded || p.exited }) || p.exited {
		return 0, io.ErrClosedPipe
	}
	p.broadcast()
	return p.stdin.Read(into)
}

type outputPipe struct {
	*process
	buffer *bytes.Buffer
}

func (p outputPipe) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.await(p.ctx, func() bool { return p.unread() < outputBuffer || p.exited }) || p.exited {
		return 0, io.ErrClosedPipe
	}
	p.broadcast()
	return p.buffer.Write(data)
}
