// Package samba runs a real smbd that shares one folder as C$. It keeps all its state in
// a temporary folder, and adds no account to the system. Start with [Start].
package samba

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode/utf16"

	"golang.org/x/crypto/md4" //nolint:staticcheck // an NT hash is MD4
)

// Config says what to share, where and with whom.
type Config struct {
	// Address is an IPv4 loopback address.
	Address netip.Addr
	// Port 0 takes a free one.
	Port int
	// Folder is the absolute path of what the share C$ shows.
	Folder string
	// Username is the only account, in whatever domain a client names.
	Username, Password string
}

// Server is a running smbd.
type Server struct {
	Port int

	state  string
	smbd   *exec.Cmd
	exited chan struct{}
}

// Program finds smbd, which Debian keeps off an ordinary user's PATH.
func Program() (string, error) {
	if path, err := exec.LookPath("smbd"); err == nil {
		return path, nil
	}
	return exec.LookPath("/usr/sbin/smbd")
}

// Start returns once the server listens. ctx bounds only that wait.
func Start(ctx context.Context, config Config) (*Server, error) {
	if !config.Address.Is4() || !config.Address.IsLoopback() {
		return nil, fmt.Errorf("the lab's Samba listens only on IPv4 loopback, not on %s", config.Address)
	}
	if !filepath.IsAbs(config.Folder) || config.Username == "" || strings.ContainsAny(config.Folder+config.Username, "\r\n\"%\\") {
		return nil, errors.New(`the lab's Samba needs an absolute folder and a user name, without line breaks, ", % or \`)
	}
	// Binding the port first shows that it is free, so whatever answers there later is this
	// smbd.
	listener, err := net.Listen("tcp", net.JoinHostPort(config.Address.String(), fmt.Sprint(config.Port)))
	if err != nil {
		return nil, err
	}
	config.Port = listener.Addr().(*net.TCPAddr).Port
	_ = listener.Close()

	s := &Server{Port: config.Port, exited: make(chan struct{})}
	if s.state, err = os.MkdirTemp("", "samba"); err != nil {
		return nil, err
	}
	if err = s.configure(config); err == nil {
		err = s.launch()
	}
	if err == nil {
		err = s.awaitListener(ctx, listener.Addr().String())
	}
	if err != nil {
		err = fmt.Errorf("starting smbd: %w\n%s", err, s.Log())
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Stop ends the server and its connections, and removes its state.
func (s *Server) Stop() {
	if s.smbd != nil {
		_ = syscall.Kill(-s.smbd.Process.Pid, syscall.SIGKILL)
		<-s.exited
		s.smbd = nil
	}
	_ = os.RemoveAll(s.state)
}

// Log returns what smbd has logged, which includes a line for each logon.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.state, "output"))
	return string(text)
}

const settings = `[global]
server role = standalone server
netbios name = LAB-WINDOWS
interfaces = {address}/8
bind interfaces only = yes
smb ports = {port}
disable netbios = yes
server min protocol = SMB2_10
server signing = mandatory
server multi channel support = no
load printers = no
disable spoolss = yes
passdb backend = smbpasswd:{state}/passwords
username map = {state}/users
private dir = {state}
lock directory = {state}
state directory = {state}
cache directory = {state}
pid directory = {state}
binddns dir = {state}
ncalrpc dir = {state}/rpc
log file = {state}/log
log level = 0 auth_audit:3

[C$]
path = {folder}
read only = no
`

// configure maps the Windows account to the Unix user who runs the server.
func (s *Server) configure(config Config) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	ntHash := md4.New()
	_ = binary.Write(ntHash, binary.LittleEndian, utf16.Encode([]rune(config.Password)))
	for name, text := range map[string]string{
		"smb.conf": strings.NewReplacer("{address}", config.Address.String(), "{port}", fmt.Sprint(config.Port),
			"{state}", s.state, "{folder}", config.Folder).Replace(settings),
		"users": fmt.Sprintf("%s = \"%s\"\n", me.Username, config.Username),
		"passwords": fmt.Sprintf("%s:%s:%s:%X:[UX         ]:LCT-%08X:\n",
			me.Username, me.Uid, strings.Repeat("X", 32), ntHash.Sum(nil), time.Now().Unix()),
	} {
		if err := os.WriteFile(filepath.Join(s.state, name), []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) launch() error {
	program, err := Program()
	if err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(s.state, "output"))
	if err != nil {
		return err
	}
	defer output.Close()
	smbd := exec.Command(program, "--foreground", "--no-process-group", "--debug-stdout",
		"--log-basename="+s.state, "--configfile="+filepath.Join(s.state, "smb.conf"))
	smbd.Stdout = output
	smbd.Stderr = output
	// smbd signals its whole process group when it exits.
	smbd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// It exits when this pipe closes, so it cannot outlive a killed test.
	if _, err := smbd.StdinPipe(); err != nil {
		return err
	}
	if err := smbd.Start(); err != nil {
		return err
	}
	s.smbd = smbd
	go func() {
		_ = smbd.Wait()
		close(s.exited)
	}()
	return nil
}

func (s *Server) awaitListener(ctx context.Context, address string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			return conn.Close()
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}
