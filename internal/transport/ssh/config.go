// Package ssh runs commands in a guest over SSH, as root or through sudo.
//
// Start with Client.Run. logon.go logs on, hostkey.go checks host keys, and execute.go
// handles sudo.
package ssh

// Endpoint is an SSH server and the login for it. Keys are offered before the
// password, which also answers a keyboard-interactive prompt.
type Endpoint struct {
	Host               string
	Port               int
	Username, Password string
	KeyFile            string
}

// Config is all that is needed to reach one guest.
type Config struct {
	Endpoint
	// AgentSocket is the path of an SSH agent's socket, or empty.
	AgentSocket string
	// Sudo is ignored for root.
	Sudo         bool
	SudoPassword string
	// HostKey is an earlier result of Client.HostKey. A server with any other key
	// is sent no credentials, and gives machine.WrongGuest.
	HostKey string
	// ReportedKeys, if there are any, are those that the hypervisor found in the
	// guest. A server that shows none of them is treated in the same way.
	ReportedKeys []string
	// KnownHostsFile must vouch for the guest and the gateway. Without one, their
	// keys are taken on first use.
	KnownHostsFile string
	Gateway        *Endpoint
	// GatewayKey, if set, is the only host key that the gateway may show.
	GatewayKey string
	// GatewayPins is shared by all connections that are to agree on a gateway's key.
	GatewayPins *Pins
}
