package main

import (
	"strings"
	"testing"
)

func TestWhichFirstWordsAreTakenForCommands(t *testing.T) {
	var commands []string
	for _, command := range newRootCommand().command.Commands() {
		commands = append(commands, command.Name())
	}
	for meant, words := range map[string]string{
		"destroy":  "destory distroy destry Destroy DESTROY dest destroyy desrtoyy delete rm",
		"up":       "pu upp UP create",
		"plan":     "paln pln plna",
		"validate": "valdiate valid",
		"cancel":   "cancle",
		"":         "web db app ci lb ns dns dev test host server mail proxy docker desktop build lab1 demo2 plan.example.com web-a api vpn u",
	} {
		for word := range strings.FieldsSeq(words) {
			if got, _ := commandMeantBy(word, commands); got != meant {
				t.Errorf("%s: got %q, want %q", word, got, meant)
			}
		}
	}
}
