package telemetry_test

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/telemetry"
	"example.com/muster/internal/telemetry/outcall"
	"example.com/muster/machine"
)

const monitoring = "../../deployments/monitoring"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func serving(t *testing.T, address string) *telemetry.Telemetry {
	t.Helper()
	host, port, _ := net.SplitHostPort(address)
	tel, _ := start(t, "METRICS_EXPORTER=prometheus", "EXPORTER_PROMETHEUS_HOST="+host, "EXPORTER_PROMETHEUS_PORT="+port)
	return tel
}

// scrape returns the endpoint's page after one event of each kind.
func scrape(t *testing.T) string {
	t.Helper()
	address := freeAddress(t)
	tel := serving(t, address)
	must(t, tel.ServeMetrics())
	run := telemetry.Run{Workflow: "Provision", Provider: "pve"}
	tel.Metrics.WorkerBegan()
	tel.Metrics.StepBegan(machine.Clone)
	tel.Metrics.CallEnded(outcall.Proxmox, time.Second, false)
	tel.Metrics.Retried(run, machine.Clone, machine.VMLocked)
	tel.Metrics.PhaseEnded(run, machine.Clone, time.Minute, true)
	tel.Metrics.RunEnded(run, machine.FailedResult("web", machine.Clone, machine.Fail(machine.CloneFailed, "no room")), time.Minute)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
	must(t, err)
	request.Header.Set("Accept", "text/plain;version=0.0.4;escaping=allow-utf-8") // as Prometheus 3 may
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	must(t, err)
	return string(page)
}

func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	must(t, json.Unmarshal([]byte(read(t, monitoring+"/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	return queries
}

func TestWhatIsMonitoredIsServed(t *testing.T) {
	page := scrape(t)
	selector := regexp.MustCompile(`(muster_[a-z_]+)(\{[^}]*\})?`)
	served := map[string]string{}
	for _, series := range regexp.MustCompile(`(?m)^`+selector.String()).FindAllStringSubmatch(page, -1) {
		served[series[1]] = series[2]
	}
	for _, file := range []string{monitoring + "/dashboard.json", monitoring + "/alerts.yaml", monitoring + "/alerts_test.yaml", "../../docs/telemetry.md"} {
		used := selector.FindAllStringSubmatch(read(t, file), -1)
		if len(used) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, use := range used {
			labels, ok := served[use[1]]
			if _, histogram := served[use[1]+"_bucket"]; !ok && !histogram {
				t.Errorf("%s: %s is not served", file, use[1])
			}
			for _, matcher := range regexp.MustCompile(`(\w+)!?=`).FindAllStringSubmatch(use[2], -1) {
				if !strings.Contains(labels, matcher[1]+"=") {
					t.Errorf("%s: %s has no label %s", file, use[1], matcher[1])
				}
			}
		}
	}
	for _, query := range dashboardQueries(t) {
		name := selector.FindStringSubmatch(query)[1]
		for _, grouping := range regexp.MustCompile(`by \(([^)]*)\)`).FindAllStringSubmatch(query, -1) {
			for label := range strings.SplitSeq(grouping[1], ", ") {
				if !strings.Contains(served[name], label+"=") {
					t.Errorf("%s has no label %s to group by", name, label)
				}
			}
		}
	}
}

func TestTheAlertsNameKnownCodes(t *testing.T) {
	sources, err := filepath.Glob("../../machine/*.go")
	must(t, err)
	var vocabulary strings.Builder
	for _, source := range sources {
		vocabulary.WriteString(read(t, source))
	}
	matchers := regexp.MustCompile(`code[!=~]+"([^"]*)"`).FindAllStringSubmatch(read(t, monitoring+"/alerts.yaml"), -1)
	if len(matchers) == 0 {
		t.Fatal("no rule names a code")
	}
	for _, matcher := range matchers {
		for code := range strings.SplitSeq(matcher[1], "|") {
			if !strings.Contains(vocabulary.String(), "Code = "+strconv.Quote(code)) {
				t.Errorf("%s is no failure code", code)
			}
		}
	}
}

func TestPromtoolAcceptsTheEndpointTheRulesAndTheQueries(t *testing.T) {
	program := needs.Program(t, "promtool")
	rules := "groups:\n- name: dashboard\n  rules:\n"
	filled := strings.NewReplacer("$__range", "1d", "$__rate_interval", "1m", "$window", "1h", "$provider", ".*")
	for i, query := range dashboardQueries(t) {
		rules += "  - {record: query" + strconv.Itoa(i) + ", expr: " + strconv.Quote(filled.Replace(query)) + "}\n"
	}
	queries := filepath.Join(t.TempDir(), "queries.yaml")
	must(t, os.WriteFile(queries, []byte(rules), 0o600))
	page := scrape(t)
	for _, arguments := range [][]string{{"check", "metrics"}, {"check", "rules", "alerts.yaml", queries}, {"test", "rules", "alerts_test.yaml"}} {
		command := exec.CommandContext(t.Context(), program, arguments...)
		command.Dir = monitoring
		command.Stdin = strings.NewReader(page)
		if output, err := command.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", arguments, err, output)
		}
	}
}

func TestATakenPortIsNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	if err := serving(t, taken.Addr().String()).ServeMetrics(); err == nil || !strings.Contains(err.Error(), "OTEL_EXPORTER_PROMETHEUS_PORT") {
		t.Errorf("got %v", err)
	}
}
