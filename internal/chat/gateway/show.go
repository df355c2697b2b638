package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/muster/internal/chat"
	"example.com/muster/machine"
)

// showTimeout bounds one attempt at a message.
const showTimeout = 20 * time.Second

// sendResult is the result of one attempt to send a message.
type sendResult struct {
	OK     bool        `json:"ok,omitempty"`
	Posted chat.Posted `json:"posted,omitzero"`
	// RetryAfter is the least wait that the platform has asked for.
	RetryAfter time.Duration `json:"retry_after,omitempty"`
	Error      string        `json:"error,omitempty"`
}

// ShowReport edits the request's message, or posts one if there is none or it can
// no longer be edited. What is not for the channel goes to the sender alone.
func (s *steps) ShowReport(ctx context.Context, report chat.Report, posted chat.Posted) (sendResult, error) {
	return s.show(ctx, report, func(ctx context.Context, platform chat.Platform, l links) (chat.Posted, error) {
		message := chat.Render(report, l)
		if posted != (chat.Posted{}) {
			if err := platform.Edit(ctx, posted, message); !errors.Is(err, chat.ErrUneditable) {
				return posted, err
			}
		} else if !report.Command.Public() || report.Failure != nil {
			return posted, platform.PostPrivately(ctx, report.Source, message)
		}
		return platform.Post(ctx, report.Source, message)
	}), nil
}

// ShowNotice sends a notice, which is a message apart from the request's own.
func (s *steps) ShowNotice(ctx context.Context, report chat.Report, n notice) (sendResult, error) {
	return s.show(ctx, report, func(ctx context.Context, platform chat.Platform, _ links) (chat.Posted, error) {
		if n.Slow {
			return chat.Posted{}, platform.PostPrivately(ctx, report.Source, chat.Notice("Still working on your "+string(report.Command.Verb),
				fmt.Sprintf("No worker has answered yet, or a hypervisor is slow. The gateway keeps trying for up to %.0f minutes.", longestWait.Minutes())))
		}
		return platform.Post(ctx, report.Source, chat.LeaseNotice(report, n.Lease))
	}), nil
}

func (s *steps) show(ctx context.Context, report chat.Report, send func(context.Context, chat.Platform, links) (chat.Posted, error)) sendResult {
	if report.From.Origin == machine.APIOrigin {
		return sendResult{OK: true} // the bot reads the record itself
	}
	defer startHeartbeat(ctx)()
	ctx, cancel := context.WithTimeout(ctx, showTimeout)
	defer cancel()
	// A message with no link is better than none.
	settings, _ := s.options.Settings()
	var posted chat.Posted
	err := fmt.Errorf("this gateway is not configured for %s", report.From.Origin)
	if platform := s.options.Platforms[report.From.Origin]; platform != nil {
		posted, err = send(ctx, platform, links{settings.UIURL, s.temporal.namespace})
	}
	if err == nil {
		return sendResult{OK: true, Posted: posted}
	}
	s.options.Log.Warn("a message could not be shown, and will be tried again", "request", report.ID, "error", err)
	throttled, _ := errors.AsType[chat.Throttled](err)
	return sendResult{RetryAfter: throttled.For, Error: err.Error()}
}
