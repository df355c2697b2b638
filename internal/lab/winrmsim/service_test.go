package winrmsim

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const password = `a "b" $%&<^`

type fixture struct {
	*Service
	t       *testing.T
	address netip.Addr
	client  *http.Client
	killed  chan struct{}
}

func (f *fixture) Password(_, user string) (string, bool) {
	return password, strings.EqualFold(user, "Administrator")
}

func (f *fixture) Execute(ctx context.Context, commandLine string, _ io.Reader, stdout, stderr io.Writer) int {
	switch commandLine {
	case "slow":
		time.Sleep(1200 * time.Millisecond)
		fmt.Fprint(stderr, "late")
		return 3010
	case "hang":
		<-ctx.Done()
		f.killed <- struct{}{}
	}
	fmt.Fprint(stdout, strings.TrimPrefix(commandLine, "echo "))
	return 0
}

func start(t *testing.T, config Config) *fixture {
	t.Helper()
	f := &fixture{t: t, address: netip.AddrFrom4([4]byte{127, 203, byte(rand.N(256)), byte(1 + rand.N(250))}), killed: make(chan struct{}, 64)}
	var held []net.Listener
	for _, port := range []*int{&config.HTTPPort, &config.HTTPSPort} {
		listener, err := net.Listen("tcp", f.address.String()+":0")
		if err != nil {
			t.Fatal(err)
		}
		*port = listener.Addr().(*net.TCPAddr).Port
		held = append(held, listener)
	}
	for _, listener := range held {
		listener.Close()
	}
	f.Service = New(config, f)
	f.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	f.reboot()
	t.Cleanup(f.Stop)
	return f
}

func (f *fixture) reboot() {
	f.t.Helper()
	f.Stop()
	if err := f.Start(f.address); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) url(scheme string) string {
	return fmt.Sprintf("%s://%s:%d/wsman", scheme, f.address, map[string]int{"http": f.config.HTTPPort, "https": f.config.HTTPSPort}[scheme])
}

func (f *fixture) post(scheme, password, contentType, body string) (int, string) {
	f.t.Helper()
	request, _ := http.NewRequest(http.MethodPost, f.url(scheme), strings.NewReader(body))
	request.Header.Set("Content-Type", contentType)
	if password != "" {
		request.SetBasicAuth("Administrator", password)
	}
	response, err := f.client.Do(request)
	if err != nil {
		f.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

// want makes a request, and returns the last group of pattern in the reply.
func (f *fixture) want(pattern string, action Action, shell, body string) string {
	f.t.Helper()
	status, text := f.post("https", password, soapType, fmt.Sprintf(`<Envelope xmlns="http://www.w3.org/2003/05/soap-envelope"><Header>`+
		`<To>x</To><MessageID>y</MessageID><MaxEnvelopeSize>8192</MaxEnvelopeSize><OperationTimeout>PT0.05S</OperationTimeout>`+
		`<ResourceURI>%s</ResourceURI><Action>%s</Action><SelectorSet><Selector>%s</Selector></SelectorSet></Header><Body>%s</Body></Envelope>`,
		cmdURI, action, shell, body))
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil || strings.Contains(text, "<s:Fault>") != (status == http.StatusInternalServerError) {
		f.t.Fatalf("got %d %s, want %s", status, text, pattern)
	}
	return match[len(match)-1]
}

func (f *fixture) shell() string { return f.want(`<rsp:ShellId>(.*?)<`, Create, "", "") }

func (f *fixture) command(shell, line string) string {
	return f.want(`<rsp:CommandId>(.*?)<`, Command, shell, "<CommandLine><Command>"+line+"</Command></CommandLine>")
}

func receive(id string) string { return `<Receive><DesiredStream CommandId="` + id + `"/></Receive>` }

// wantViolation checks for a violation that contains words, or for none if words is "".
func (f *fixture) wantViolation(words string) {
	f.t.Helper()
	if got := strings.Join(f.config.Violations.List(), "\n"); !strings.Contains(got, words) || words == "" && got != "" {
		f.t.Errorf("violations are %q, want %q", got, words)
	}
}

func TestHTTPRules(t *testing.T) {
	for name, test := range map[string]struct {
		scheme, password, contentType, body string
		status                              int
		violation                           string
	}{
		"anonymous":          {"http", "", soapType, "", 401, ""},
		"basic over HTTP":    {"http", password, soapType, "", 401, "Basic logon over HTTP"},
		"unsealed":           {"http", "", soapType, "<a/>", 401, "unsealed"},
		"sealed, new socket": {"http", "", sealedType, "x", 400, ""},
		"several parts":      {"http", "", "multipart/x-multi-encrypted", "x", 400, "several parts"},
		"oversize":           {"https", password, soapType, strings.Repeat("x", 9001), 413, "envelope limit"},
		"not SOAP":           {"https", password, soapType, "<a/>", 500, "not a SOAP envelope"},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Config{AllowBasic: true, MaxEnvelope: 9000})
			if status, _ := f.post(test.scheme, test.password, test.contentType, test.body); status != test.status {
				t.Errorf("got %d, want %d", status, test.status)
			}
			f.wantViolation(test.violation)
		})
	}
}

func TestLockoutSurvivesRebootAndExpires(t *testing.T) {
	var minutes atomic.Int64
	f := start(t, Config{AllowBasic: true, Now: func() time.Time { return time.Unix(60*minutes.Load(), 0) }})
	logOn := func(times int, password string, want int) {
		t.Helper()
		for range times {
			if status, _ := f.post("https", password, soapType, ""); status != want {
				t.Fatalf("got %d, want %d", status, want)
			}
		}
	}
	logOn(9, "wrong", 401)
	minutes.Add(10)
	logOn(9, "wrong", 401)
	logOn(1, password, 200)
	f.wantViolation("")
	f.reboot()
	logOn(1, "wrong", 401)
	f.wantViolation("locked out")
	f.reboot()
	logOn(1, password, 401)
	minutes.Add(10)
	logOn(1, password, 200)
}

func TestPollsAndUnknownIDs(t *testing.T) {
	f := start(t, Config{AllowBasic: true})
	shell := f.shell()
	f.want(`w:TimedOut.*Code="2150858793"`, Receive, shell, receive(f.command(shell, "hang")))
	f.want(`w:InvalidSelectors.*Code="2150858843"`, Receive, shell, receive("other"))
	f.reboot()
	f.want(`w:InvalidSelectors`, Delete, shell, "")
	f.wantViolation("")
}

func TestCommandsDieWithTheirShell(t *testing.T) {
	for name, end := range map[string]func(f *fixture, shell, id string){
		"delete": func(f *fixture, shell, _ string) { f.want("DeleteResponse", Delete, shell, "") },
		"signal": func(f *fixture, shell, id string) {
			f.want("SignalResponse", Signal, shell, `<Signal CommandId="`+id+`"/>`)
		},
		"stop": func(f *fixture, _, _ string) { f.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, Config{AllowBasic: true})
			shell := f.shell()
			end(f, shell, f.command(shell, "hang"))
			select {
			case <-f.killed:
			case <-time.After(time.Minute):
				t.Error("the command lives on")
			}
		})
	}
}

func TestLimits(t *testing.T) {
	f := start(t, Config{AllowBasic: true, MaxShells: 1, MaxOperations: 1})
	shell := f.shell()
	f.want(`Code="2150859173"`, Create, "", "")
	f.want(`<rsp:ExitCode>1<`, Receive, shell, receive(f.command(shell, strings.Repeat("x", 8192))))
	f.want(`Code="2150859174"`, Command, shell, "")
	for _, words := range []string{"concurrent shells", "cmd.exe's limit", "concurrent operations"} {
		f.wantViolation(words)
	}
	f.want("DeleteResponse", Delete, shell, "")
	f.command(f.shell(), "echo")
}

func TestAddressBelongsToOneGuest(t *testing.T) {
	f := start(t, Config{})
	second := New(f.config, f)
	if second.Start(f.address) == nil {
		t.Error("two guests share an address")
	}
	f.Stop()
	if err := second.Start(f.address); err != nil {
		t.Error(err)
	}
	second.Stop()
}
