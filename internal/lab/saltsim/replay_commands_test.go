package saltsim_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/mastercontract"
	"example.com/muster/internal/lab/saltsim"
)

// commandRecording is a run of one of Salt's commands or, without argv, a note.
type commandRecording struct {
	Name, Stdout, Stderr string
	Argv, Observed       []string
	Exit                 int
}

func TestReplayCommands(t *testing.T) {
	text, err := os.ReadFile("testdata/salt-cli-samples.json")
	must(t, err)
	var file map[string]json.RawMessage
	must(t, json.Unmarshal(text, &file))
	for _, version := range []string{"3006.27", "3008.2"} {
		t.Run(version, func(t *testing.T) {
			var recordings []commandRecording
			must(t, json.Unmarshal(file[version], &recordings))
			master, folders := mastercontract.SimulateLocal(t, saltsim.Config{Release: version[:4], States: recordedStates()})
			var (
				jid         string
				unsubscribe func()
			)
			for _, recorded := range recordings {
				switch recorded.Name {
				case "print pending":
					master.Authenticate(minion("web01", keyA))
				case "ping up":
					unsubscribe = master.Subscribe(minion("web01", keyA))
				case "job result":
					recorded.Argv[len(recorded.Argv)-1] = jid
				case "ping down":
					unsubscribe()
				case "print accepted and denied":
					master.Authenticate(minion("web01", keyB))
				case "pki_dir at that moment":
					files, err := filepath.Glob(filepath.Join(folders.PKIDir, "minions*", "*"))
					must(t, err)
					if got := strings.ReplaceAll(strings.Join(files, " "), folders.PKIDir+"/", ""); got != strings.Join(recorded.Observed[2:4], " ") {
						t.Errorf("pki_dir has %s, want %v", got, recorded.Observed)
					}
					continue
				case "print, master down":
					master.SetFault(saltsim.Outage)
				}
				command := exec.Command(filepath.Join(folders.CommandDir, recorded.Argv[0]), append([]string{"-c", folders.ConfigDir}, recorded.Argv[1:]...)...)
				var stderr strings.Builder
				command.Stderr = &stderr
				stdout, _ := command.Output() // the status is compared
				jid = jidPattern.FindString(string(stdout))
				compareRun(t, recorded, command.ProcessState.ExitCode(), string(stdout), stderr.String())
			}
			if want := map[string]int{"salt": 7, "salt-key": 13, "salt-run": 2}; !cmp.Equal(want, master.CommandStarts()) {
				t.Errorf("counted %v, want %v", master.CommandStarts(), want)
			}
		})
	}
}

func compareRun(t *testing.T, recorded commandRecording, status int, stdout, stderr string) {
	t.Helper()
	if recorded.Name == "job result" { // only its end was kept
		recorded.Stdout = `{"` + recorded.Stdout
		stdout = regexp.MustCompile(`(?m)^    "(Arguments|Function|Target|Target-type|User|jid)": (\[[^\]]*\]|".*"),?\n`).ReplaceAllString(stdout, "")
		stdout = strings.Replace(stdout, ",\n}", "\n}", 1)
	}
	sameText := cmp.Comparer(func(a, b string) bool { return mask(a) == mask(b) })
	if diff := cmp.Diff(pieces(t, recorded.Stdout), pieces(t, stdout), sameText, ignoreClocks()); diff != "" {
		t.Errorf("%s (-recorded +simulated):\n%s", recorded.Name, diff)
	}
	complaint := strings.TrimPrefix(recorded.Stderr, "<Python traceback> ")
	if status != recorded.Exit || !strings.Contains(stderr, complaint) || complaint == "" && stderr != "" {
		t.Errorf("%s: got status %d and %q, want %d and %q", recorded.Name, status, stderr, recorded.Exit, recorded.Stderr)
	}
}

// pieces splits an output into lines of prose and decoded JSON objects.
func pieces(t *testing.T, output string) (all []any) {
	t.Helper()
	for output != "" {
		var piece any
		if strings.HasPrefix(output, "{") {
			decoder := json.NewDecoder(strings.NewReader(output))
			must(t, decoder.Decode(&piece))
			output = strings.TrimPrefix(output[decoder.InputOffset():], "\n")
		} else {
			piece, output, _ = strings.Cut(output, "\n")
		}
		all = append(all, piece)
	}
	return all
}
