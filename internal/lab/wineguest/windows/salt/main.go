//go:build windows

// Salt stands in for every program of a Salt installation. The name of its file
// says which one it is.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	code, err := run(strings.ToLower(filepath.Base(os.Args[0])), os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func run(name string, arguments []string) (int, error) {
	// Wine 8 gives a service C:\users\Public as its ProgramData.
	if err := os.Setenv("ProgramData", `C:\ProgramData`); err != nil {
		return 1, err
	}
	name = strings.TrimSuffix(name, ".exe")
	if name == "python" {
		script := slices.IndexFunc(arguments, func(a string) bool { return !strings.HasPrefix(a, "-") })
		if script < 0 {
			return 2, fmt.Errorf("this python.exe runs only Salt's own scripts")
		}
		name = filepath.Base(arguments[script])
		arguments = arguments[script+1:]
	}
	switch name {
	case "setup":
		return setup(arguments)
	case "ssm":
		return wrapService(arguments)
	case "salt-minion":
		return runMinion(arguments)
	case "salt-call":
		return saltCall(arguments)
	}
	return 2, fmt.Errorf("no stand-in is called %s", name)
}

func saltCall(arguments []string) (int, error) {
	if !slices.Equal(arguments, []string{"--version"}) {
		return 2, fmt.Errorf("this salt-call knows only --version")
	}
	r, err := installedRelease()
	if err != nil {
		return 1, err
	}
	fmt.Println("salt-call", r.saltVersion())
	return 0, nil
}
