// Package smb copies a file into a Windows guest through an administrative share.
//
// Start with Client.PutFile.
package smb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/cloudsoda/go-smb2"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/transport"
	"example.com/muster/machine"
)

const blockSize = 1 << 20

// Client is one account on one guest. It is safe for concurrent use, and holds
// no connection between calls.
type Client struct {
	host, address      string
	username, password string
	// connectTimeout is short because a filtered port is common, and WinRM is there instead.
	connectTimeout time.Duration
	// stallTimeout bounds the logon, and then each block.
	stallTimeout time.Duration

	// lock is held through a call, so that a wrong password is tried only once.
	lock    chan struct{}
	refusal error
}

var _ transport.FilePutter = (*Client)(nil)

// New returns a client without connecting. The user name is one of user,
// .\user, DOMAIN\user and user@domain.
func New(host string, port int, username, password string) *Client {
	host = strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")
	return &Client{
		host: host, address: net.JoinHostPort(host, strconv.Itoa(port)), username: username, password: password,
		connectTimeout: 2 * time.Second, stallTimeout: 30 * time.Second, lock: make(chan struct{}, 1),
	}
}

// PutFile creates or replaces the file at a path such as C:\a\b, over a signed
// connection. A failure may leave part of the file. Once a logon is refused,
// every call returns that refusal.
func (c *Client) PutFile(ctx context.Context, path string, content io.Reader) (err error) {
	ctx, noted := outcall.Start(ctx, outcall.SMB, "put", c.address)
	defer noted.End(&err)
	share, name, err := splitPath(path)
	if err != nil {
		return err
	}
	initiator, err := c.initiator()
	if err != nil {
		return err
	}
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.refusal != nil {
		return c.refusal
	}
	conn, err := (&net.Dialer{Timeout: c.connectTimeout}).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return c.classify(ctx, path, err)
	}
	defer conn.Close()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	u := upload{stall: time.AfterFunc(c.stallTimeout, func() { cancel(errStalled) }), stallTimeout: c.stallTimeout}
	defer u.stall.Stop()

	dialer := smb2.Dialer{Initiator: initiator, Negotiator: smb2.Negotiator{RequireMessageSigning: true}}
	session, err := dialer.DialConn(ctx, conn, c.host)
	if err == nil {
		err = u.write(ctx, session.WithContext(ctx), share, name, content)
	}
	err = c.classify(ctx, path, err)
	if errors.Is(err, transport.ErrLogonRefused) {
		c.refusal = err
	}
	return err
}

// initiator returns the NTLM login, always with a domain. Given none, the library takes
// the one that the guest has joined, and would try a local password on a domain account.
func (c *Client) initiator() (*smb2.NTLMInitiator, error) {
	domain, user, err := transport.SplitWindowsUser(c.username)
	if err != nil {
		return nil, err
	}
	if at := strings.LastIndex(user, "@"); domain == "" && at > 0 {
		domain = user[at+1:]
		user = user[:at]
	}
	if domain == "" {
		domain = "."
	}
	return &smb2.NTLMInitiator{Domain: domain, User: user, Password: c.password}, nil
}

// upload is one file on its way, with the timer that gives up on it.
type upload struct {
	stall        *time.Timer
	stallTimeout time.Duration
}

func (u upload) write(ctx context.Context, session *smb2.Session, shareName, name string, content io.Reader) error {
	defer func() { _ = session.Logoff() }()
	share, err := session.Mount(shareName)
	if err != nil {
		return err
	}
	if err := attempt.Check(ctx); err != nil {
		return transport.CallerError{Err: err}
	}
	file, err := share.WithContext(ctx).OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	copyErr := u.copy(file, content)
	closeErr := file.Close()
	return cmp.Or(copyErr, closeErr)
}

func (u upload) copy(file io.Writer, content io.Reader) error {
	block := make([]byte, blockSize)
	for {
		u.stall.Stop() // a slow source is not the guest's fault
		size, readErr := content.Read(block)
		u.stall.Reset(u.stallTimeout)
		if _, err := file.Write(block[:size]); err != nil {
			return err
		}
		if readErr == io.EOF {
			return nil
		}
		if readErr != nil {
			return transport.CallerError{Err: fmt.Errorf("reading the file for the guest: %w", readErr)}
		}
	}
}

// drivePath leaves out streams, wildcards, and names that end in a dot or a
// space, which takes in "." and "..".
var drivePath = regexp.MustCompile(`^([A-Za-z]):((?:\\[^\\/:*?"<>|\x00-\x1f]*[^\\/:*?"<>|\x00-\x1f. ])+)$`)

// splitPath turns C:\a\b into C$ and a\b.
func splitPath(path string) (share, name string, err error) {
	match := drivePath.FindStringSubmatch(path)
	if match == nil || len(path) > 4096 {
		return "", "", machine.Fail(machine.Internal, `%.200q is not a file's path on a drive, such as C:\folder\file`, path).
			WithRemedy("Report this as a bug.")
	}
	return strings.ToUpper(match[1]) + "$", match[2][1:], nil
}
