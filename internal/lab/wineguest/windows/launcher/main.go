//go:build windows

// Launcher is the first program of a boot: it names the machine, then runs the
// lab's commands. Installed as powershell.exe, it starts pwsh.exe instead.
package main

import (
	"crypto/subtle"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"example.com/muster/internal/lab/wineguest/wire"
)

func main() {
	run := serve
	if strings.HasPrefix(strings.ToLower(filepath.Base(os.Args[0])), "powershell") {
		run = powershell
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "launcher:", err)
		os.Exit(1)
	}
}

// serve runs commands until the lab closes its connection or dies. Exiting then closes
// every job, and Wine stops a prefix that has no programs left.
func serve() error {
	endpoint, err := wire.ReadEndpoint()
	if err != nil {
		return err
	}
	var names wire.Names
	if err := wire.Call(wire.OpNames, nil, &names); err != nil {
		return err
	}
	if err := nameMachine(names); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	lab, err := wire.Hold(wire.OpLauncher, wire.Launcher{Port: listener.Addr().(*net.TCPAddr).AddrPort().Port()}, nil)
	if err != nil {
		return err
	}
	go accept(listener, endpoint.Token)
	lab.AwaitClose()
	return nil
}

func accept(listener net.Listener, token string) {
	var s starter
	for {
		c, err := listener.Accept()
		if err != nil {
			fmt.Fprintln(os.Stderr, "launcher:", err)
			os.Exit(1)
		}
		go func() {
			conn := wire.NewConn(c)
			defer conn.Close()
			var command wire.Command
			if conn.Receive(&command) == nil && subtle.ConstantTimeCompare([]byte(command.Token), []byte(token)) == 1 {
				s.serve(conn, command)
			}
		}()
	}
}
