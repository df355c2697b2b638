package deployments

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/muster/internal/embedded/join"
	"example.com/muster/internal/lab/needs"
)

func TestComposeKeepsItsPortsLocalAndTheGatewayApart(t *testing.T) {
	t.Parallel()
	args := []string{"--file=compose/compose.yaml", "--env-file=" + os.DevNull, "--profile=chat", "config", "--format=json"}
	if output, err := run(t, []string{"MUSTER_CONFIG=/etc/salt", "POSTGRES_PASSWORD="}, "docker-compose", args...); err == nil || !strings.Contains(output, "POSTGRES_PASSWORD") {
		t.Errorf("with no password for the database: %v: %s", err, output)
	}
	var project struct {
		Services map[string]struct {
			Ports []struct {
				HostIP string `json:"host_ip"`
			}
			Volumes []struct{ Source string }
		}
	}
	must(t, json.Unmarshal([]byte(mustRun(t, []string{"MUSTER_CONFIG=/etc/salt", "POSTGRES_PASSWORD=test"}, "docker-compose", args...)), &project))
	var published, holders []string
	for name, service := range project.Services {
		for _, port := range service.Ports {
			published = append(published, name+" "+port.HostIP)
		}
		for _, volume := range service.Volumes {
			if strings.HasPrefix(volume.Source, "/etc/salt") {
				holders = append(holders, name)
			}
		}
	}
	sameSet(t, "published ports", []string{"temporal 127.0.0.1", "ui 127.0.0.1", "chatops 127.0.0.1"}, published)
	sameSet(t, "services with the salt-cloud folder", []string{"worker"}, holders)
}

func TestSystemdHasNothingToSayOfTheUnits(t *testing.T) {
	t.Parallel()
	analyze := needs.Program(t, "systemd-analyze")
	dir := t.TempDir()
	install := func(name, as string) string {
		text, err := os.ReadFile(filepath.Join("systemd", name))
		must(t, err)
		path := filepath.Join(dir, as)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		// verify wants the programs to exist, and runs none.
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(text), "/usr/local/bin", dir)), 0o600))
		return path
	}
	for _, program := range []string{"starter", "worker", "chatops"} {
		must(t, os.WriteFile(filepath.Join(dir, program), nil, 0o700))
	}
	args := []string{"verify", "--man=no"}
	for _, unit := range []string{"muster-serve.service", "muster-worker.service", "muster-chatops.service"} {
		args = append(args, install(unit, unit))
	}
	verify := func() {
		// A key that systemd does not know is only a warning.
		if output, err := exec.Command(analyze, args...).CombinedOutput(); err != nil || strings.Contains(string(output), "muster-") {
			t.Errorf("%v\n%s", err, output)
		}
	}
	verify()
	install("muster-chatops-embedded.conf", "muster-chatops.service.d/embedded.conf")
	verify()
}

func TestTheGatewaysDropInNamesTheStateFolderOfServe(t *testing.T) {
	t.Parallel()
	dir, err := join.DefaultStateDir("/etc/salt")
	must(t, err)
	text, err := os.ReadFile("systemd/muster-chatops-embedded.conf")
	must(t, err)
	if want := "MUSTER_STATE_DIR=/var/lib/muster/" + filepath.Base(dir) + "\n"; !strings.Contains(string(text), want) {
		t.Errorf("want %q in:\n%s", want, text)
	}
}

func TestAReleaseHasEveryProgram(t *testing.T) {
	t.Parallel()
	mustRun(t, nil, "goreleaser", "check", "../.goreleaser.yaml")
	text, err := os.ReadFile("../.goreleaser.yaml")
	must(t, err)
	programs, err := os.ReadDir("../cmd")
	must(t, err)
	for _, program := range programs {
		if !strings.Contains(string(text), "main: ./cmd/"+program.Name()+"\n") {
			t.Errorf("no build of cmd/%s", program.Name())
		}
	}
}
