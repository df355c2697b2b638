package embedded

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/muster/internal/embedded/join"
)

const (
	dialTarget       = join.Target
	heartbeatTimeout = 30 * time.Second
)

// dialer connects to whichever process owns the folder now.
type dialer struct {
	folder *folder
	own    atomic.Pointer[join.Endpoint] // set while this process is the owner
}

func (d *dialer) options() []grpc.DialOption {
	return append(join.DialOptions(d.endpoint, pollInterval), grpc.WithChainUnaryInterceptor(extendHeartbeatTimeout))
}

func (d *dialer) endpoint() (*join.Endpoint, error) {
	if e := d.own.Load(); e != nil {
		return e, nil
	}
	return d.folder.readEndpoint()
}

// retryWhileUnavailable repeats a call that failed because the folder is changing owner.
func retryWhileUnavailable(ctx context.Context, call func() error) error {
	for {
		err := call()
		if status.Code(err) != codes.Unavailable || pause(ctx) != nil {
			return err
		}
	}
}

// extendHeartbeatTimeout is a gRPC interceptor that lets a heartbeat outlast a slow
// takeover. The SDK may give it as little as a second, and cancels the activity if it
// fails.
func extendHeartbeatTimeout(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if method != workflowservice.WorkflowService_RecordActivityTaskHeartbeat_FullMethodName {
		return invoke(ctx, method, request, reply, conn, opts...)
	}
	longer, cancel := context.WithTimeout(context.WithoutCancel(ctx), heartbeatTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})()
	return retryWhileUnavailable(longer, func() error { return invoke(longer, method, request, reply, conn, opts...) })
}
