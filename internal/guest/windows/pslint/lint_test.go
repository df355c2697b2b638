package pslint

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/muster/internal/lab/needs"
)

// program is files that run together, and so share functions and variables.
type program struct {
	Name  string `json:"name"`
	Files []file `json:"files"`
}

type file struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

type finding struct {
	Program, File, Rule, Text string
	Line                      int
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func glob(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob("../scripts/" + pattern + ".ps1")
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func lint(t *testing.T, allowlist string, programs []program) []finding {
	t.Helper()
	request, err := json.Marshal(map[string]any{"allowlist": allowlist, "programs": programs})
	if err != nil {
		t.Fatal(err)
	}
	var stderr bytes.Buffer
	pwsh := exec.CommandContext(t.Context(), needs.Program(t, "pwsh"), "-NoLogo", "-NoProfile", "-NonInteractive", "-File", "lint.ps1")
	pwsh.Env = append(os.Environ(), "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	pwsh.Stdin = bytes.NewReader(request)
	pwsh.Stderr = &stderr
	output, err := pwsh.Output()
	if err != nil {
		t.Fatalf("lint.ps1: %v\n%s", err, &stderr)
	}
	var findings []finding
	if err := json.Unmarshal(output, &findings); err != nil {
		t.Fatalf("lint.ps1 wrote %q: %v", output, err)
	}
	return findings
}

func TestScriptsStayWithinPowerShell51(t *testing.T) {
	t.Parallel()
	paths := glob(t, "*")
	if len(paths) == 0 {
		t.Fatal("found no scripts")
	}
	var programs []program
	linted := map[string]bool{}
	for _, path := range paths {
		operation := strings.TrimSuffix(filepath.Base(path), ".ps1")
		if operation == "bootstrap" || operation == "common" || strings.Contains(operation, ".") {
			continue
		}
		p := program{Name: operation}
		for _, pattern := range []string{"bootstrap", "common", "lib/*", operation + ".*", operation} {
			for _, name := range glob(t, pattern) {
				p.Files = append(p.Files, file{name, read(t, name)})
				linted[name] = true
			}
		}
		programs = append(programs, p)
	}
	for _, path := range paths {
		if !linted[path] {
			t.Errorf("%s is part of no operation", path)
		}
	}

	reported := map[string]bool{}
	for _, f := range lint(t, read(t, "allowlist.txt"), programs) {
		if line := fmt.Sprintf("%s:%d: %s: %s", f.File, f.Line, f.Rule, f.Text); !reported[line] {
			reported[line] = true
			t.Error(line)
		}
	}
}

func TestLintCatchesWhat51Lacks(t *testing.T) {
	t.Parallel()
	want := map[string][]string{
		// These are fine in 5.1.
		`$a = 0x1b + 2kb + 1L; "a` + "``" + `e"; '` + "`e'":                   nil,
		`function F([string]$A, [switch]$B) {}; F 1 -B; F -A 1`:               nil,
		`$p = @{ Id = 'UTC' }; Set-TimeZone @p; $p.time_zone`:                 nil,
		"Add-Type -TypeDefinition @'\npublic class Old { public int A; }\n'@": nil,

		`$true ? 1 : 2`:                       {"syntax ?"},
		`$null ?? 1`:                          {"syntax ??"},
		`$a ??= 1`:                            {"syntax ??="},
		`$a = 1; ${a}?.Length`:                {"syntax ?."},
		`$a = 1; ${a}?[0]`:                    {"syntax ?["},
		`Get-TimeZone && Get-TimeZone`:        {"syntax &&"},
		`Get-TimeZone || Get-TimeZone`:        {"syntax ||"},
		`Get-TimeZone &`:                      {"syntax &"},
		`"$($null ?? 1)"`:                     {"syntax ??"},
		`function F { end {} clean {} }`:      {"syntax clean"},
		"Get-TimeZone\n| Sort-Object":         {"syntax a line that starts with |"},
		`1u; 0b11; 5n`:                        {"syntax 1u", "syntax 0b11", "syntax 5n"},
		"\"`e[0m\"":                           {"syntax `e"},
		"\"`u{263a}\"":                        {"syntax `u{"},
		`'a'.Trim[string]()`:                  {"syntax type arguments on a method"},
		`'é'`:                                 {"ascii é"},
		`if (`:                                {"parse IfStatementMissingCondition"},
		`Test-Json '1'`:                       {"command Test-Json"},
		`function F {}; function F {}`:        {"command F is defined twice"},
		`1 | ForEach-Object -Parallel {}`:     {"parameter ForEach-Object -Parallel"},
		`$p = @{ Top = 1 }; Sort-Object @p`:   {"parameter Sort-Object -Top"},
		`Join-Path 'a' 'b' 'c'`:               {"parameter Join-Path 'c'"},
		`function F($A) {}; F -B 1`:           {"parameter F -B"},
		`[semver]'1.0.0'`:                     {"type semver"},
		`[Collections.Generic.List[half]]$_`:  {"type Collections.Generic.List[half]"},
		`[Convert]::ToHexString(1)`:           {"member Convert::ToHexString/1"},
		`[System.IO.File]::Move(1, 2, $true)`: {"member IO.File::Move/3"},
		`$_.ExportRSAPrivateKeyPem()`:         {"member ExportRSAPrivateKeyPem/0"},
		`'a, b'.Split(', ')`:                  {"member Split/1"},
		`$_.Parent`:                           {"member Parent"},
		`$IsWindows`:                          {"variable IsWindows"},

		"Add-Type -TypeDefinition @'\npublic class New { int A => 1; }\n'@": {"csharp CS8026"},
	}
	var programs []program
	got := map[string][]string{}
	for text := range want {
		programs = append(programs, program{text, []file{{text, text}}})
		got[text] = nil
	}
	for _, f := range lint(t, read(t, "allowlist.txt")+"command Join-Path _ _\n", programs) {
		got[f.Program] = append(got[f.Program], f.Rule+" "+f.Text)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
}
