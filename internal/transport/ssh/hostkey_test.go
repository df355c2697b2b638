package ssh

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"example.com/muster/internal/hostkey"
	"example.com/muster/machine"
)

func newSigner(t *testing.T) gossh.Signer {
	t.Helper()
	signer, err := gossh.NewSignerFromKey(newKey(t))
	if err != nil {
		t.Fatal(err)
	}
	return signer
}

// doorman is a server that counts the passwords that it is sent, and takes none.
type doorman struct {
	Config
	key       atomic.Pointer[gossh.Signer]
	passwords atomic.Int32
}

func newDoorman(t *testing.T, key gossh.Signer) *doorman {
	t.Helper()
	d := &doorman{}
	d.key.Store(&key)
	d.Config = listen(t, func(conn net.Conn) {
		config := &gossh.ServerConfig{PasswordCallback: func(gossh.ConnMetadata, []byte) (*gossh.Permissions, error) {
			d.passwords.Add(1)
			return nil, os.ErrPermission
		}}
		config.AddHostKey(*d.key.Load())
		_, _, _, _ = gossh.NewServerConn(conn, config)
	})
	return d
}

func (d *doorman) checkShunned(t *testing.T, err error, mention string) {
	t.Helper()
	failure, ok := errors.AsType[*machine.Failure](err)
	if sent := d.passwords.Swap(0); sent > 0 || !ok || failure.Code != machine.GuestLoginFailed || !strings.Contains(failure.Message, mention) {
		t.Errorf("got %v after %d passwords, want none, and guest-login-failed that mentions %q", err, sent, mention)
	}
}

func (d *doorman) checkTrusted(t *testing.T, err error) {
	t.Helper()
	if sent := d.passwords.Swap(0); sent != 1 {
		t.Errorf("got %v after %d passwords, want one", err, sent)
	}
}

func TestAGatewayIsHeldToItsFirstKey(t *testing.T) {
	d := newDoorman(t, newSigner(t))
	config := d.Config
	config.Gateway = &d.Endpoint
	config.GatewayPins = &Pins{}
	d.checkTrusted(t, Probe(t.Context(), config))
	d.checkTrusted(t, run(t.Context(), config, time.Hour, nil))
	d.key.Store(new(newSigner(t)))
	d.checkShunned(t, Probe(t.Context(), config), "but had")
	d.checkShunned(t, run(t.Context(), config, time.Hour, nil), "but had")
}

func TestAGatewayMustShowTheKeyThatIsConfigured(t *testing.T) {
	key := newSigner(t)
	d := newDoorman(t, newSigner(t))
	config := d.Config
	config.Gateway = &d.Endpoint
	config.GatewayKey = hostkey.Describe(key.PublicKey())
	d.checkShunned(t, Probe(t.Context(), config), "but ssh_gateway_host_key is")
	d.key.Store(&key)
	d.checkTrusted(t, Probe(t.Context(), config))
}

func TestKnownHostsMustVouchForEveryServer(t *testing.T) {
	template := newSigner(t)
	authority := newSigner(t)
	d := newDoorman(t, template)
	knowing := func(marker, hosts string, key gossh.Signer) Config {
		config := d.Config
		config.KnownHostsFile = filepath.Join(t.TempDir(), "known_hosts")
		line := marker + "[" + hosts + "]:" + strconv.Itoa(d.Port) + " " + string(gossh.MarshalAuthorizedKey(key.PublicKey()))
		if err := os.WriteFile(config.KnownHostsFile, []byte(line), 0o600); err != nil {
			t.Fatal(err)
		}
		return config
	}
	logOn := func(config Config) error { return run(t.Context(), config, time.Hour, nil) }

	elsewhere := knowing("", "127.0.0.9", template)
	d.checkShunned(t, logOn(elsewhere), "is not listed")
	elsewhere.Gateway = &d.Endpoint
	d.checkShunned(t, Probe(t.Context(), elsewhere), "the SSH gateway")
	d.checkTrusted(t, logOn(knowing("", "127.0.0.*", template)))

	certificate := &gossh.Certificate{Key: template.PublicKey(), CertType: gossh.HostCert, ValidBefore: gossh.CertTimeInfinity}
	signErr := certificate.SignCert(rand.Reader, authority)
	certified, err := gossh.NewCertSigner(certificate, template)
	if err := errors.Join(signErr, err); err != nil {
		t.Fatal(err)
	}
	d.key.Store(&certified)
	d.checkTrusted(t, logOn(knowing("@cert-authority ", "127.0.0.*", authority)))
	d.checkShunned(t, logOn(knowing("@cert-authority ", "127.0.0.*", newSigner(t))), "sent no credentials")
}
