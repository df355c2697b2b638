package embedded

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"

	"go.temporal.io/sdk/temporal"
)

type browser struct {
	client *http.Client
	base   *url.URL
}

func newBrowser(t *testing.T, ui *UI) *browser {
	t.Helper()
	link, err := url.Parse(ui.URL())
	must(t, err)
	jar, err := cookiejar.New(nil)
	must(t, err)
	return &browser{base: &url.URL{Scheme: link.Scheme, Host: link.Host}, client: &http.Client{
		Jar:           jar,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// want makes a request such as "GET /path", with headers as names and values.
func (b *browser) want(t *testing.T, status int, line, body string, headers ...string) (http.Header, string) {
	t.Helper()
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(testContext(t), method, b.base.String()+target, strings.NewReader(body))
	must(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := b.client.Do(request)
	must(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode != status {
		t.Fatalf("%s %q: got %s, want %d: %.300s", line, headers, response.Status, status, text)
	}
	return response.Header, string(text)
}

func (b *browser) cookie(prefix string) *http.Cookie {
	for _, c := range b.client.Jar.Cookies(b.base) {
		if strings.HasPrefix(c.Name, prefix) {
			return c
		}
	}
	return &http.Cookie{}
}

func serveUI(t *testing.T, tp *Temporal) (b *browser, token string) {
	t.Helper()
	ui, err := tp.ServeUI("")
	must(t, err)
	t.Cleanup(func() { must(t, ui.Close()) })
	_, token, _ = strings.Cut(ui.URL(), "?token=")
	return newBrowser(t, ui), token
}

const workflowsAPI = "/api/v1/namespaces/default/workflows"

func TestUIGuard(t *testing.T) {
	tp := open(t, stateDir(t))
	b, token := serveUI(t, tp)
	pages := []string{"/", "/namespaces/default/workflows", "/_app/version.json", "/render?content=x",
		"/api/v1/settings", "/api/v1/releases", "/api/v1/ui-extensions", "/api/v1/cluster-info", workflowsAPI}
	for _, page := range pages {
		b.want(t, http.StatusUnauthorized, "GET "+page, "")
		b.want(t, http.StatusUnauthorized, "POST "+page, "{}", "Authorization", "Bearer x")
		b.want(t, http.StatusUnauthorized, "GET "+page, "", "Cookie", "muster-ui-"+b.base.Port()+"=wrong")
	}
	b.want(t, http.StatusUnauthorized, "GET /?token="+token[1:], "")
	b.want(t, http.StatusForbidden, "GET /?token="+token, "", "Host", "rebound.example:"+b.base.Port())

	for target, want := range map[string]string{"/?": "/", "/a%2Fb?x=1&": "/a%2Fb?x=1", "//else.example/?": "/else.example"} {
		header, _ := b.want(t, http.StatusSeeOther, "GET "+target+"token="+token, "")
		if got := header.Get("Location"); got != want {
			t.Errorf("%s redirects to %s, want %s", target, got, want)
		}
		if cookie := header.Get("Set-Cookie"); !strings.Contains(cookie, "HttpOnly; SameSite=Strict") {
			t.Errorf("the cookie is %s", cookie)
		}
	}
	for _, page := range pages {
		b.want(t, http.StatusOK, "GET "+page, "")
	}
	session := b.cookie("muster-ui").String()
	for host, status := range map[string]int{
		"localhost:9": http.StatusOK, "[::1]:9": http.StatusOK, "127.0.0.1": http.StatusOK,
		"localhost.example": http.StatusForbidden, "127.0.0.1.example:9": http.StatusForbidden,
	} {
		b.want(t, status, "GET /", "", "Host", host, "Cookie", session)
	}
	_, settings := b.want(t, http.StatusOK, "GET /api/v1/settings", "")
	if !strings.Contains(settings, `"DisableNewsFetch":true,"NotifyOnNewVersion":false`) {
		t.Errorf("the UI would call out: %s", settings)
	}

	_, err := tp.ServeUI(b.base.Host)
	wantError(t, err, "address already in use")
	_, err = tp.ServeUI("8233")
	wantError(t, err, "HOST:PORT")
}

func TestUIWritesAcrossATakeover(t *testing.T) {
	dir := stateDir(t)
	owner := spawn(t, dir, "").ready(t)
	tp := open(t, dir)
	b, token := serveUI(t, tp)
	b.want(t, http.StatusSeeOther, "GET /?token="+token, "")
	b.want(t, http.StatusOK, "GET /", "")
	csrfToken := b.cookie("_csrf").Value

	const workflow, input = workflowsAPI + "/machine%2Fweb1", `{"workflowType": {"name": "Hold"}, "taskQueue": {"name": "q"}}`
	b.want(t, http.StatusBadRequest, "POST "+workflow, input)
	b.want(t, http.StatusForbidden, "POST "+workflow, input, "X-CSRF-Token", "wrong", "Authorization", "Bearer x")
	b.want(t, http.StatusForbidden, "POST "+workflow, input, "X-CSRF-Token", csrfToken, "Sec-Fetch-Site", "cross-site")
	b.want(t, http.StatusOK, "POST "+workflow, input, "X-CSRF-Token", csrfToken)

	owner.kill()
	eventually(t, "the takeover", tp.Owner)
	b.want(t, http.StatusOK, "GET "+workflow+"/history", "")
	b.want(t, http.StatusOK, "POST "+workflow+"/cancel", "{}", "X-CSRF-Token", csrfToken)
	work(t, tp, "q")
	if err := tp.Client().GetWorkflow(testContext(t), "machine/web1", "").Get(testContext(t), nil); !temporal.IsCanceledError(err) {
		t.Errorf("the workflow ended with %v", err)
	}
}
