package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"example.com/muster/internal/chat"
	"example.com/muster/workflows"
)

// recordKey names the memo that holds a request's Record.
const recordKey = "request"

const readTimeout = 10 * time.Second

// Record is what a request lets others read, which needs no worker.
type Record struct {
	chat.Report
	// Posted is the request's one message, once there is one.
	Posted chat.Posted `json:"posted,omitzero"`
	// Shown has, by digest, when each plan was first shown.
	Shown map[string]time.Time `json:"shown,omitempty"`
}

func recordOf(info *workflowpb.WorkflowExecutionInfo) (record Record, err error) {
	memo := info.GetMemo().GetFields()[recordKey]
	if memo == nil || info.GetType().GetName() != WorkflowName {
		return record, chat.ErrNoRequest
	}
	if err := converter.GetDefaultDataConverter().FromPayload(memo, &record); err != nil {
		return record, fmt.Errorf("reading %s: %w", info.GetExecution().GetWorkflowId(), err)
	}
	if info.GetCloseTime() != nil && record.Stage != chat.Done {
		record.Stage = chat.Done
		record.Note = endedInTemporalNote
	}
	return record, nil
}

func (c *connection) record(ctx context.Context, id string) (Record, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	description, err := c.Temporal.DescribeWorkflowExecution(ctx, IDPrefix+id, "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); missing {
		return Record{}, chat.ErrNoRequest
	}
	if err != nil {
		return Record{}, fmt.Errorf("asking Temporal about the request %s: %w", id, err)
	}
	return recordOf(description.GetWorkflowExecutionInfo())
}

// Read returns a request as it stands, and its message. One that Temporal does
// not know is chat.ErrNoRequest.
func (g *Gateway) Read(ctx context.Context, id string) (chat.Report, chat.Message, error) {
	settings, err := g.Settings()
	if err != nil {
		return chat.Report{}, chat.Message{}, err
	}
	dialCtx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	temporal, err := g.connection(dialCtx)
	if err != nil {
		return chat.Report{}, chat.Message{}, err
	}
	record, err := temporal.record(ctx, id)
	return record.Report, chat.Render(record.Report, links{settings.UIURL, temporal.namespace}), err
}

// links lead into the Temporal UI at base, if there is one.
type links struct{ base, namespace string }

func (l links) Request(id string) string { return l.workflow(IDPrefix+id, "") }

func (l links) Run(name, runID string) string {
	return l.workflow(workflows.ID(name), "/"+url.PathEscape(runID)+"/history")
}

func (l links) workflow(id, rest string) string {
	if l.base == "" {
		return ""
	}
	return l.base + "/namespaces/" + url.PathEscape(l.namespace) + "/workflows/" + url.PathEscape(id) + rest
}
