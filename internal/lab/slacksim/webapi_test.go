package slacksim_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/slack-go/slack"

	"example.com/muster/internal/lab/slacksim"
)

func TestEachTokenHasItsOwnMethods(t *testing.T) {
	f := start(t, slacksim.Config{})
	_, err := f.api.AuthTest()
	must(t, err)
	for token, want := range map[string]string{"": "not_authed", "xoxb-other": "invalid_auth", slacksim.AppToken: "not_allowed_token_type"} {
		_, err := slack.New(token, slack.OptionAPIURL(f.APIURL())).AuthTest()
		fails(t, err, want)
	}
	_, _, err = slack.New("", slack.OptionAPIURL(f.APIURL()), slack.OptionAppLevelToken(slacksim.BotToken)).StartSocketModeContext(t.Context())
	fails(t, err, "not_allowed_token_type")
	_, _, err = f.api.PostMessage("C0OTHER", text("hello"))
	fails(t, err, "channel_not_found")
}

func TestAnEditReplacesTheWholeMessage(t *testing.T) {
	f := start(t, slacksim.Config{})
	ts, err := f.post(text("fallback"), slack.MsgOptionBlocks(section(plain("first")), button("Go", "1")))
	must(t, err)
	other, err := f.post(text("in the same second"))
	must(t, err)
	equal(t, "the two have one ts", false, ts == other)

	must(t, f.update(ts, text("a &lt; b, says <@requester> at <https://example.com|this page>")))
	edited := f.Messages()[0]
	equal(t, "text", "a < b, says @requester at this page (https://example.com)", edited.Text)
	equal(t, "earlier", []string{"first\n[Go]"}, edited.Earlier)
	equal(t, "buttons", nil, edited.Buttons)

	private, err := f.api.PostEphemeral(slacksim.Channel, slacksim.Approver, text("psst"))
	must(t, err)
	equal(t, "another user sees it", false, f.Messages()[2].VisibleTo(slacksim.Requester))
	fails(t, f.update(private, text("again")), "message_not_found")

	f.CloseEditWindow()
	fails(t, f.update(ts, text("too late")), "edit_window_closed")
	fresh, err := f.post(text("anew"))
	must(t, err)
	must(t, f.update(fresh, text("in time")))
	fails(t, f.update(fresh, text(strings.Repeat("x", 4001))), "msg_too_long")
	f.wantViolations("msg_too_long")
}

func TestBlockKitLimits(t *testing.T) {
	long := func(n int) string { return strings.Repeat("é", n) }
	one := func(block slack.Block) []slack.Block { return []slack.Block{block} }
	for name, c := range map[string]struct {
		limit  int
		blocks func(n int) []slack.Block
	}{
		"blocks":   {50, func(n int) []slack.Block { return slices.Repeat(one(slack.NewDividerBlock()), n) }},
		"section":  {3000, func(n int) []slack.Block { return one(section(plain(long(n)))) }},
		"header":   {150, func(n int) []slack.Block { return one(slack.NewHeaderBlock(plain(long(n)))) }},
		"label":    {75, func(n int) []slack.Block { return one(button(long(n), "v")) }},
		"value":    {2000, func(n int) []slack.Block { return one(button("Go", long(n))) }},
		"block_id": {255, func(n int) []slack.Block { return one(slack.NewContextBlock(long(n), plain("x"))) }},
		"same id":  {1, func(n int) []slack.Block { return slices.Repeat(one(button("Go", "v")), n) }},
		"empty":    {0, func(n int) []slack.Block { return one(section(plain(long(1 - n)))) }},
		"field": {2000, func(n int) []slack.Block {
			return one(slack.NewSectionBlock(nil, []*slack.TextBlockObject{plain(long(n))}, nil))
		}},
		"fields": {10, func(n int) []slack.Block {
			return one(slack.NewSectionBlock(nil, slices.Repeat([]*slack.TextBlockObject{plain("x")}, n), nil))
		}},
		"context": {10, func(n int) []slack.Block {
			return one(slack.NewContextBlock("", slices.Repeat([]slack.MixedElement{plain("x")}, n)...))
		}},
		"actions": {25, func(n int) []slack.Block {
			var buttons []slack.BlockElement
			for i := range n {
				buttons = append(buttons, slack.NewButtonBlockElement(strconv.Itoa(i), "v", plain("Go")))
			}
			return one(slack.NewActionBlock("", buttons...))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, slacksim.Config{})
			_, err := f.post(slack.MsgOptionBlocks(c.blocks(c.limit)...))
			must(t, err)
			_, err = f.post(slack.MsgOptionBlocks(c.blocks(c.limit + 1)...))
			fails(t, err, "invalid_blocks")
			equal(t, "messages", 1, len(f.Messages()))
			f.wantViolations("invalid_blocks")
		})
	}
}

func retryAfter(t *testing.T, err error) time.Duration {
	t.Helper()
	limited, ok := errors.AsType[*slack.RateLimitedError](err)
	if !ok || limited.RetryAfter < time.Second {
		t.Fatalf("got %v, want a 429 with Retry-After", err)
	}
	return limited.RetryAfter
}

func TestRateLimits(t *testing.T) {
	f := start(t, slacksim.Config{})
	// untilRefused allows for a machine so slow that the limit's window moves on.
	untilRefused := func(allowed int, call func() error) {
		t.Helper()
		var err error
		calls := 0
		for ; err == nil && calls < 20*allowed; calls++ {
			err = call()
		}
		f.Advance(retryAfter(t, err))
		equal(t, "refused early", false, calls <= allowed)
		must(t, call())
	}
	untilRefused(5, func() error {
		_, err := f.post(text("hello"))
		return err
	})
	ts := f.Messages()[0].TS
	untilRefused(50, func() error { return f.update(ts, text("again")) })
	equal(t, "refusals", 2, f.State().RateLimited)
	f.wantViolations()

	f.Throttle(time.Hour)
	for range 3 {
		retryAfter(t, f.update(ts, text("impatient")))
	}
	f.wantViolations("before its Retry-After")
}

func TestUserTextMustNotBecomeLinksOrMentions(t *testing.T) {
	mrkdwn := func(s string, verbatim bool) slack.MsgOption {
		return slack.MsgOptionBlocks(section(slack.NewTextBlockObject(slack.MarkdownType, s, false, verbatim)))
	}
	const typed = "<!here> <@U0BOSS> <https://evil.example|docs> @boss"
	link := slack.NewButtonBlockElement("open", "", plain("Open")).WithURL("https://evil.example")
	for name, c := range map[string]struct {
		message slack.MsgOption
		want    []string
	}{
		"echoed":        {text(typed), []string{"mention of @here", "@U0BOSS", "https://evil.example"}},
		"plain_text":    {slack.MsgOptionBlocks(section(plain(typed))), nil},
		"escaped":       {slack.MsgOptionText("<!here> <@U0BOSS> @boss", true), nil},
		"bare URL":      {slack.MsgOptionText(typed, true), []string{"link from a user's text"}},
		"link_names":    {slack.MsgOptionCompose(text("@boss"), slack.MsgOptionLinkNames(true)), []string{"@boss"}},
		"not verbatim":  {mrkdwn("ask @boss", false), []string{"@boss"}},
		"verbatim":      {mrkdwn("ask @boss at https://evil.example", true), nil},
		"button":        {slack.MsgOptionBlocks(slack.NewActionBlock("", link)), []string{"link from"}},
		"the app's own": {mrkdwn("<@requester>: see <https://ui.example/run|the run>", false), nil},
		"a guest's log": {text("see www.guest.example."), []string{"www.guest.example"}},
		"a secret":      {slack.MsgOptionBlocks(button("Go", `pass"word`)), []string{"secret"}},
		"its own token": {text(slacksim.BotToken), []string{"secret"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, slacksim.Config{Secrets: []string{`pass"word`}})
			f.listen()
			f.command("status " + typed)
			f.Distrust("Error: see www.guest.example")
			_, err := f.post(c.message)
			must(t, err)
			f.wantViolations(c.want...)
		})
	}
}
