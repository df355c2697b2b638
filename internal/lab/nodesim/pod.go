package nodesim

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/lab/realkube"
)

// Pod is a pod that the node has started. It is never restarted.
type Pod struct {
	manifest
	// Root is the folder that the pod sees as /.
	Root string

	node     *Node
	group    int
	rules    string
	env      []string
	logFile  string
	command  *exec.Cmd
	ended    chan struct{}
	reported string
}

func (p *Pod) container() container { return p.Spec.Containers[0] }

func (p *Pod) start() {
	n := p.node
	n.t.Helper()
	p.installImage()
	p.mountVolumes()
	// The image's programs are built without cgo, and so have Go's own resolver.
	p.env = []string{"PATH=" + programDir, "HOME=/tmp", "GODEBUG=netdns=go"}
	for _, variable := range p.container().Env {
		if from := variable.ValueFrom; from != nil {
			variable.Value = string(p.secret(from.SecretKeyRef.Name)[from.SecretKeyRef.Key])
		}
		p.env = append(p.env, variable.Name+"="+variable.Value)
	}
	log, err := os.Create(p.logFile)
	n.must(err)
	defer log.Close()
	p.command = p.Command(slices.Concat(p.container().Command, p.container().Args)...)
	p.command.Stdout = log
	p.command.Stderr = log
	n.must(p.command.Start())
	go func() {
		_ = p.command.Wait() // the status is read from ProcessState
		close(p.ended)
	}()
	n.t.Cleanup(func() {
		p.Kill()
		if n.t.Failed() {
			n.t.Logf("pod %s:\n%s", p.Metadata.Name, p.Log())
		}
	})
}

// Command is what `kubectl exec` would run.
func (p *Pod) Command(arguments ...string) *exec.Cmd {
	command := exec.Command(needs.Program(p.node.t, "unshare"), append([]string{
		"--mount", "--root=" + p.Root, "--mount-proc",
		"--setuid=" + strconv.Itoa(p.Spec.SecurityContext.RunAsUser), "--setgid=" + strconv.Itoa(p.group), "--",
	}, arguments...)...)
	command.Env = p.env
	return command
}

// Kill ends the pod's process.
func (p *Pod) Kill() {
	_ = p.command.Process.Kill() // it may have ended already
	<-p.ended
}

// Log is the pod's output so far.
func (p *Pod) Log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// Ready runs the readiness probe, and also returns its answer.
func (p *Pod) Ready() (bool, string) { return p.passes(p.container().ReadinessProbe) }

// Alive runs the liveness probe, and also returns its answer.
func (p *Pod) Alive() (bool, string) { return p.passes(p.container().LivenessProbe) }

func (p *Pod) passes(probe *probe) (bool, string) {
	if probe == nil {
		return true, ""
	}
	return p.Get(probe.HTTPGet.Port, probe.HTTPGet.Path)
}

// Get reports whether a path on a named port answers 200, and with what.
func (p *Pod) Get(portName, path string) (ok bool, answer string) {
	for _, port := range p.container().Ports {
		if port.Name != portName {
			continue
		}
		// Not 127.0.0.1, which would answer a process that listens only on loopback.
		reply, err := (&http.Client{Timeout: 30 * time.Second}).Get(fmt.Sprintf("http://127.10.1.1:%d%s", port.ContainerPort, path))
		if err != nil {
			return false, err.Error()
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body)
		return err == nil && reply.StatusCode == http.StatusOK, string(body)
	}
	return false, "the pod has no port named " + portName
}

func (p *Pod) report() {
	p.node.t.Helper()
	phase := "Running"
	ready := "False"
	select {
	case <-p.ended:
		if p.Spec.RestartPolicy == "Always" {
			p.node.t.Fatalf("%s has ended, and would be restarted", p.Metadata.Name)
		}
		phase = "Failed"
		if p.command.ProcessState.Success() {
			phase = "Succeeded"
		}
	default:
		if ok, _ := p.Ready(); ok {
			ready = "True"
		}
	}
	if p.reported != phase+ready {
		p.reported = phase + ready
		p.node.cluster.Do(http.MethodPatch, p.path()+"/status", realkube.Object{"status": realkube.Object{
			"phase": phase, "conditions": []realkube.Object{{"type": "Ready", "status": ready}},
		}}, nil)
	}
}
