package realkube

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// startTimeout is generous, because these tests do not measure speed.
const startTimeout = 5 * time.Minute

type daemon struct {
	name    string
	logFile string
	ended   chan struct{}
}

// spawn runs a program in the cluster's folder until the test ends.
func (c *Cluster) spawn(program string, args ...string) *daemon {
	c.t.Helper()
	output, err := os.CreateTemp(c.dir, "*.log")
	c.must(err)
	defer output.Close()
	d := &daemon{name: filepath.Base(program), logFile: output.Name(), ended: make(chan struct{})}
	command := exec.Command(program, args...)
	command.Dir = c.dir
	command.Stdout = output
	command.Stderr = output
	c.must(command.Start())
	go func() {
		_ = command.Wait() // the log says why it ended
		close(d.ended)
	}()
	c.t.Cleanup(func() {
		_ = command.Process.Kill() // it may have ended already
		<-d.ended
	})
	return d
}

func (d *daemon) log() string {
	text, err := os.ReadFile(d.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// onFreePorts starts a daemon and waits until it is ready. It starts it again if
// another process took one of its ports first.
func (c *Cluster) onFreePorts(start func() *daemon, ready func() error) *daemon {
	c.t.Helper()
	d := start()
	deadline := time.Now().Add(startTimeout)
	for err := ready(); err != nil; err = ready() {
		if time.Now().After(deadline) {
			c.t.Fatalf("%s is not ready: %v\n%s", d.name, err, d.log())
		}
		select {
		case <-d.ended:
			if !strings.Contains(d.log(), "address already in use") {
				c.t.Fatalf("%s ended:\n%s", d.name, d.log())
			}
			d = start()
		case <-time.After(100 * time.Millisecond):
		}
	}
	return d
}

func (c *Cluster) freePort() string {
	c.t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}
