// Package chromium drives a real headless Chromium for a test, through chromedriver and
// the W3C WebDriver protocol. It can reach only 127.0.0.1. Start with [Start]; page.go
// has the actions on a page.
package chromium

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"example.com/muster/internal/lab/needs"
)

// waitTimeout bounds every wait. It is generous, because these tests do not measure
// speed.
const waitTimeout = 4 * time.Minute

type object = map[string]any

// Browser is one window. Its methods fail the test where they cannot do their job.
type Browser struct {
	t testing.TB
	// session is the URL under which chromedriver takes this window's commands.
	session string
}

// Require skips the test unless Chromium and its driver are installed.
func Require(t testing.TB) (browser, driver string) {
	t.Helper()
	return needs.Program(t, "chromium"), needs.Program(t, "chromedriver")
}

// Start opens a window, which is closed when the test ends.
func Start(t testing.TB) *Browser {
	t.Helper()
	browser, driver := Require(t)
	b := &Browser{t: t, session: startDriver(t, driver) + "/session"}
	var opened struct{ SessionID string }
	b.must(b.call(http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"timeouts": object{"script": waitTimeout.Milliseconds(), "pageLoad": waitTimeout.Milliseconds()},
		"goog:chromeOptions": object{"binary": browser, "browserStartupTimeout": waitTimeout.Milliseconds(), "args": []string{
			"--headless=new", "--window-size=1440,1400", "--lang=en-US", "--hide-scrollbars", "--disable-gpu",
			"--disable-dev-shm-usage", "--force-prefers-reduced-motion",
			// The sandbox cannot start as root, nor in most containers.
			"--no-sandbox",
			"--disable-background-networking", "--disable-component-update", "--disable-domain-reliability", "--disable-sync",
			"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		}},
	}}}, &opened))
	b.session += "/" + opened.SessionID
	t.Cleanup(func() { _ = b.call(http.MethodDelete, "", nil, nil) })
	return b
}

// startDriver returns the driver's URL.
func startDriver(t testing.TB, program string) string {
	t.Helper()
	// Chromium puts a socket there, whose path must be shorter than t.TempDir's.
	home, err := os.MkdirTemp("", "chromium")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	driver := exec.Command(program, "--port=0")
	driver.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home, "XDG_CONFIG_HOME="+home, "XDG_CACHE_HOME="+home, "TZ=UTC")
	driver.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := driver.StdoutPipe()
	if err == nil {
		err = driver.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-driver.Process.Pid, syscall.SIGKILL)
		_ = driver.Wait()
	})
	started := regexp.MustCompile(`started successfully on port (\d+)`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if match := started.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return "http://127.0.0.1:" + match[1]
		}
	}
	t.Fatal("chromedriver ended before it named its port")
	return ""
}

func (b *Browser) call(method, path string, arguments, result any) error {
	var body bytes.Buffer
	if arguments != nil {
		if err := json.NewEncoder(&body).Encode(arguments); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, b.session+path, &body)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: waitTimeout + time.Minute}).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return json.NewDecoder(response.Body).Decode(&struct{ Value any }{result})
	}
	var failure struct{ Value struct{ Message string } }
	_ = json.NewDecoder(response.Body).Decode(&failure) // the status says enough without it
	return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, failure.Value.Message)
}

func (b *Browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}
