package ssh

import (
	"bytes"
	"errors"
	"io"
	"sync"

	gossh "golang.org/x/crypto/ssh"

	"example.com/muster/internal/transport"
)

const (
	sudoPrompt = "MUSTER-SUDO-PASSWORD"
	sudoReady  = "MUSTER-SUDO-READY"
	// asRoot prints that sudo has finished with stdin, and then executes the command.
	asRoot = ` -- /bin/sh -c 'echo ` + sudoReady + ` && exec "$@"' sh `
	// maxOutput is how much is kept of each stream.
	maxOutput = 16 << 20
)

// execution is one command. Until sudo has let it start, stdin is sudo's.
type execution struct {
	// changed is signalled after each piece of output.
	changed chan struct{}

	mu             sync.Mutex
	stdout, stderr []byte
}

func execute(client *gossh.Client, config Config, commandLine string, stdin io.Reader) (transport.Output, error) {
	sudo := config.Sudo && config.Username != "root"
	switch {
	case sudo && config.SudoPassword != "":
		commandLine = "sudo -H -S -p " + sudoPrompt + asRoot + commandLine
	case sudo:
		commandLine = "sudo -H -n" + asRoot + commandLine
	}
	session, err := client.NewSession()
	if err != nil {
		return transport.Output{}, err
	}
	defer session.Close()
	e := &execution{changed: make(chan struct{}, 1)}
	session.Stdout = collector{e, &e.stdout}
	session.Stderr = collector{e, &e.stderr}
	input, err := session.StdinPipe()
	if err == nil {
		err = session.Start(commandLine)
	}
	if err != nil {
		return transport.Output{}, err
	}
	var outcome error
	ended := make(chan struct{})
	go func() {
		outcome = session.Wait()
		close(ended)
	}()

	if started := !sudo || e.passSudo(input, config.SudoPassword, ended); started && stdin != nil {
		source := &watchedReader{Reader: stdin}
		// A command may end without reading it all, and then its output says why.
		_, _ = io.Copy(input, source)
		if source.err != nil {
			return transport.Output{}, transport.CallerError{Err: source.err}
		}
	}
	input.Close()
	<-ended
	return e.output(outcome, sudo, config)
}

// passSudo answers sudo's first prompt, if there is one, and reports whether
// the command has started. A password that is not asked for is never sent.
func (e *execution) passSudo(input io.Writer, password string, ended <-chan struct{}) bool {
	for answered := false; ; {
		switch ready, prompts := e.sudoState(); {
		case ready:
			return true
		case prompts > 1:
			return false
		case prompts == 1 && !answered:
			answered = true
			_, _ = io.WriteString(input, password+"\n") // a lost connection ends the session
		}
		select {
		case <-e.changed:
		case <-ended:
			return false
		}
	}
}

func (e *execution) sudoState() (ready bool, prompts int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A login shell that traces its commands shows the option too.
	prompts = bytes.Count(e.stderr, []byte(sudoPrompt)) - bytes.Count(e.stderr, []byte("-p "+sudoPrompt))
	return bytes.Contains(e.stdout, []byte(sudoReady+"\n")), prompts
}

// output returns the result of a command that has ended.
func (e *execution) output(outcome error, sudo bool, config Config) (transport.Output, error) {
	output := transport.Output{Stdout: e.stdout, Stderr: e.stderr}
	if exit, ok := errors.AsType[*gossh.ExitError](outcome); ok {
		output.ExitCode = exit.ExitStatus()
	} else if outcome != nil {
		return transport.Output{}, outcome
	}
	if !sudo {
		return output, nil
	}
	ready, prompts := e.sudoState()
	if ready {
		_, output.Stdout, _ = bytes.Cut(e.stdout, []byte(sudoReady+"\n"))
		output.Stderr = bytes.ReplaceAll(e.stderr, []byte(sudoPrompt), nil)
		return output, nil
	}
	return output, sudoRefusal(config, prompts, output)
}

type collector struct {
	*execution
	into *[]byte
}

func (c collector) Write(p []byte) (int, error) {
	c.mu.Lock()
	*c.into = append(*c.into, p[:min(len(p), maxOutput-len(*c.into))]...)
	c.mu.Unlock()
	select {
	case c.changed <- struct{}{}:
	default:
	}
	return len(p), nil
}

// watchedReader tells a failure to read from a failure to send.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
