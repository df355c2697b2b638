package ssh

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const (
	// connectTimeout covers the connection and the logon, which a server may hold
	// up with a slow DNS or directory lookup.
	connectTimeout = time.Minute
	dialTimeout    = 10 * time.Second
	keepAlivePause = 15 * time.Second
)

// Client runs commands in one guest. It logs on at the first, and again only
// after the connection was lost.
type Client struct {
	config    Config
	keepAlive time.Duration

	mu      sync.Mutex
	link    *link
	hostKey string
}

var _ transport.Runner = (*Client)(nil)

// New checks the configuration and the files that it names. It sends nothing.
func New(config Config) (*Client, error) {
	if strings.ContainsAny(config.SudoPassword, "\r\n") {
		return nil, machine.Fail(machine.BadInput, "sudo_password has a line break, which sudo cannot be given").
			WithRemedy("Correct sudo_password. A YAML block such as | adds a line break at the end.")
	}
	for _, h := range config.hops() {
		if err := h.check(); err != nil {
			return nil, err
		}
	}
	return &Client{config: config, keepAlive: keepAlivePause}, nil
}

// HostKey returns the key of the server that took the logon, as its type and
// fingerprint, or "" if none has.
func (c *Client) HostKey() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hostKey
}

// Run runs a command line, which must be a simple command, as sudo may be put
// before it. When ctx ends the connection is dropped; the command may live on.
func (c *Client) Run(ctx context.Context, commandLine string, stdin io.Reader) (_ transport.Output, err error) {
	ctx, noted := outcall.Start(ctx, outcall.SSH, "run", c.config.guest().address())
	defer noted.End(&err)
	l, err := c.connect(ctx)
	if err != nil {
		return transport.Output{}, err
	}
	defer context.AfterFunc(ctx, l.close)()
	output, err := execute(l.client, c.config, commandLine, stdin)
	if err != nil {
		l.close()
		return transport.Output{}, c.config.guest().classify(ctx, err)
	}
	// Cloud images let root log on only to say which user to take instead.
	if strings.HasPrefix(string(output.Stdout), "Please login as the user") {
		return transport.Output{}, fmt.Errorf("%w of %s", transport.ErrLogonRefused, c.config.Username)
	}
	return output, nil
}

func (c *Client) connect(ctx context.Context) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil && c.link.alive() {
		return c.link, nil
	}
	config := c.config
	if c.hostKey != "" {
		config.HostKey = c.hostKey
	}
	l, err := open(ctx, config)
	if err != nil {
		return nil, err
	}
	go l.watch(c.keepAlive)
	c.link = l
	c.hostKey = l.hostKey
	return l, nil
}

// Close drops the connection.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		c.link.close()
	}
}
