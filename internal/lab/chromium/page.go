package chromium

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// elementKey is WebDriver's name for an element's id.
const elementKey = "element-6066-11e4-a52e-4f735466cecf"

// findScript returns the first visible element that matches a selector and has a text.
const findScript = `
const found = [...document.querySelectorAll(arguments[0])].find(e => e.checkVisibility() && !e.disabled && e.innerText.includes(arguments[1]));
found?.scrollIntoView({block: "center", behavior: "instant"});
return found ?? null`

const textScript = `
const frames = [...document.querySelectorAll("iframe")].map(frame => frame.contentDocument);
return [document, ...frames].map(d => d?.body?.innerText ?? "").join("\n")`

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	b.must(b.call(http.MethodPost, "/url", object{"url": url}, nil))
}

// Click waits for a visible element that matches the CSS selector and has the
// text, and clicks it with the mouse.
func (b *Browser) Click(selector, text string) {
	b.t.Helper()
	b.act(selector, text, "/click", object{})
}

// Type waits for an element as Click does, and presses keys in it.
func (b *Browser) Type(selector, keys string) {
	b.t.Helper()
	b.act(selector, "", "/value", object{"text": keys})
}

// Enter is the Enter key, for Type.
const Enter = "\ue007"

func (b *Browser) act(selector, text, command string, arguments object) {
	b.t.Helper()
	b.Until(func() error {
		var element map[string]string
		if err := b.run(findScript, &element, selector, text); err != nil {
			return err
		}
		if element == nil {
			return fmt.Errorf("there is no %s with the text %q", selector, text)
		}
		return b.call(http.MethodPost, "/element/"+element[elementKey]+command, arguments, nil)
	})
}

// Links returns the targets of the links that match the selector, by their text.
func (b *Browser) Links(selector string) (links map[string]string) {
	b.t.Helper()
	b.must(b.run(`return Object.fromEntries([...document.querySelectorAll(arguments[0])].map(a => [a.innerText.trim(), a.href]))`, &links, selector))
	return links
}

// Shows waits until a reader could see each text on the page, frames included.
func (b *Browser) Shows(texts ...string) {
	b.t.Helper()
	b.Until(func() error { return b.Lacks(texts...) })
}

// Lacks returns an error that names the first of the texts that the page does not show
// now.
func (b *Browser) Lacks(texts ...string) error {
	page, err := b.text()
	for _, text := range texts {
		if err == nil && !strings.Contains(page, text) {
			err = fmt.Errorf("the page does not show %q", text)
		}
	}
	return err
}

// Screenshot returns the window as a PNG.
func (b *Browser) Screenshot() (png []byte) {
	b.t.Helper()
	b.must(b.call(http.MethodGet, "/screenshot", nil, &png))
	return png
}

// Until repeats try until it succeeds. Pages render gradually, so an element may be
// missing, covered or replaced at first.
func (b *Browser) Until(try func() error) {
	b.t.Helper()
	for deadline := time.Now().Add(waitTimeout); ; time.Sleep(200 * time.Millisecond) {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			page, _ := b.text()
			b.t.Fatalf("%v\nThe page says: %s", err, page)
		}
	}
}

func (b *Browser) text() (text string, err error) {
	err = b.run(textScript, &text)
	return strings.Join(strings.Fields(text), " "), err
}

func (b *Browser) run(script string, result any, arguments ...any) error {
	return b.call(http.MethodPost, "/execute/sync", object{"script": script, "args": append([]any{}, arguments...)}, result)
}
