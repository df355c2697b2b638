package redact

import (
	"testing"

	"example.com/muster/machine"
)

func TestApply(t *testing.T) {
	redactor := For(machine.Private{
		MinionConfig: machine.Document{YAML: "id: web.example.com\nmaster: salt.example.com\ns3.key: AKIAEXAMPLE\n"},
		Grains:       machine.Document{YAML: "role: main\nready: true\ncount: 3\nnotes: [\"first line\\nsecond  line\"]\n"},
		ScriptArgs:   []string{"-i", "k3y9"},
		InlineScript: []string{"psql 'postgres://app:hunter22@db' -c x && echo no such state"},
	})
	for output, want := range map[string]string{
		"web.example.com cannot reach salt.example.com": "web.example.com cannot reach salt.example.com",
		"bad key=xAKIAEXAMPLEx":                         "bad key=x********x",
		"main is not in the domain, true, 3":            "******** is not in the domain, true, 3",
		"got second line\nand k3y9":                     "got ********\nand ********",
		"password hunter22 is wrong: no such state":     "password ******** is wrong: no such state",
		"a long line, cut in AKIAEX...":                 "a long line, cut in ********...",

		"+ psql 'postgres://app:hunter22@db' -c x && echo no such state": "+ ********",
	} {
		if got := redactor.Apply(output); got != want {
			t.Errorf("%q became %q, want %q", output, got, want)
		}
	}
}
