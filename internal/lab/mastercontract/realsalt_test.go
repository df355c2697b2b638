//go:build realsalt && unix

package mastercontract_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"example.com/muster/internal/lab/mastercontract"
	"example.com/muster/internal/lab/minionkey"
	"example.com/muster/internal/lab/needs"
	"example.com/muster/internal/saltmaster"
	"example.com/muster/machine"
)

type settings = map[string]any

// The master's states and its reactor, with ROOT for its folder. The pause lets two
// runs overlap.
var masterFiles = map[string]string{
	"states/top.sls": "base: {'*': [base]}",
	"states/base.sls": `
hello: test.succeed_with_changes
sleep 3: cmd.run
{% if salt['file.file_exists']('ROOT/fail/' ~ opts['id']) %}
bad: test.fail_with_changes
{% endif %}`,
	"record.sls": `{% do salt['file.write']('ROOT/events/' ~ tag.replace('/', '_'), data | tojson) %}`,
}

// TestRealSalt runs the Salt daemons on PATH, on loopback and in temporary
// folders, with the ACL and the clients of the shipped muster.conf. Run by root,
// MUSTER_SALT_USER names another account for the master, as Salt's packages have.
func TestRealSalt(t *testing.T) {
	for _, route := range []string{"api", "local"} {
		t.Run(route, func(t *testing.T) {
			r := realSalt{root: shortTempDir(t), requestPort: freePort(t), owner: masterAccount(t)}
			for name, text := range masterFiles {
				write(t, filepath.Join(r.root, name), []byte(strings.ReplaceAll(text, "ROOT", r.root)))
			}
			// Salt would make these before it changes to its account.
			for _, folder := range []string{"events", "var/cache/salt/master", "var/log/salt", "var/run"} {
				must(t, os.MkdirAll(filepath.Join(r.root, folder), 0o700))
			}
			master := settings{
				"interface": "127.0.0.1", "ret_port": r.requestPort, "publish_port": freePort(t), "worker_threads": 3,
				"user":       r.owner.Username,
				"file_roots": settings{"base": []string{filepath.Join(r.root, "states")}},
				"reactor":    []settings{{"salt/cloud/*": []string{filepath.Join(r.root, "record.sls")}}},
			}
			if route == "api" {
				conf := shippedConf(t)
				r.apiPort = freePort(t)
				maps.Copy(master, settings{
					"rest_cherrypy":         settings{"host": "127.0.0.1", "port": r.apiPort, "disable_ssl": true},
					"netapi_enable_clients": conf.Clients,
					// Unlike pam, this backend needs no account on the machine.
					"external_auth": settings{"sharedsecret": conf.ExternalAuth["pam"]},
					"sharedsecret":  password,
				})
			}
			configure(t, r.root, "master", master)
			r.chown(t, r.root)
			start(t, "salt-master", r.root)
			awaitPort(t, r.requestPort)
			if route == "api" {
				start(t, "salt-api", r.root)
				awaitPort(t, r.apiPort)
			}
			mastercontract.Run(t, r)
		})
	}
}

func masterAccount(t *testing.T) *user.User {
	t.Helper()
	account, err := user.Current()
	if name := os.Getenv("MUSTER_SALT_USER"); name != "" {
		account, err = user.Lookup(name)
	}
	must(t, err)
	return account
}

type realSalt struct {
	root  string
	owner *user.User
	// apiPort is 0 without salt-api.
	apiPort, requestPort int
}

// chown gives a file or a folder to the master's account.
func (r realSalt) chown(t *testing.T, path string) {
	t.Helper()
	uid, err := strconv.Atoi(r.owner.Uid)
	must(t, err)
	must(t, filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, os.Chown(path, uid, -1)) }))
}

func (r realSalt) Connect(t *testing.T) *saltmaster.Client {
	if r.apiPort == 0 {
		return mastercontract.ConnectLocal(t, machine.LocalMaster{ConfigDir: r.root, PKIDir: filepath.Join(r.root, "pki")})
	}
	return mastercontract.Connect(t, mastercontract.Account(fmt.Sprintf("http://127.0.0.1:%d", r.apiPort), "muster", "sharedsecret"), password)
}

func (r realSalt) FailStates(t *testing.T, id string) {
	write(t, filepath.Join(r.root, "fail", id), nil)
}

func (r realSalt) Event(_ *testing.T, tag string) (data map[string]any) {
	text, err := os.ReadFile(filepath.Join(r.root, "events", strings.ReplaceAll(tag, "/", "_")))
	if err != nil || json.Unmarshal(text, &data) != nil {
		return nil
	}
	delete(data, "_stamp") // every event has one
	return data
}

func (r realSalt) PublicKey(t *testing.T) string {
	text, err := os.ReadFile(filepath.Join(r.root, "pki", "master.pub"))
	must(t, err)
	return string(text)
}

func (r realSalt) PutKey(t *testing.T, bucket saltmaster.Bucket, id, text string) {
	path := filepath.Join(r.root, "pki", string(bucket), id)
	write(t, path, []byte(text))
	r.chown(t, path)
}

func (r realSalt) StartMinion(t *testing.T, id string) (string, func()) {
	pair, err := minionkey.New()
	must(t, err)
	root := shortTempDir(t)
	write(t, filepath.Join(root, "pki", "minion.pub"), []byte(pair.Public))
	write(t, filepath.Join(root, "pki", "minion.pem"), []byte(pair.Private))
	configure(t, root, "minion", settings{
		"id": id, "master": "127.0.0.1", "master_port": r.requestPort,
		"acceptance_wait_time": 1, "rejected_retry": true, "random_reauth_delay": 1,
	})
	return pair.Public, start(t, "salt-minion", root)
}

// configure writes a daemon's configuration, with all its files kept under root.
func configure(t *testing.T, root, name string, own settings) {
	t.Helper()
	account, err := user.Current()
	must(t, err)

	all := settings{
		"root_dir": root, "pki_dir": filepath.Join(root, "pki"), "sock_dir": filepath.Join(root, "s"),
		"user": account.Username, "enable_fqdns_grains": false,
	}
	maps.Copy(all, own)
	text, err := yaml.Marshal(all)
	must(t, err)
	write(t, filepath.Join(root, name), text)
}

func start(t *testing.T, program, configDir string) (stop func()) {
	t.Helper()
	daemon := exec.Command(needs.Program(t, program), "--config-dir", configDir)
	daemon.Stdout = os.Stderr
	daemon.Stderr = os.Stderr
	daemon.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, daemon.Start())
	stop = sync.OnceFunc(func() {
		_ = syscall.Kill(-daemon.Process.Pid, syscall.SIGKILL)
		_ = daemon.Wait()
	})
	t.Cleanup(stop)
	return stop
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func awaitPort(t *testing.T, port int) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		connection, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			connection.Close()
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, content, 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shortTempDir leaves room for Salt's sockets, whose paths are limited to about
// 100 bytes.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "salt")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
