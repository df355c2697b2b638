//go:build windows

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"example.com/muster/internal/lab/sim"
	"example.com/muster/internal/lab/wineguest/wire"
)

const (
	exitNoPermission = 77
	// refusalDelay is 10 to 20 s in a real minion.
	refusalDelay = 2 * time.Second
)

// minion reads its identity from disk and presents it to the lab's masters.
type minion struct {
	release release
	config  config
	keys    keyPair
	id      string
	// masterFinger is the master's real fingerprint, if the lab has given one.
	masterFinger string
}

func runMinion(arguments []string) (int, error) {
	var environment wire.MinionEnvironment
	lab, err := wire.Hold(wire.OpMinion, nil, &environment)
	if err != nil {
		return 1, err
	}
	m := &minion{masterFinger: environment.MasterFinger}
	if m.release, err = installedRelease(); err != nil {
		return 1, err
	}
	root := defaultRoot(m.release)
	folder := filepath.Join(root, "conf")
	if i := slices.Index(arguments, "-c"); i >= 0 && i+1 < len(arguments) {
		folder = arguments[i+1]
	}
	if !m.prepare(folder, root, environment) {
		return 1, nil
	}
	exit := make(chan int)
	for _, master := range m.config.Master {
		go func() { exit <- m.connect(master) }()
	}
	go func() {
		lab.AwaitClose()
		os.Exit(0)
	}()
	// With several masters, one is enough to go on.
	code := 1
	for range m.config.Master {
		code = <-exit
	}
	return code, nil
}

func (m *minion) prepare(folder, root string, environment wire.MinionEnvironment) bool {
	var err error
	if m.config, err = loadConfig(folder, root); err != nil {
		m.log("salt.config", "ERROR", "Error parsing configuration file: %v", err)
		return false
	}
	if m.config.VerifyEnv && environment.GroupLookupError != 0 {
		m.log("salt.log.setup", "ERROR", groupLookupTraceback, environment.GroupLookupError)
		return false
	}
	if m.id, err = minionID(m.config, folder, environment.FQDN); err == nil {
		m.keys, err = loadKeys(m.config.PKIDir)
	}
	if err != nil {
		m.log("salt.log.setup", "ERROR", "An un-handled exception was caught by salt's global exception handler:\r\n%v", err)
	}
	return err == nil
}

// groupLookupTraceback ends as the one in saltstack/salt issue 54809 does.
const groupLookupTraceback = "An un-handled exception was caught by salt's global exception handler:\r\n" +
	"Traceback (most recent call last):\r\n" +
	`  File "salt\utils\verify.py", in verify_env` + "\r\n" +
	`  File "salt\utils\win_functions.py", in is_admin` + "\r\n" +
	`  File "salt\utils\win_functions.py", in get_user_groups` + "\r\n" +
	"    groups = win32net.NetUserGetLocalGroups(None, name)\r\n" +
	"pywintypes.error: (%d, 'NetUserGetLocalGroups', 'The RPC server is unavailable.')"

// connect returns an exit code once the minion gives up on a master.
func (m *minion) connect(master string) int {
	grains := map[string]any{"id": m.id, "os": "Windows", "kernel": "Windows", "saltversion": m.release.saltVersion()}
	maps.Copy(grains, m.config.Grains)
	self := wire.SignIn{Master: master, ID: m.id, PublicKey: m.keys.public, AuthVersion: m.release.authVersion(), Grains: grains}
	for ; ; time.Sleep(m.config.retryDelay()) {
		var answer wire.AuthReply
		if err := wire.Call(wire.OpAuthenticate, self, &answer); err != nil {
			m.log("salt.minion", "ERROR", "Error while bringing up minion for multi-master: %v", err)
			return 1
		}
		switch result := sim.AuthResult(answer.Result); {
		case result == "":
			m.log("salt.utils.network", "ERROR", "DNS lookup or connection check of '%s' failed.", master)
			m.log("salt.minion", "ERROR", "Master hostname: '%s' not found or not responsive.", master)
		case result == sim.Ignored:
			m.log("salt.minion", "ERROR", "Error while bringing up minion for multi-master. Is master at %s responding?", master)
		case result == sim.Denied || result == sim.Rejected:
			m.log("salt.crypt", "CRITICAL", "The Salt Master has rejected this minion's public key.")
			if !m.config.RejectedRetry {
				time.Sleep(refusalDelay)
				return exitNoPermission
			}
		case result == sim.Pending:
			m.log("salt.crypt", "ERROR", "The Salt Master has cached the public key for this node, "+
				"this salt minion will wait for %v seconds before attempting to re-authenticate", m.config.AcceptanceWaitTime)
		case m.trustsAnotherMaster():
			m.log("salt.crypt", "CRITICAL", "The Salt Master server's public key did not authenticate! The master key has changed.")
			return 1
		case m.config.MasterFinger != "" && m.masterFinger != "" && m.config.MasterFinger != m.masterFinger:
			m.log("salt.crypt", "CRITICAL", "The specified fingerprint in the master configuration file:\r\n%s\r\n"+
				"Does not match the authenticating master's key:\r\n%s", m.config.MasterFinger, m.masterFinger)
			return 1
		case !m.keys.matched():
			m.log("salt.crypt", "ERROR", "Unable to decrypt the master's reply: Decryption failed.")
		default:
			m.answerJobs(self)
		}
	}
}

func (m *minion) trustsAnotherMaster() bool {
	cached, _ := os.ReadFile(filepath.Join(m.config.PKIDir, "minion_master.pub"))
	return string(cached) == wire.ForeignMasterKey
}

func (m *minion) answerJobs(self wire.SignIn) {
	subscription, err := wire.Hold(wire.OpSubscribe, self, nil)
	if err != nil {
		m.log("salt.minion", "ERROR", "Unable to subscribe: %v", err)
		return
	}
	defer subscription.Close()
	m.log("salt.minion", "INFO", "Minion is ready to receive requests!")
	subscription.AwaitClose()
}

// log appends to the minion's log. It ignores errors, as there is nowhere to report them.
func (m *minion) log(logger, level, format string, arguments ...any) {
	path := filepath.Join(m.config.RootDir, "var", "log", "salt", "minion")
	if m.config.VerifyEnv && os.MkdirAll(filepath.Dir(path), 0o755) != nil {
		return
	}
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return
	}
	defer file.Close()
	fmt.Fprintf(file, "%s [%-17s][%-8s][%d] %s\r\n",
		time.Now().Format("2006-01-02 15:04:05,000"), logger, level, os.Getpid(), fmt.Sprintf(format, arguments...))
}
