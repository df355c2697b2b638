package vmtools

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/types"

	"example.com/muster/internal/attempt"
	"example.com/muster/internal/telemetry/outcall"
)

// slowestTransfer, in bytes a second, gives a transfer its time limit.
const slowestTransfer = 20 << 10

func transferTime(size int64) time.Duration { return time.Duration(size/slowestTransfer) * time.Second }

func (c *Client) upload(ctx context.Context, path string, body *payload) error {
	doing := "sending " + path
	var offered string
	err := c.call(ctx, doing, func(ctx context.Context, l logon) error {
		reply, err := methods.InitiateFileTransferToGuest(ctx, l.vim, &types.InitiateFileTransferToGuest{
			This: l.files, Vm: c.vm, Auth: l.auth,
			GuestFilePath: path, FileAttributes: &types.GuestFileAttributes{}, FileSize: body.size, Overwrite: true,
		})
		if err == nil {
			offered = reply.Returnval
		}
		return err
	})
	if err != nil {
		return err
	}
	var content io.Reader = http.NoBody // any other body of length 0 would go in chunks
	if body.size > 0 {
		content = &progress{ctx: ctx, payload: body}
	}
	_, err = c.transfer(ctx, doing, offered, content, body.size)
	return err
}

// download returns at most limit bytes of a file, and its whole size.
func (c *Client) download(ctx context.Context, path string, limit int64) ([]byte, int64, error) {
	doing := "fetching " + path
	var offer types.FileTransferInformation
	err := c.call(ctx, doing, func(ctx context.Context, l logon) error {
		reply, err := methods.InitiateFileTransferFromGuest(ctx, l.vim, &types.InitiateFileTransferFromGuest{
			This: l.files, Vm: c.vm, Auth: l.auth, GuestFilePath: path,
		})
		if err == nil {
			offer = reply.Returnval
		}
		return err
	})
	if err != nil || offer.Size <= 0 {
		return nil, 0, err
	}
	content, err := c.transfer(ctx, doing, offer.Url, nil, min(offer.Size, limit))
	return content, offer.Size, err
}

// transfer sends the size bytes of body, or without one fetches that many.
func (c *Client) transfer(ctx context.Context, doing, offered string, body io.Reader, size int64) (_ []byte, err error) {
	h, target, err := c.route(ctx, offered)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout+transferTime(size))
	defer cancel()
	request, err := http.NewRequestWithContext(limited, http.MethodGet, target, body)
	if err != nil {
		return nil, h.classify(ctx, doing, err)
	}
	if body != nil {
		request.Method = http.MethodPut
		request.ContentLength = size
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	_, noted := outcall.Start(ctx, outcall.ESXi, request.Method, h.address)
	defer noted.End(&err)
	response, err := h.http.Do(request)
	if err != nil {
		return nil, h.classify(ctx, doing, err)
	}
	defer response.Body.Close()
	noted.Answered(response.StatusCode)
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		return nil, unreachable(c.vm, "%s answered HTTP %d while %s", h, response.StatusCode, doing).Retry()
	}
	if body != nil {
		return nil, nil
	}
	content := make([]byte, size)
	if _, err := io.ReadFull(response.Body, content); err != nil {
		return nil, h.classify(ctx, doing, fmt.Errorf("the file was cut short: %w", err))
	}
	return content, nil
}

// progress reports each megabyte of an upload.
type progress struct {
	ctx     context.Context
	payload *payload
	sent    int64
}

func (p *progress) Read(buffer []byte) (int, error) {
	n, err := p.payload.Read(buffer)
	before := p.sent
	p.sent += int64(n)
	if p.sent/megabyte != before/megabyte {
		attempt.Report(p.ctx, "uploading through VMware Tools: %d of %d MB", p.sent/megabyte, p.payload.size/megabyte)
	}
	return n, err
}
