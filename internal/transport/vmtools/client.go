// Package vmtools runs commands in a Windows guest, copies files to it, and reads a Linux
// guest's SSH host keys, all through vCenter and VMware Tools. It needs no route to the
// guest, but file bytes go straight to the VM's ESXi host.
//
// Start with Client.Run in run.go, or with HostKeyReader.
package vmtools

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/internal/transport"
)

// callTimeout bounds one call to vCenter, which may wait for a busy guest.
const callTimeout = time.Minute

// Session is a login to vCenter.
type Session interface {
	// Do runs call with a live login, and once more after NotAuthenticated.
	Do(ctx context.Context, call func(*vim25.Client) error) error
	// Classify turns an error of vCenter's into a final failure or a retryable outage.
	Classify(error) error
}

// Client is one account in one guest. It is safe for concurrent use.
type Client struct {
	session            Session
	vm                 types.ManagedObjectReference
	username, password string

	// lock admits one call at a time. Each call is a logon in the guest, so this keeps a
	// wrong password from being sent more than once. It guards the next two fields.
	lock     chan struct{}
	refused  bool
	managers mo.GuestOperationsManager

	mu sync.Mutex
	// hosts is by the name and port that vCenter gives in a transfer's URL.
	hosts map[string]*host
}

var (
	_ transport.Runner     = (*Client)(nil)
	_ transport.FilePutter = (*Client)(nil)
)

// New returns a client for the VM with that managed object id. It makes no call.
func New(session Session, vmID, username, password string) *Client {
	return &Client{
		session: session, vm: vmReference(vmID), username: username, password: password,
		lock: make(chan struct{}, 1), hosts: map[string]*host{},
	}
}

// Close drops the connections to ESXi hosts. The session stays open.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.hosts {
		h.http.CloseIdleConnections()
	}
}

// Probe returns nil if the guest is ready for operations. It sends no guest
// credentials.
func Probe(ctx context.Context, session Session, vmID string) (err error) {
	ctx, noted := outcall.Start(ctx, outcall.VMwareTools, "probe", "")
	defer noted.End(&err)
	ref := vmReference(vmID)
	var vm mo.VirtualMachine
	err = callVCenter(ctx, session, ref, "reading its state", func(ctx context.Context, vim *vim25.Client) error {
		return property.DefaultCollector(vim).RetrieveOne(ctx, ref, []string{"runtime.powerState", "guest.guestOperationsReady"}, &vm)
	})
	switch {
	case err != nil:
		return err
	case vm.Runtime.PowerState != types.VirtualMachinePowerStatePoweredOn:
		return unreachable(ref, "the VM is not powered on").WithRemedy("Power the VM on, then run the command again.").Retry()
	case vm.Guest == nil || vm.Guest.GuestOperationsReady == nil || !*vm.Guest.GuestOperationsReady:
		return unreachable(ref, "not running, or not ready for guest operations").Retry()
	}
	return nil
}

// PutFile writes content to path in the guest, replacing any file there. Content
// with a method Len() int is streamed; any other is spooled to learn its size.
func (c *Client) PutFile(ctx context.Context, path string, content io.Reader) (err error) {
	ctx, noted := outcall.Start(ctx, outcall.VMwareTools, "put", "")
	defer noted.End(&err)
	body, err := measure(ctx, content)
	if err != nil {
		return err
	}
	defer body.close()
	if err := attempt.Check(ctx); err != nil {
		return err
	}
	return c.upload(ctx, path, body)
}

func vmReference(id string) types.ManagedObjectReference {
	return types.ManagedObjectReference{Type: "VirtualMachine", Value: id}
}

// callVCenter makes one call to vCenter with a timeout, and classifies its error.
func callVCenter(ctx context.Context, session Session, vm types.ManagedObjectReference, doing string, call func(context.Context, *vim25.Client) error) error {
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var raw error // as vCenter gave it, whatever Do makes of it
	err := session.Do(callCtx, func(vim *vim25.Client) error {
		raw = call(callCtx, vim)
		return raw
	})
	if err == nil {
		return nil
	}
	if classified := classifyFault(vm, doing, raw); classified != nil {
		return &guestFault{classified: classified, raw: raw}
	}
	switch {
	case ctx.Err() != nil:
		return interrupted(ctx, doing)
	case callCtx.Err() != nil:
		return unreachable(vm, "no answer within %s while %s", callTimeout, doing).Retry()
	}
	return session.Classify(err)
}

// logon is what a guest operation is addressed with.
type logon struct {
	vim              *vim25.Client
	files, processes types.ManagedObjectReference
	auth             types.BaseGuestAuthentication
}

// call makes one guest operation, unless the guest has refused the account.
func (c *Client) call(ctx context.Context, doing string, operation func(context.Context, logon) error) error {
	domain, user, err := transport.SplitWindowsUser(c.username)
	if err != nil {
		return err
	}
	if domain != "" {
		user = domain + `\` + user
	}
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return interrupted(ctx, doing)
	}
	if !c.refused {
		err = callVCenter(ctx, c.session, c.vm, doing, func(ctx context.Context, vim *vim25.Client) error {
			if err := c.findManagers(ctx, vim); err != nil {
				return err
			}
			auth := &types.NamePasswordAuthentication{Username: user, Password: c.password}
			err := operation(ctx, logon{vim: vim, files: *c.managers.FileManager, processes: *c.managers.ProcessManager, auth: auth})
			c.refused = c.refused || fault.Is(err, &types.InvalidGuestLogin{})
			return err
		})
	}
	if c.refused {
		return fmt.Errorf("VMware Tools in %s, as %s: %w", c.vm.Value, c.username, transport.ErrLogonRefused)
	}
	return err
}

func (c *Client) findManagers(ctx context.Context, vim *vim25.Client) error {
	known := func() bool { return c.managers.FileManager != nil && c.managers.ProcessManager != nil }
	if ref := vim.ServiceContent.GuestOperationsManager; ref != nil && !known() {
		if err := property.DefaultCollector(vim).RetrieveOne(ctx, *ref, []string{"fileManager", "processManager"}, &c.managers); err != nil {
			return err
		}
	}
	if !known() {
		return errNoGuestOperations
	}
	return nil
}
