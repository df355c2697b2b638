package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"example.com/muster/internal/control"
	"example.com/muster/internal/lab"
	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/winrmsim"
)

// workerSite is a site whose work is done by worker processes, on a Temporal of
// its own.
type workerSite struct {
	*site
	address  string
	temporal client.Client
}

func newWorkerSite(t *testing.T) *workerSite {
	t.Helper()
	program := needs.Program(t, "temporal")
	s := &workerSite{site: newSite(t, lab.Options{})}
	// Another test may take one of its ports first.
	for tries, up := 1, false; !up; tries++ {
		port := unusedLoopbackPort(t)
		s.address = "127.0.0.1:" + port
		server := launch(t, program, nil, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port,
			"--dynamic-config-value", "frontend.enableServerVersionCheck=false")
		eventually(t, "Temporal is up or has ended", func() bool {
			up = strings.Contains(server.output(), "Server:")
			return up || closed(server.ended)()
		})
		if !up && tries == 3 {
			t.Fatal("Temporal does not start")
		}
	}
	var err error
	s.temporal, err = client.NewLazyClient(client.Options{HostPort: s.address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	must(t, err)
	t.Cleanup(s.temporal.Close)
	s.env = []string{"TEMPORAL_ADDRESS=" + s.address}
	return s
}

// behindTLS puts a proxy in front of Temporal that accepts only the requests for which
// admits returns true, and makes all later programs connect through it.
func (s *workerSite) behindTLS(config *tls.Config, admits func(*http.Request) bool) {
	s.t.Helper()
	var plain http.Protocols
	plain.SetUnencryptedHTTP2(true)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.address})
	proxy.Transport = &http.Transport{Protocols: &plain}
	proxy.FlushInterval = -1
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	// A gRPC error comes as headers alone, and the proxy cannot end a stream with those.
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Header.Get("Grpc-Status") != "" {
			response.Trailer = response.Header
			response.Header = http.Header{"Content-Type": {"application/grpc"}}
			response.Trailer.Del("Content-Type")
		}
		return nil
	}
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admits(r) {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	front.EnableHTTP2 = true
	front.TLS = config
	front.Config.ErrorLog = proxy.ErrorLog
	front.StartTLS()
	s.t.Cleanup(front.Close)
	s.env = []string{
		"TEMPORAL_ADDRESS=" + front.Listener.Addr().String(),
		"TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + s.writePEM("temporal-ca.crt", "CERTIFICATE", front.Certificate().Raw),
	}
}

func (s *workerSite) writePEM(name, kind string, der []byte) string {
	return s.write(name, "%s", pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// needingAPIKey returns the setting that lets a program in.
func (s *workerSite) needingAPIKey() []string {
	const key = "lab-secret-temporal"
	s.behindTLS(nil, func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+key })
	return []string{"TEMPORAL_API_KEY=" + key}
}

// needingCertificate returns the settings that let a program in.
func (s *workerSite) needingCertificate() []string {
	s.t.Helper()
	ours, err := winrmsim.SelfSigned(netip.IPv6Loopback())
	must(s.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(ours.PrivateKey)
	must(s.t, err)
	s.behindTLS(&tls.Config{ClientAuth: tls.RequireAnyClientCert}, func(r *http.Request) bool {
		return string(r.TLS.PeerCertificates[0].Raw) == string(ours.Certificate[0])
	})
	return []string{
		"TEMPORAL_TLS_CLIENT_CERT_PATH=" + s.writePEM("client.crt", "CERTIFICATE", ours.Certificate[0]),
		"TEMPORAL_TLS_CLIENT_KEY_PATH=" + s.writePEM("client.key", "PRIVATE KEY", key),
	}
}

// probedWorker is a worker process and its health endpoints.
type probedWorker struct {
	*process
	url string
}

func (s *workerSite) startWorker(configDir string, args ...string) probedWorker {
	s.t.Helper()
	p := launch(s.t, binary(s.t, "worker"), s.env, append([]string{"-c", configDir, "--listen", "127.0.0.1:0"}, args...)...)
	*s.processes = append(*s.processes, p)
	serving := regexp.MustCompile(`readyz\." address=(\S+)\s`)
	p.until("it serves its probes", func() bool { return serving.MatchString(p.output()) })
	return probedWorker{p, "http://" + serving.FindStringSubmatch(p.output())[1]}
}

// probe returns the status code and the body, as one text.
func (w probedWorker) probe(path string) string {
	w.t.Helper()
	response, err := http.Get(w.url + path)
	must(w.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(w.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func (w probedWorker) getsReady() probedWorker {
	w.t.Helper()
	w.until("it is ready", func() bool { return w.probe("/readyz") == "200 ready\n" })
	return w
}

// lacks waits until the worker is alive but not ready, for the first of reasons,
// and requires the others too.
func (w probedWorker) lacks(reasons ...string) probedWorker {
	w.t.Helper()
	var answer string
	w.until("it lacks "+reasons[0], func() bool {
		answer = w.probe("/readyz")
		return strings.Contains(answer, reasons[0])
	})
	contains(w.t, answer, append(reasons, "503 not ready")...)
	equal(w.t, "/healthz", "200 alive\n", w.probe("/healthz"))
	return w
}

// waitsFor waits until the status of a machine's run has text, while up follows it.
func (s *workerSite) waitsFor(up *process, name, text string) {
	s.t.Helper()
	up.until(name+" waits for "+text, func() bool {
		run, _ := (&control.Controller{Temporal: s.temporal}).Describe(s.t.Context(), name) // there may be none yet
		return strings.Contains(run.Doing, text)
	})
}

// allHistories returns every event that Temporal holds, once it lists the machine's run.
func (s *workerSite) allHistories(name string) string {
	s.t.Helper()
	var listed *workflowservice.ListWorkflowExecutionsResponse
	eventually(s.t, "the run is listed", func() bool {
		listed, _ = s.temporal.ListWorkflow(s.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
		return strings.Contains(listed.String(), "machine/"+name)
	})
	var text strings.Builder
	for _, info := range listed.GetExecutions() {
		run := info.GetExecution()
		for events := s.temporal.GetWorkflowHistory(s.t.Context(), run.GetWorkflowId(), run.GetRunId(), false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			must(s.t, err)
			encoded, err := event.Marshal()
			must(s.t, err)
			text.Write(encoded)
		}
	}
	return text.String()
}
